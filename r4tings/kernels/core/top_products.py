"""The loops of ranking: the best entries of each row of a sparse product.

Candidates are scored in the order of what they could score at most. A row stops where the rest
cannot reach its list, which in an item table spares most of the long tail. The first candidates,
which most rows meet anyway, are *pulled* past a tile of rows, one row in each SIMD lane. From there
on each row *pushes* its entries to the candidates that it meets, a tier at a time.
"""

from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import TIE, Array, Codes, Floats, Mask, Offsets, aligned, codes
from r4tings.kernels.core.jit import helper, kernel, lowest_bit, span, unsigned
from r4tings.kernels.core.products import row_sums
from r4tings.kernels.core.sparse import NO_SUPPORT, Sparse
from r4tings.kernels.core.top_k import TopK, offer, thin
from r4tings.kernels.simd.expression import Value, if_less, maximum
from r4tings.kernels.simd.formula import X, Y
from r4tings.kernels.simd.intrinsics import Program, add_terms, close, no_sums

_TIER = 256
_PRODUCTS_PER_ENTRY = 16
_LANES = 32
_PULL_COST = 1.7
"""Of pulling one entry past a tile, relative to pushing one. It changes speed, never results."""

_SUM, _MOST_GAIN, _BONUS = Value("s0"), Value("r0"), Value("b0")
_AT_MOST = if_less(0, abs(_SUM), maximum(_SUM, 0) * _MOST_GAIN + _BONUS, np.nan)
_PRODUCT = Program(_LANES, ((X * Y).node,), (_AT_MOST.node, _SUM.node))


class Candidates(NamedTuple):
    """The right side of the product. Its column n is the candidate `order[n]`, and `place` is the inverse.

    `by_place` is its transpose. From column n on, none has a 1-norm above `bounds[n, 0]` or a
    2-norm above `bounds[n, 1]`.
    """

    matrix: Sparse
    by_place: Sparse
    order: Codes
    place: Codes
    bounds: Floats

    @staticmethod
    def of(rows: Sparse, width: int) -> "Candidates":
        """From a matrix that has a row for every candidate, and `width` columns."""
        norms = np.column_stack([rows.totals(abs(rows.values)), np.sqrt(rows.totals(rows.values**2))])
        order = codes(np.argsort(-norms[:, 0], kind="stable"))
        ordered = rows._replace(support=NO_SUPPORT).take(order)._replace(rows=rows.rows)
        place = np.empty_like(order)
        place[order] = rows.rows
        bounds = np.maximum.accumulate(norms[order[::-1]])[::-1].copy()
        return Candidates(ordered.transpose(width), ordered, order, place, bounds)


class Factors(NamedTuple):
    """A sum for (row, candidate) is multiplied by `gain[candidate]` and by a quality in [0, 1].

    The quality is `row[row] + candidate[candidate]`, clipped. No gain exceeds `most_gain`.
    """

    row: Floats
    candidate: Floats
    gain: Floats
    most_gain: float


class Bonus(NamedTuple):
    """What is added to the score of the candidate in each place, and the most for any from that place on.

    The places in `alone`, highest bonus first, compete on their bonus even in a row whose product misses them.
    """

    by_place: Floats
    bounds: Floats
    alone: Codes

    @staticmethod
    def of(right: Candidates, bonus: Floats, alone: bool) -> "Bonus":
        """From each candidate's bonus, which is not negative."""
        by_place = bonus[right.order]
        places = np.flatnonzero(by_place * alone)
        order = places[np.argsort(-by_place[places], kind="stable")]
        return Bonus(by_place, np.maximum.accumulate(by_place[::-1])[::-1].copy(), codes(order))

    def among(self, right: Candidates, allowed: Mask) -> "Bonus":
        """The bonus of the allowed candidates alone. The bounds are still bounds."""
        if allowed.all():
            return self
        kept = allowed.take(right.order)
        return Bonus(self.by_place * kept, self.bounds, self.alone.compress(kept.take(self.alone)))


