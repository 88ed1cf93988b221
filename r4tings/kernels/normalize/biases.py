"""The baseline estimate of a rating: the overall mean plus a user's bias and an item's."""

from functools import partial
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Floats
from r4tings.kernels.core.matrix import Matrix
from r4tings.kernels.core.products import column_sums, row_sums
from r4tings.kernels.core.sparse import Sparse


class Biases(NamedTuple):
    """The mean rating and each column's bias. A row's bias is not stored: it follows from the row's own entries.

    `before_rows` are the columns' biases as they stood when the rows' were last fitted.
    """

    mean: float
    damping: float
    columns: Floats
    before_rows: Floats

    def rows(self, block: Sparse) -> Floats:
        """The bias of each of the block's rows."""
        counts = block.lengths.astype(np.float64)
        residual = block.totals(block.values) - self.mean * counts - row_sums(block, self.before_rows)
        return _damped(residual, counts, self.damping)

    def padded(self, width: int) -> "Biases":
        """The same with more columns, which have no bias."""
        more = (0, width - len(self.columns))
        return self._replace(columns=np.pad(self.columns, more), before_rows=np.pad(self.before_rows, more))


def fit_biases(matrix: Matrix, damping: float, passes: int) -> Biases:
    """From zero, fit the items' biases and then the users', `passes` times."""
    key = "biases", damping, passes
    if key not in matrix.fitted:
        stats, zeros = matrix.summary.columns, np.zeros(len(matrix.columns))
        biases, items_are_columns = Biases(float(stats.overall.mean[0]), damping, zeros, zeros), matrix.row_axis == 0
        for done in range(passes):
            # While the users' biases are still zero, the items' need no pass over the ratings.
            explained = zeros if items_are_columns and not done else matrix.total(partial(_row_biases, biases))
            columns = _damped(stats.total - biases.mean * stats.count - explained, stats.count, damping)
            last = done == passes - 1
            before_rows = biases.columns if last and not items_are_columns else columns
            biases = biases._replace(columns=columns, before_rows=before_rows)
        matrix.fitted[key] = biases
    fitted: Biases = matrix.fitted[key]
    return fitted


def _row_biases(biases: Biases, block: Sparse) -> Floats:
    """For each column, the sum of the biases of the block's rows that have an entry in it."""
    return column_sums(block, biases.rows(block), len(biases.columns))


def _damped(residual: Floats, count: Floats, damping: float) -> Floats:
    biases: Floats = residual / np.maximum(count + damping, 1)
    return biases
