"""The loops of ranking: the best entries of each row of a sparse product, and filling short lists."""

from typing import NamedTuple

import numpy as np

from r4tings.kernels.arrays import Codes, Floats, Mask, codes
from r4tings.kernels.jit import helper, kernel, span, unsigned
from r4tings.kernels.lists import Lists, offer
from r4tings.kernels.sparse import Sparse

_STRIDE = 64


class Factors(NamedTuple):
    """A sum for (row, candidate) is multiplied by `gain[candidate]` and by a quality in [0, 1].

    The quality is `row[row] + candidate[candidate]`, clipped. No gain exceeds `most_gain`.
    """

    row: Floats
    candidate: Floats
    gain: Floats
    most_gain: float


def reach(left: Sparse, right: Sparse, rows: Codes) -> Codes:
    """For each of these rows of `left @ right`, a bound on its number of entries."""
    bound = np.zeros(len(rows), np.int64)
    _reach(left, right, rows, bound)
    return codes(np.minimum(bound, 2**30))


def top_products(left: Sparse, right: Sparse, seen: Sparse, rows: Codes, factors: Factors, keep: int) -> Sparse:
    """The `keep` highest positive scores in these rows of `left @ right`, best first, unless `seen`."""
    width, work = len(factors.gain), reach(left, right, rows)
    lists = Lists.empty(np.minimum(work, width), keep)
    _score(left, right, seen, rows, work, factors, np.zeros(width + _STRIDE), lists)
    return lists.finish(rows, ordered=True)


def fill(found: Sparse, seen: Sparse, popular: Codes, width: int, keep: int) -> tuple[Codes, Codes]:
    """(rows, candidates) that bring each list up to `keep`: the first of `popular` not seen or found."""
    missing = np.minimum(keep - found.lengths, len(popular))
    cells = np.empty((2, missing.sum()), np.int32)
    size = _fill(found, seen, popular, keep, np.zeros(width, bool), cells)
    return cells[0, :size], cells[1, :size]


@helper
def multiply_row(left: Sparse, row: int, right: Sparse, sums: Floats) -> None:
    """Add that row of `left @ right` to `sums`."""
    for at in span(left.indptr, row):
        factor = left.values[at]
        for other_at in span(right.indptr, left.columns[at]):
            sums[unsigned(right.columns[other_at])] += factor * right.values[other_at]


@kernel
def _reach(left: Sparse, right: Sparse, rows: Codes, bound: Codes) -> None:
    for n, row in enumerate(rows):
        total = 0
        for at in span(left.indptr, row):
            middle = unsigned(left.columns[at])
            total += right.indptr[middle + 1] - right.indptr[middle]
        bound[n] = total


@helper
def _consider(sums: Floats, candidate: int, quality: float, factors: Factors, lists: Lists, n: int) -> None:
    score = sums[candidate] * factors.gain[candidate] * min(quality + factors.candidate[candidate], 1.0)
    if sums[candidate] > 0 and score > 0 and score >= lists.floor[n]:
        offer(lists, n, score, score, candidate, 0)


@kernel
def _score(
    left: Sparse, right: Sparse, seen: Sparse, rows: Codes, work: Codes, factors: Factors, sums: Floats, lists: Lists
) -> None:
    width = len(factors.gain)
    for n, row in enumerate(rows):
        multiply_row(left, row, right, sums)
        for at in span(seen.indptr, row):
            sums[unsigned(seen.columns[at])] = 0
        quality = factors.row[row]
        if work[n] * 8 < width:
            for at in span(left.indptr, row):
                for other_at in span(right.indptr, left.columns[at]):
                    candidate = unsigned(right.columns[other_at])
                    if sums[candidate] * factors.most_gain >= lists.floor[n]:
                        _consider(sums, candidate, quality, factors, lists, n)
                    sums[candidate] = 0
            continue
        for start in range(0, width, _STRIDE):
            needed, hopeful = max(lists.floor[n] / factors.most_gain, 1e-300), False
            for offset in range(_STRIDE):
                hopeful |= sums[unsigned(start) + offset] >= needed
            if hopeful:
                for candidate in range(start, min(start + _STRIDE, width)):
                    if sums[unsigned(candidate)] >= needed:
                        _consider(sums, unsigned(candidate), quality, factors, lists, n)
        for candidate in range(width):
            sums[candidate] = 0


@helper
def _mark(matrix: Sparse, row: int, taken: Mask, value: bool) -> None:
    for at in span(matrix.indptr, row):
        taken[matrix.columns[at]] = value


@kernel
def _fill(found: Sparse, seen: Sparse, popular: Codes, keep: int, taken: Mask, cells: Codes) -> int:
    size = 0
    for n, row in enumerate(found.rows):
        stop = size + keep - (found.indptr[n + 1] - found.indptr[n])
        if size == stop:
            continue
        _mark(found, n, taken, True)
        _mark(seen, row, taken, True)
        for candidate in popular:
            if not taken[candidate]:
                cells[0, size], cells[1, size] = row, candidate
                size += 1
                if size == stop:
                    break
        _mark(found, n, taken, False)
        _mark(seen, row, taken, False)
    return size
