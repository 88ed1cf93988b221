"""Filling short lists with popular candidates."""

import numpy as np

from r4tings.kernels.core.arrays import Codes, Mask
from r4tings.kernels.core.jit import kernel, span
from r4tings.kernels.core.sparse import Sparse, mark


def fill(found: Sparse, seen: Sparse, popular: Codes, width: int, keep: int) -> tuple[Codes, Codes]:
    """(rows, candidates) that bring each list up to `keep`: the first of `popular` not seen or found."""
    missing = np.minimum(keep - found.lengths, len(popular))
    cells = np.empty((2, missing.sum()), np.int32)
    size = _fill(found, seen, popular, keep, np.zeros(width, bool), cells)
    return cells[0, :size], cells[1, :size]


def shared_entries(matrix: Sparse, other: Sparse, width: int) -> Mask:
    """Which entries of `matrix` are also in `other`, which has every row."""
    shared = np.empty(matrix.size, bool)
    _shared(matrix, other, np.zeros(width, bool), shared)
    return shared


@kernel
def _shared(matrix: Sparse, other: Sparse, taken: Mask, shared: Mask) -> None:
    for n, row in enumerate(matrix.rows):
        mark(other, row, taken, True)
        for at in span(matrix.indptr, n):
            shared[at] = taken[matrix.columns[at]]
        mark(other, row, taken, False)


@kernel
def _fill(found: Sparse, seen: Sparse, popular: Codes, keep: int, taken: Mask, cells: Codes) -> int:
    size = 0
    for n, row in enumerate(found.rows):
        stop = size + keep - (found.indptr[n + 1] - found.indptr[n])
        if size == stop:
            continue
        mark(found, n, taken, True)
        mark(seen, row, taken, True)
        for candidate in popular:
            if not taken[candidate]:
                cells[0, size], cells[1, size] = row, candidate
                size += 1
                if size == stop:
                    break
        mark(found, n, taken, False)
        mark(seen, row, taken, False)
    return size
