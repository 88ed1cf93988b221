"""From Arrow columns to blocks of whole rows, noting everything that is wrong on the way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r4tings.kernels.arrays import Array, Codes, Floats, codes, offsets
from r4tings.kernels.ids import Ids, homes, lookup, union
from r4tings.kernels.sparse import NO_SUPPORT, Sparse, from_cells, stack
from r4tings.kernels.stats import Stats


class Fault(StrEnum):
    """Why a row cannot be used as it is."""

    NULL_ID = auto()
    EMPTY = auto()
    NOT_FINITE = auto()
    NOT_A_LABEL = auto()
    REPEATED = auto()


@dataclass
class Faults:
    """How many rows have each fault, one such row, and the row ids that have a repeated pair."""

    counts: Counter[Fault] = field(default_factory=Counter)
    examples: dict[Fault, tuple[Any, ...]] = field(default_factory=dict)
    repeaters: list[Ids] = field(default_factory=list)

    def note(self, fault: Fault, count: int, example: tuple[Any, ...]) -> None:
        """Count rows with a fault."""
        self.counts[fault] += count
        self.examples.setdefault(fault, example)

    def add(self, other: "Faults") -> None:
        """Take in another part's faults."""
        for fault, count in other.counts.items():
            self.note(fault, count, other.examples[fault])
        self.repeaters += other.repeaters


class Labeled(NamedTuple):
    """Entries whose codes are positions in their own two arrays of ids."""

    ids: Sequence[Ids]
    entries: Sparse

    def placed(self, ids: Sequence[Ids], row_homes: Array, blocks: int) -> Sparse:
        """A whole block under the codes of `ids`. Its rows are sought only among those that have the same home."""
        neighbors = codes(np.flatnonzero(np.isin(row_homes, homes(self.ids[0][:1], blocks))))
        rows, columns = lookup(self.ids[0], ids[0].take(neighbors)), lookup(self.ids[1], ids[1])
        if rows.min(initial=0) < 0 or columns.min(initial=0) < 0:
            raise RuntimeError("The input changed while it was in use. Cache it, or write it out first.")
        return self.entries.recode(
            neighbors[rows], None if len(columns) == len(ids[1]) and (np.diff(columns) > 0).all() else columns
        )


class Summary(NamedTuple):
    """What the driver learns about blocks: one row of statistics for each id, and the faults."""

    ids: Sequence[Ids]
    stats: Sequence[Stats]
    faults: Faults

    @staticmethod
    def merge(parts: Sequence["Summary"]) -> "Summary":
        """The summary of all these blocks."""
        ids, stats = [], []
        for axis in (0, 1):
            known, at = _pooled([part.ids[axis] for part in parts])
            ids.append(known)
            stats.append(
                Stats.merge([(at, Stats(np.concatenate([part.stats[axis].table for part in parts])))], len(known))
            )
        faults = Faults()
        for part in parts:
            faults.add(part.faults)
        return Summary(ids, stats, faults)


def numbers(column: Any, labels: Sequence[str]) -> Any:
    """An Arrow column of ratings as doubles. Words count from 1; an unknown word is null."""
    if not labels:
        return column.cast(pa.float64(), safe=False)
    return pc.add(pc.index_in(column.cast(pa.string()), value_set=pa.array(labels)).cast(pa.float64()), 1.0)


def split(
    chunk: pa.Table, types: Sequence[pa.DataType], labels: Sequence[str], blocks: int, faults: Faults
) -> Iterator[tuple[int, Labeled]]:
    """Deal rows of (row id, column id[, value[, support]]) out to blocks, by a hash of the row id."""
    chunk, values = _usable(chunk, labels, faults)
    (row_ids, rows), (column_ids, columns) = (_encode(chunk.column(n), types[n]) for n in (0, 1))
    support = chunk.column(3).fill_null(0).to_numpy() if chunk.num_columns > 3 else NO_SUPPORT
    entries = from_cells(rows, columns, values, len(row_ids), support)
    hashes = homes(row_ids, blocks)
    hashes[entries.lengths == 0] = blocks
    for block in range(blocks):
        chosen = np.flatnonzero(hashes == block)
        if len(chosen):
            piece = entries.take(chosen)
            used = np.zeros(len(column_ids), bool)
            used[piece.columns] = True
            piece = piece._replace(rows=codes(np.arange(len(chosen)))).recode(None, np.cumsum(used, dtype=np.int32) - 1)
            yield block, Labeled((row_ids.take(chosen), column_ids.filter(used)), piece)


def assemble(pieces: Sequence[Labeled], types: Sequence[pa.DataType], faults: Faults) -> tuple[Labeled, Summary]:
    """Join a block's pieces in id order, so that it is the same however the input was ordered."""
    ids, recodings = [], []
    for axis, kind in enumerate(types):
        given = [piece.ids[axis] for piece in pieces]
        known, at = _pooled([pa.array([], kind), *given])
        ids.append(known)
        recodings.append(np.split(at, offsets(np.array([*map(len, given)], int))[1:-1]))
    height, width = len(ids[0]), len(ids[1])
    coded = [piece.entries.recode(rows, columns) for piece, rows, columns in zip(pieces, *recodings, strict=False)]
    entries = stack(coded, height).sort_columns(height, width)
    fresh = np.ones(entries.size, bool)
    np.not_equal(entries.columns[1:], entries.columns[:-1], out=fresh[1:])
    fresh[entries.indptr[:-1]] = True
    if not fresh.all():
        rows, columns = entries.entry_rows()[~fresh], entries.columns[~fresh]
        faults.note(Fault.REPEATED, len(rows), (ids[0][rows[0]].as_py(), ids[1][columns[0]].as_py()))
        faults.repeaters.append(ids[0].take(np.unique(rows)))
        entries = entries.filter(fresh)
    return Labeled(ids, entries), Summary(ids, [Stats.of(entries, axis, width) for axis in (0, 1)], faults)


def _pooled(arrays: Sequence[Ids]) -> tuple[Ids, Codes]:
    """The distinct ids, and the code of each given one, end to end. A lookup for each array would hash them anew."""
    joined = pa.concat_arrays(arrays)
    known = union([joined])
    return known, lookup(joined, known)


def _usable(chunk: pa.Table, labels: Sequence[str], faults: Faults) -> tuple[pa.Table, Floats]:
    """The rows that have both ids and a finite value, and those values."""

    def drop(fault: Fault, wrong: Any) -> pa.Table:
        dropped = chunk.filter(wrong)
        faults.note(fault, len(dropped), tuple(column[0].as_py() for column in dropped.columns))
        return chunk.filter(pc.invert(wrong))

    if chunk.column(0).null_count or chunk.column(1).null_count:
        chunk = drop(Fault.NULL_ID, pc.or_(chunk.column(0).is_null(), chunk.column(1).is_null()))
    if chunk.num_columns == 2:
        return chunk, np.ones(len(chunk))
    if chunk.column(2).null_count:
        chunk = drop(Fault.EMPTY, chunk.column(2).is_null())
    values = numbers(chunk.column(2), labels).to_numpy()
    finite = np.isfinite(values)
    if finite.all():
        return chunk, values
    return drop(Fault.NOT_A_LABEL if labels else Fault.NOT_FINITE, pa.array(~finite)), values[finite]


def _encode(column: pa.ChunkedArray, kind: pa.DataType) -> tuple[Ids, Codes]:
    """A column's distinct ids, in no order, and the position of each row's id among them."""
    encoded = pc.dictionary_encode(column).combine_chunks()
    return encoded.dictionary.cast(kind), codes(encoded.indices.to_numpy())
