"""Counts, means and spreads of each user's and each item's ratings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import ROUNDING, Array, Floats, Mask
from r4tings.kernels.core.histogram import Histogram
from r4tings.kernels.core.jit import kernel, span, unsigned
from r4tings.kernels.core.sparse import Sparse

COUNT, TOTAL, LOW, HIGH, SQUARES = range(5)


@dataclass(frozen=True)
class Stats:
    """One row of `table` for each code: count, sum, lowest, highest, squared deviations."""

    table: Floats

    @staticmethod
    def blank(size: int) -> "Stats":
        """The statistics of `size` ids with no ratings."""
        return Stats(np.tile([0, 0, np.inf, -np.inf, 0], (size, 1)))

    @staticmethod
    def of(block: Sparse, axis: int, width: int) -> "Stats":
        """For each of the block's rows (axis 0), or each of the `width` columns (axis 1)."""
        stats = Stats.blank(width if axis else len(block.rows))
        _tally(block, axis, stats.table)
        _tally_squares(block, axis, stats.mean, stats.table)
        return stats

    @staticmethod
    def merge(parts: Sequence[tuple[Array, "Stats"]], size: int) -> "Stats":
        """Pool parts, each given with the code of each of its rows."""
        at = np.concatenate([codes for codes, _ in parts])
        pieces = Stats(np.concatenate([part.table for _, part in parts]))
        table = Stats.blank(size).table
        for column, pool in (COUNT, np.add), (TOTAL, np.add), (LOW, np.minimum), (HIGH, np.maximum):
            pool.at(table[:, column], at, pieces.table[:, column])
        between = pieces.count * (pieces.mean - Stats(table).mean[at]) ** 2
        table[:, SQUARES] = np.bincount(at, pieces.table[:, SQUARES] + between, size)
        return Stats(table)

    @cached_property
    def overall(self) -> "Stats":
        """All the ratings as one group."""
        return Stats.merge([(np.zeros(len(self.table), np.int64), self)], 1)

    @property
    def count(self) -> Floats:
        """The number of ratings."""
        return self.table[:, COUNT]

    @property
    def total(self) -> Floats:
        """Their sum."""
        return self.table[:, TOTAL]

    @property
    def low(self) -> Floats:
        """The lowest; infinite without ratings."""
        return self.table[:, LOW]

    @property
    def high(self) -> Floats:
        """The highest; infinite without ratings."""
        return self.table[:, HIGH]

    @property
    def mean(self) -> Floats:
        """Their mean; 0 without ratings."""
        return self.total / np.maximum(self.count, 1)

    @property
    def flat(self) -> Mask:
        """Whether the ratings are all the same, apart from rounding."""
        return self.high - self.low <= ROUNDING * np.maximum(abs(self.high), abs(self.low))

    @property
    def deviation(self) -> Floats:
        """The sample standard deviation; exactly 0 where flat."""
        variance = self.table[:, SQUARES] / np.maximum(self.count - 1, 1)
        return np.where(self.flat, 0.0, np.sqrt(variance))


class Summary(NamedTuple):
    """What is known everywhere about a matrix: each column's statistics, and a few totals over its rows."""

    columns: Stats
    rows: int
    """How many rows have an entry."""
    varied_rows: int
    """How many rows have two different values."""
    longest_row: int
    row_pairs: float
    """The pairs of entries that share a row: what comparing all the columns has to visit."""
    values: Histogram
    row_lengths: Histogram

    @staticmethod
    def of(block: Sparse, width: int) -> "Summary":
        """The summary of one block with `width` columns."""
        rows = Stats.of(block, 0, width)
        counts = rows.count
        return Summary(
            Stats.of(block, 1, width),
            int(np.count_nonzero(counts)),
            int(np.count_nonzero(~rows.flat & (counts > 0))),
            int(counts.max(initial=0)),
            float(counts @ (counts - 1)) / 2,
            Histogram.of(block.values),
            Histogram.of(counts[counts > 0]),
        )

    @staticmethod
    def merge(parts: Sequence["Summary"], columns: Sequence[Array] = (), width: int = 0) -> "Summary":
        """Pool the summaries of blocks. If their columns differ, `columns` gives their codes among `width`."""
        width = width if columns else len(parts[0].columns.table)
        columns = columns or [np.arange(width)] * len(parts)
        stats, rows, varied_rows, longest_row, row_pairs, *histograms = zip(*parts, strict=True)
        pooled = Stats.merge(list(zip(columns, stats, strict=True)), width)
        return Summary(
            pooled, sum(rows), sum(varied_rows), max(longest_row), sum(row_pairs), *map(Histogram.merge, histograms)
        )

    @property
    def size(self) -> int:
        """The number of entries."""
        return int(self.columns.count.sum())


@kernel
def _tally(block: Sparse, axis: int, table: Floats) -> None:
    for n in range(len(block.rows)):
        for at in span(block.indptr, n):
            slot, value = unsigned(block.columns[at] if axis else n), block.values[at]
            table[slot, COUNT] += 1
            table[slot, TOTAL] += value
            table[slot, LOW] = min(table[slot, LOW], value)
            table[slot, HIGH] = max(table[slot, HIGH], value)


@kernel
def _tally_squares(block: Sparse, axis: int, mean: Floats, table: Floats) -> None:
    for n in range(len(block.rows)):
        for at in span(block.indptr, n):
            slot = unsigned(block.columns[at] if axis else n)
            table[slot, SQUARES] += (block.values[at] - mean[slot]) ** 2
