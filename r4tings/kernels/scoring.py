"""The loops of ranking: the best entries of each row of a sparse product, and filling short lists.

Candidates are scored in tiers, those that could score most first. A row stops at the first tier
that cannot reach its list, which in an item table spares most of the long tail.
"""

from typing import NamedTuple

import numpy as np

from r4tings.kernels.arrays import Codes, Floats, Mask, Offsets, codes
from r4tings.kernels.jit import helper, kernel, span, unsigned
from r4tings.kernels.lists import Lists, offer, thin
from r4tings.kernels.sparse import NO_SUPPORT, Sparse

_FIRST_TIER = 256


class Candidates(NamedTuple):
    """The right side of the product. Its column n is the candidate `order[n]`, and `place` is the inverse.

    `bounds[n]`, which descends, is the sum of that column's absolute values.
    """

    matrix: Sparse
    order: Codes
    place: Codes
    bounds: Floats

    @staticmethod
    def of(rows: Sparse, width: int) -> "Candidates":
        """From a matrix that has a row for every candidate, and `width` columns."""
        bounds = rows.totals(abs(rows.values))
        order = codes(np.argsort(-bounds, kind="stable"))
        ordered = rows._replace(support=NO_SUPPORT).take(order)._replace(rows=rows.rows)
        place = np.empty_like(order)
        place[order] = rows.rows
        return Candidates(ordered.transpose(width), order, place, bounds[order])


class Factors(NamedTuple):
    """A sum for (row, candidate) is multiplied by `gain[candidate]` and by a quality in [0, 1].

    The quality is `row[row] + candidate[candidate]`, clipped. No gain exceeds `most_gain`.
    """

    row: Floats
    candidate: Floats
    gain: Floats
    most_gain: float


def reach(left: Sparse, right: Candidates, rows: Codes) -> Offsets:
    """For each of these rows of `left @ right`, a bound on its number of entries."""
    bound = np.zeros(len(rows), np.int64)
    _reach(left, right.matrix, rows, bound)
    return np.minimum(bound, len(right.order))


def top_products(left: Sparse, right: Candidates, seen: Sparse, rows: Codes, factors: Factors, keep: int) -> Sparse:
    """The `keep` highest positive scores in these rows of `left @ right`, best first, unless `seen`."""
    lists = Lists.empty(reach(left, right, rows), keep)
    cursors = np.empty((2, len(right.matrix.rows)), np.int64)
    _score(left, right, seen, rows, factors, np.zeros(len(right.order)), cursors, lists)
    return lists.finish(rows, ordered=True)


def fill(found: Sparse, seen: Sparse, popular: Codes, width: int, keep: int) -> tuple[Codes, Codes]:
    """(rows, candidates) that bring each list up to `keep`: the first of `popular` not seen or found."""
    missing = np.minimum(keep - found.lengths, len(popular))
    cells = np.empty((2, missing.sum()), np.int32)
    size = _fill(found, seen, popular, keep, np.zeros(width, bool), cells)
    return cells[0, :size], cells[1, :size]


@kernel
def _reach(left: Sparse, right: Sparse, rows: Codes, bound: Offsets) -> None:
    for n, row in enumerate(rows):
        total = 0
        for at in span(left.indptr, row):
            middle = unsigned(left.columns[at])
            total += right.indptr[middle + 1] - right.indptr[middle]
        bound[n] = total


@helper
def _consider(total: float, candidate: int, quality: float, factors: Factors, lists: Lists, n: int) -> None:
    score = total * factors.gain[candidate] * min(quality + factors.candidate[candidate], 1.0)
    if score > 0 and score >= lists.floor[n]:
        offer(lists, n, score, score, candidate, 0)


@kernel
def _score(
    left: Sparse,
    right: Candidates,
    seen: Sparse,
    rows: Codes,
    factors: Factors,
    sums: Floats,
    cursors: Offsets,
    lists: Lists,
) -> None:
    indptr, columns, values = right.matrix.indptr, right.matrix.columns, right.matrix.values
    begun, reached, width = cursors[0], cursors[1], len(sums)
    for n, row in enumerate(rows):
        first, length, most = left.indptr[row], left.indptr[row + 1] - left.indptr[row], 0.0
        for entry in range(length):
            reached[entry] = indptr[left.columns[first + entry]]
            most = max(most, abs(left.values[first + entry]) * factors.most_gain)
        for at in span(seen.indptr, row):
            sums[unsigned(right.place[unsigned(seen.columns[at])])] = -np.inf
        start, stop, quality = 0, min(_FIRST_TIER, width), factors.row[row]
        while start < stop:
            work = 0
            for entry in range(length):
                factor, cursor = left.values[first + entry], np.uint64(reached[entry])
                end = np.uint64(indptr[unsigned(left.columns[first + entry]) + 1])
                while cursor < end and columns[cursor] < stop:
                    sums[unsigned(columns[cursor])] += factor * values[cursor]
                    cursor += np.uint64(1)
                begun[entry], reached[entry] = reached[entry], cursor
                work += reached[entry] - begun[entry]
            # Look at the whole tier or, if that is longer, at what was touched.
            whole = work * 4 > stop - start
            for entry in range(1 if whole else length):
                for at in range(start, stop) if whole else range(begun[entry], reached[entry]):
                    place = unsigned(at if whole else columns[at])
                    total, sums[place] = sums[place], -np.inf if sums[place] == -np.inf else 0.0
                    if (total > 0) & (total * factors.most_gain >= lists.floor[n]):
                        _consider(total, right.order[place], quality, factors, lists, n)
            thin(lists, n)
            start, stop = stop, _hopeful(right.bounds, stop, min(2 * stop, width), most, lists.floor[n])
        for at in span(seen.indptr, row):
            sums[unsigned(right.place[unsigned(seen.columns[at])])] = 0


@helper
def _hopeful(bounds: Floats, low: int, high: int, most: float, floor: float) -> int:
    """Where, between these places, candidates can no longer reach the floor."""
    while low < high:
        middle = (low + high) // 2
        best = most * bounds[middle]
        low, high = (middle + 1, high) if best > 0 and best >= floor else (low, middle)
    return low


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