class _Product(NamedTuple):
    """List n is for row `rows[n]` of `left`: it makes `met[n]` products; `norms[n]` is its largest entry and 2-norm."""

    left: Sparse
    right: Candidates
    seen: Sparse
    rows: Codes
    met: Offsets
    norms: Floats
    factors: Factors
    bonus: Bonus
    lists: TopK


def reach(left: Sparse, right: Candidates, rows: Codes) -> Offsets:
    """For each of these rows of `left @ right`, a bound on its number of entries."""
    return np.minimum(_surveyed(left, right, rows)[0], len(right.order))


def top_products(
    left: Sparse, right: Candidates, seen: Sparse, rows: Codes, factors: Factors, keep: int, bonus: Bonus | None = None
) -> Sparse:
    """The `keep` highest positive scores in these rows of `left @ right`, best first, unless `seen`.

    The support is 1 for a candidate that scored by its bonus alone.
    """
    bonus = bonus or Bonus(np.zeros(len(right.order)), np.zeros(len(right.order)), NO_SUPPORT)
    met, norms, uses = _surveyed(left, right, rows)
    product = _Product(
        left,
        right,
        seen,
        rows,
        met,
        norms,
        factors,
        bonus,
        TopK.empty(np.minimum(met + len(bonus.alone), len(right.order)), keep),
    )
    head, tails = _worth_pulling(right, uses, len(rows)), right.matrix.indptr
    if head:
        # Rows of a like size stop at a like place.
        alike = codes(np.argsort(norms[:, 1]))
        seen_by = np.zeros(len(right.order), np.uint32)
        _pull(_PRODUCT, product, alike, head, aligned(len(uses) * _LANES), seen_by, *np.empty((2, 2 * _LANES)))
        tails = tails[:-1] + np.bincount(right.by_place.columns[: right.by_place.indptr[head]], minlength=len(uses))
    _push(product, head, tails, np.zeros(len(right.order)), np.empty((2, len(uses)), np.int64))
    if len(bonus.alone):
        _offer_missed(product, np.zeros(len(uses), np.bool_), np.zeros(len(right.order), np.bool_))
    return product.lists.finish(rows, ordered=True)


def _surveyed(left: Sparse, right: Candidates, rows: Codes) -> tuple[Offsets, Floats, Codes]:
    """Each row's products and norms, and how many of the rows have an entry in each column."""
    met, norms = np.empty(len(rows), np.int64), np.empty((len(rows), 2))
    uses = np.zeros(len(right.matrix.rows), np.int32)
    _survey(left, right.matrix, rows, met, norms, uses)
    return met, norms, uses


def _worth_pulling(right: Candidates, uses: Codes, rows: int) -> int:
    """How many of the first candidates to pull, for the least estimated work."""
    if rows < _LANES:
        return 0
    saved = row_sums(right.by_place, uses) - _PULL_COST * rows / _LANES * (right.by_place.lengths + 4)
    return int(np.append(0, np.cumsum(saved)).argmax())


@kernel
def _survey(left: Sparse, right: Sparse, rows: Codes, met: Offsets, norms: Floats, uses: Codes) -> None:
    for n, row in enumerate(rows):
        total, most, squares = 0, 0.0, 0.0
        for at in span(left.indptr, row):
            middle, value = unsigned(left.columns[at]), left.values[at]
            uses[middle] += 1
            total += right.indptr[middle + 1] - right.indptr[middle]
            most, squares = max(most, abs(value)), squares + value * value
        met[n], norms[n, 0], norms[n, 1] = total, most, np.sqrt(squares)


@helper
def _consider(product: _Product, n: int, place: int, total: float) -> None:
    factors, candidate = product.factors, product.right.order[place]
    quality = min(max(factors.row[product.rows[n]] + factors.candidate[candidate], 0.0), 1.0)
    score = total * factors.gain[candidate] * quality + product.bonus.by_place[place]
    if score > 0 and score >= product.lists.floor[n]:
        offer(product.lists, n, score, score, candidate, 0)


