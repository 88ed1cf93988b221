"""The loops of ranking: the best entries of each row of a sparse product.

Candidates are scored in the order of what they could score at most, and a row stops where the rest cannot reach its
list. Those that most rows meet anyway, the *head*, are *pulled* past a tile of rows, one row in each SIMD lane. For the
others, the *tail*, each row *pushes* its entries to the candidates that it meets, a tier at a time.
"""

from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import TIE, Array, Codes, Floats, Mask, Offsets, aligned, codes
from r4tings.kernels.core.candidates import LANES, Candidates
from r4tings.kernels.core.jit import helper, kernel, lowest_bit, span, unsigned
from r4tings.kernels.core.sparse import Sparse, mark
from r4tings.kernels.core.top_k import TopK, offer, thin
from r4tings.kernels.simd.expression import Value, if_less, maximum
from r4tings.kernels.simd.formula import X, Y
from r4tings.kernels.simd.intrinsics import Program, add_terms, close, no_sums

_TIER = 256
_PRODUCTS_PER_ENTRY = 16

_SUM, _MOST_GAIN, _BONUS = Value("s0"), Value("r0"), Value("b0")
_AT_MOST = if_less(0, abs(_SUM), maximum(_SUM, 0) * _MOST_GAIN + _BONUS, np.nan)
_PRODUCT = Program(LANES, ((X * Y).node,), (_AT_MOST.node, _SUM.node))


class Factors(NamedTuple):
    """A sum for (row, candidate) is multiplied by `gain[candidate]` and by a quality in [0, 1].

    The quality is `row[row] + candidate[candidate]`, clipped. No gain exceeds `most_gain`.
    """

    row: Floats
    candidate: Floats
    gain: Floats
    most_gain: float


class _Product(NamedTuple):
    """List n is for row `rows[n]` of `left`: it makes `met[n]` products; `norms[n]` is its largest entry and 2-norm."""

    left: Sparse
    right: Candidates
    seen: Sparse
    rows: Codes
    met: Offsets
    norms: Floats
    factors: Factors
    lists: TopK


def reach(left: Sparse, right: Candidates, rows: Codes) -> Offsets:
    """For each of these rows of `left @ right`, a bound on its number of entries."""
    return np.minimum(_surveyed(left, right, rows)[0], len(right.order))


def top_products(left: Sparse, right: Candidates, seen: Sparse, rows: Codes, factors: Factors, keep: int) -> Sparse:
    """The `keep` highest positive scores in these rows of `left @ right`, best first, unless `seen`.

    The support is 1 for a candidate that scored by its bonus alone.
    """
    (met, norms), middle, width = _surveyed(left, right, rows), len(right.shares), len(right.order)
    lists = TopK.empty(np.minimum(met + len(right.bonus.alone), width), keep)
    product = _Product(left, right, seen, rows, met, norms, factors, lists)
    pushed = [(0, right.head, right.matrix.indptr), (right.head, width, right.tails)]
    if right.head and len(rows) >= LANES:
        # Rows of a like size stop at a like place.
        alike, seen_by = codes(np.argsort(norms[:, 1])), np.zeros(width, np.uint32)
        _pull(_PRODUCT, product, alike, aligned(middle * LANES), seen_by, *np.empty((2, 2 * LANES)))
        del pushed[0]
    for first, last, begins in pushed:
        _push(product, first, last, begins, np.zeros(width), np.empty((2, middle), np.int64))
    if len(right.bonus.alone):
        _offer_missed(product, np.zeros(middle, np.bool_), np.zeros(width, np.bool_))
    return lists.finish(rows, ordered=True)


def _surveyed(left: Sparse, right: Candidates, rows: Codes) -> tuple[Offsets, Floats]:
    """Each row's products and norms."""
    met, norms = np.empty(len(rows), np.int64), np.empty((len(rows), 2))
    _survey(left, right.matrix, rows, met, norms)
    return met, norms


@kernel
def _survey(left: Sparse, right: Sparse, rows: Codes, met: Offsets, norms: Floats) -> None:
    for n, row in enumerate(rows):
        total, most, squares = 0, 0.0, 0.0
        for at in span(left.indptr, row):
            middle, value = unsigned(left.columns[at]), left.values[at]
            total += right.indptr[middle + 1] - right.indptr[middle]
            most, squares = max(most, abs(value)), squares + value * value
        met[n], norms[n, 0], norms[n, 1] = total, most, np.sqrt(squares)


@helper
def _consider(product: _Product, n: int, place: int, total: float) -> None:
    factors, candidate = product.factors, product.right.order[place]
    quality = min(max(factors.row[product.rows[n]] + factors.candidate[candidate], 0.0), 1.0)
    score = total * factors.gain[candidate] * quality + product.right.bonus.by_place[place]
    if score > 0 and score >= product.lists.floor[n]:
        offer(product.lists, n, score, score, candidate, 0)


@helper
def _hopeful(product: _Product, n: int, place: int) -> bool:
    """Whether any candidate from this place to the end of its part could reach list n (by Hölder's inequality)."""
    norms, bounds = product.norms, product.right.bounds
    best = min(norms[n, 0] * bounds[place, 0], norms[n, 1] * bounds[place, 1]) * product.factors.most_gain
    return bool(best > 0 and best + product.right.bonus.bounds[place] >= product.lists.floor[n])


