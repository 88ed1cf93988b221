"""Products of a sparse block with dense vectors."""

import numpy as np

from r4tings.kernels.core.arrays import Array, Floats
from r4tings.kernels.core.jit import kernel, span, unsigned
from r4tings.kernels.core.sparse import Sparse


def row_sums(block: Sparse, per_column: Array) -> Floats:
    """For each row, the sum of `per_column` over the columns in which it has an entry."""
    sums = np.zeros(len(block.rows))
    _row_sums(block, np.ascontiguousarray(per_column, np.float64), sums)
    return sums


def column_sums(block: Sparse, per_row: Floats, width: int) -> Floats:
    """For each column, the sum of `per_row` over the rows in which it has an entry."""
    sums = np.zeros(width)
    _column_sums(block, per_row, sums)
    return sums


def times(block: Sparse, dense: Floats) -> Floats:
    """`block @ dense`."""
    product = np.zeros((len(block.rows), dense.shape[1]))
    _multiply(block, np.ascontiguousarray(dense), False, product)
    return product


def transposed_times(block: Sparse, dense: Floats, width: int) -> Floats:
    """`block.T @ dense`, for a block with `width` columns."""
    product = np.zeros((width, dense.shape[1]))
    _multiply(block, np.ascontiguousarray(dense), True, product)
    return product


@kernel
def _row_sums(block: Sparse, per_column: Floats, sums: Floats) -> None:
    for n in range(len(sums)):
        total = 0.0
        for at in span(block.indptr, n):
            total += per_column[unsigned(block.columns[at])]
        sums[n] = total


@kernel
def _column_sums(block: Sparse, per_row: Floats, sums: Floats) -> None:
    for n, value in enumerate(per_row):
        for at in span(block.indptr, n):
            sums[unsigned(block.columns[at])] += value


@kernel
def _multiply(block: Sparse, dense: Floats, transposed: bool, product: Floats) -> None:
    for n in range(len(block.rows)):
        for at in span(block.indptr, n):
            column, value = block.columns[at], block.values[at]
            source = dense[n if transposed else column]
            target = product[column if transposed else n]
            for lane in range(len(target)):
                target[lane] += value * source[lane]