@helper
def _hopeful(product: _Product, n: int, place: int) -> bool:
    """Whether any candidate from this place on could reach list n (by Hölder's inequality)."""
    norms, bounds = product.norms, product.right.bounds
    best = min(norms[n, 0] * bounds[place, 0], norms[n, 1] * bounds[place, 1]) * product.factors.most_gain
    return bool(best > 0 and best + product.bonus.bounds[place] >= product.lists.floor[n])


@kernel
def _pull(
    program: Program,
    product: _Product,
    alike: Codes,
    head: int,
    panel: Floats,
    seen_by: Array,
    floors: Floats,
    results: Floats,
) -> None:
    candidates, lists, gains = product.right.by_place, product.lists, (product.factors.most_gain,)
    for first in range(0, len(alike), _LANES):
        tile, going = alike[first : first + _LANES], 0
        for lane in range(_LANES):
            floors[lane] = lists.floor[tile[lane]] if lane < len(tile) else np.inf
        _lay_out(product, tile, panel, seen_by, False)
        for place in range(head):
            while going < len(tile) and not _hopeful(product, tile[going], place):
                going += 1
            if going == len(tile):
                break
            sums = no_sums(program)
            for at in span(candidates.indptr, place):
                sums = add_terms(
                    program, sums, panel, unsigned(candidates.columns[at]) * _LANES, candidates.values[at], 1.0
                )
            reached = close(program, sums, floors, product.bonus.by_place, place, gains, np.inf, results)
            reached &= ((1 << len(tile)) - 1) & ~np.int64(seen_by[place])
            while reached:
                lane = lowest_bit(reached)
                _consider(product, tile[lane], place, results[_LANES + lane])
                floors[lane] = lists.floor[tile[lane]]
                reached &= reached - 1
        _lay_out(product, tile, panel, seen_by, True)


@helper
def _lay_out(product: _Product, tile: Codes, panel: Floats, seen_by: Array, erase: bool) -> None:
    left, seen = product.left, product.seen
    for lane, n in enumerate(tile):
        for at in span(left.indptr, product.rows[n]):
            panel[unsigned(left.columns[at]) * _LANES + lane] = 0.0 if erase else left.values[at]
        for at in span(seen.indptr, product.rows[n]):
            place = unsigned(product.right.place[unsigned(seen.columns[at])])
            seen_by[place] = 0 if erase else seen_by[place] | 1 << lane


@kernel
def _push(product: _Product, head: int, tails: Offsets, sums: Floats, cursors: Offsets) -> None:
    """Score the candidates from `head` on, which in row j of the right side start at `tails[j]`."""
    left, right, seen, lists = product.left, product.right, product.seen, product.lists
    indptr, columns, values = right.matrix.indptr, right.matrix.columns, right.matrix.values
    begun, reached, width, most_gain = cursors[0], cursors[1], len(sums), product.factors.most_gain
    bonus = product.bonus.by_place
    for n, row in enumerate(product.rows):
        first, length = left.indptr[row], left.indptr[row + 1] - left.indptr[row]
        # A tier must be wide enough to hold more products than the row has entries to visit.
        tier = max(2 * head + _TIER, _PRODUCTS_PER_ENTRY * length * width // max(product.met[n], 1))
        start, stop = head, _last_hope(product, n, head, min(tier, width))
        if start == stop:
            continue
        for entry in range(length):
            reached[entry] = tails[left.columns[first + entry]]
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
            start, stop = stop, _last_hope(product, n, stop, min(2 * stop, width))
        for at in span(seen.indptr, row):
            sums[unsigned(right.place[unsigned(seen.columns[at])])] = 0


@kernel
def _offer_missed(product: _Product, entered: Mask, taken: Mask) -> None:
    """Offer each row the candidates that its product misses, for as long as their bonus can reach its list."""
    right, bonus, lists = product.right, product.bonus, product.lists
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
    for at in span(product.seen.indptr, row):
        taken[unsigned(product.seen.columns[at])] = value


@helper
def _last_hope(product: _Product, n: int, low: int, high: int) -> int:
    """Where, between these places, candidates can no longer reach list n."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _hopeful(product, n, middle) else (low, middle)
    return low