@kernel
def _pull(
    program: Program,
    product: _Product,
    alike: Codes,
    panel: Floats,
    seen_by: Array,
    floors: Floats,
    results: Floats,
) -> None:
    candidates, lists, gains = product.right.by_place, product.lists, (product.factors.most_gain,)
    for first in range(0, len(alike), LANES):
        tile, going = alike[first : first + LANES], 0
        for lane in range(LANES):
            floors[lane] = lists.floor[tile[lane]] if lane < len(tile) else np.inf
        _lay_out(product, tile, panel, seen_by, False)
        for place in range(product.right.head):
            while going < len(tile) and not _hopeful(product, tile[going], place):
                going += 1
            if going == len(tile):
                break
            sums = no_sums(program)
            for at in span(candidates.indptr, place):
                sums = add_terms(
                    program, sums, panel, unsigned(candidates.columns[at]) * LANES, candidates.values[at], 1.0
                )
            reached = close(program, sums, floors, product.right.bonus.by_place, place, gains, np.inf, results)
            reached &= ((1 << len(tile)) - 1) & ~np.int64(seen_by[place])
            while reached:
                lane = lowest_bit(reached)
                _consider(product, tile[lane], place, results[LANES + lane])
                floors[lane] = lists.floor[tile[lane]]
                reached &= reached - 1
        _lay_out(product, tile, panel, seen_by, True)


@helper
def _lay_out(product: _Product, tile: Codes, panel: Floats, seen_by: Array, erase: bool) -> None:
    left, seen = product.left, product.seen
    for lane, n in enumerate(tile):
        for at in span(left.indptr, product.rows[n]):
            panel[unsigned(left.columns[at]) * LANES + lane] = 0.0 if erase else left.values[at]
        for at in span(seen.indptr, product.rows[n]):
            place = unsigned(product.right.place[unsigned(seen.columns[at])])
            seen_by[place] = 0 if erase else seen_by[place] | 1 << lane


@kernel
def _push(product: _Product, low: int, high: int, begins: Offsets, sums: Floats, cursors: Offsets) -> None:
    """Score the candidates in the places `low:high`, which in row j of the right side start at `begins[j]`."""
    left, right, seen, lists = product.left, product.right, product.seen, product.lists
    indptr, columns, values = right.matrix.indptr, right.matrix.columns, right.matrix.values
    begun, reached, width, most_gain = cursors[0], cursors[1], len(sums), product.factors.most_gain
    bonus = product.right.bonus.by_place
    for n, row in enumerate(product.rows):
        first, length = left.indptr[row], left.indptr[row + 1] - left.indptr[row]
        # A tier must be wide enough to hold more products than the row has entries to visit.
        tier = max(low + _TIER, _PRODUCTS_PER_ENTRY * length * width // max(product.met[n], 1))
        thin(lists, n)
        start, stop = low, _last_hope(product, n, low, min(low + tier, high))
        if start == stop:
            continue
        for entry in range(length):
            reached[entry] = begins[left.columns[first + entry]]
        for at in span(seen.indptr, row):
            sums[unsigned(right.place[unsigned(seen.columns[at])])] = -np.inf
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
                    if (
                        (abs(total) > 0)
                        & (total > -np.inf)
                        & (max(total, 0.0) * most_gain + bonus[place] >= lists.floor[n])
                    ):
                        _consider(product, n, place, total)
            thin(lists, n)
            start, stop = stop, _last_hope(product, n, stop, min(2 * stop, high))
        for at in span(seen.indptr, row):
            sums[unsigned(right.place[unsigned(seen.columns[at])])] = 0


@kernel
def _offer_missed(product: _Product, entered: Mask, taken: Mask) -> None:
    """Offer each row the candidates that its product misses, for as long as their bonus can reach its list."""
    right, bonus, lists = product.right, product.right.bonus, product.lists
    for n, row in enumerate(product.rows):
        thin(lists, n)
        if bonus.by_place[bonus.alone[0]] < lists.floor[n]:
            continue
        _mark_row(product, row, entered, taken, True)
        offered, last = 0, np.inf
        for place in bonus.alone:
            score = bonus.by_place[place]
            if score < lists.floor[n] or (offered >= lists.keep and score < last * (1 - TIE)):
                break
            missed = not taken[right.order[place]]
            for at in span(right.by_place.indptr, place):
                if not missed:
                    break
                missed = not (entered[unsigned(right.by_place.columns[at])] and right.by_place.values[at] != 0)
            if missed:
                offer(lists, n, score, score, right.order[place], 1)
                offered, last = offered + 1, score if offered < lists.keep else last
        _mark_row(product, row, entered, taken, False)


@helper
def _mark_row(product: _Product, row: int, entered: Mask, taken: Mask, value: bool) -> None:
    for at in span(product.left.indptr, row):
        entered[unsigned(product.left.columns[at])] = value and product.left.values[at] != 0
    mark(product.seen, row, taken, value)


@helper
def _last_hope(product: _Product, n: int, low: int, high: int) -> int:
    """Where, between these places, candidates can no longer reach list n."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _hopeful(product, n, middle) else (low, middle)
    return low
