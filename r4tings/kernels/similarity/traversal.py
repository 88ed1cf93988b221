"""The loops that visit every pair of members with a rating in common, for any measure.

Members are ordered by their number of ratings, most first, and a pair is visited from its earlier
member, the *target*. Targets that meet most of their partners anyway are *pulled*: a tile of them is
laid out densely, one in each lane, and the partners' ratings stream past. The rest are *pushed*:
each walks only the partners that it meets. Both add the same terms and close with the same formula.
"""

from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Codes, Floats, Offsets
from r4tings.kernels.core.jit import helper, lowest_bit, span, unsigned
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.core.top_k import TopK, offer
from r4tings.kernels.simd.formula import Rules
from r4tings.kernels.simd.intrinsics import (
    ABSENT,
    Program,
    add_terms,
    close,
    load_sums,
    no_sums,
    size_of,
    store_sums,
    width_of,
)


class Side(NamedTuple):
    """A batch of members: their codes, their totals (members x totals) and their lists.

    `ratings` is segmented: it holds every member once for each stretch of the other axis, so that
    a tile's ratings in one stretch fit the processor's cache.
    """

    codes: Codes
    ratings: Sparse
    totals: Floats
    lists: TopK


class Requests(NamedTuple):
    """Pairs whose values are wanted, in place of each member's best neighbors.

    Target t makes the requests `uses[indptr[t]:indptr[t + 1]]`. Request r is for the partners
    `partners[begins[r]:ends[r]]`, and their values go to `values[outs[r]:]`. An undefined value is 0.
    """

    indptr: Offsets
    uses: Codes
    begins: Offsets
    ends: Offsets
    outs: Offsets
    partners: Codes
    values: Floats


class Scratch(NamedTuple):
    """Working memory. `sums` and `closed` must be zero, and `panel` all `ABSENT`; the loops leave them so."""

    sums: Floats
    panel: Floats
    lanes: Floats
    results: Floats
    touched: Codes
    direct: Floats
    closed: Floats


def add_totals(program: Program, ratings: Sparse, weights: Floats, totals: Floats) -> None:
    """Sum the program's terms over each member's own ratings."""
    for n, member in enumerate(ratings.rows):
        sums = load_sums(program, totals, member * size_of(program))
        for at in span(ratings.indptr, n):
            sums = add_terms(program, sums, ratings.values, at, 0.0, weights[unsigned(ratings.columns[at])])
        store_sums(program, totals, member * size_of(program), sums)


def pull(
    program: Program,
    direct: Program | None,
    requests: Requests | None,
    own: Side,
    other: Side,
    first: Codes,
    stop: int,
    shift: int,
    weights: Floats,
    rules: Rules,
    scratch: Scratch,
) -> None:
    """Compare each target before `stop` with the partners from `first[target]` on, a tile at a time."""
    width, size = width_of(program), size_of(program)
    targets, partners = len(own.codes), len(other.codes)
    segments = len(own.ratings.rows) // targets
    indptr, columns, values = other.ratings.indptr, other.ratings.columns, other.ratings.values
    panel, within = scratch.panel, (1 << shift) - 1
    for tile in range((stop - 1) // width * width, -1, -width):
        count = min(width, stop - tile)
        _load_lanes(own, tile, count, width, scratch.lanes)
        if requests is not None:
            _mark_requested(requests, tile, count, scratch.touched)
        for segment in range(segments):
            _lay_out(own.ratings, segment * targets + tile, count, width, within, panel, False)
            last = segment == segments - 1
            for partner in range(first[tile], partners):
                row = segment * partners + partner
                if indptr[row] == indptr[row + 1] and not last:
                    continue
                if requests is not None and scratch.touched[partner] != tile:
                    continue
                sums = load_sums(program, scratch.sums, partner * size) if segment else no_sums(program)
                for at in span(indptr, row):
                    column = unsigned(columns[at])
                    sums = add_terms(program, sums, panel, (column & within) * width, values[at], weights[column])
                if not last:
                    store_sums(program, scratch.sums, partner * size, sums)
                    continue
                if segment:
                    store_sums(program, scratch.sums, partner * size, no_sums(program))
                at = partner * other.totals.shape[1]
                reached = close(
                    program, sums, scratch.lanes, other.totals, at, rules, other.lists.floor[partner], scratch.results
                )
                if requests is not None:
                    _keep_values(scratch, partner, width)
                    continue
                reached &= (1 << count) - 1
                while reached:
                    lane = lowest_bit(reached)
                    if partner >= first[tile + lane]:
                        if direct is not None:
                            _settle_doubt(
                                direct, own, tile + lane, other, partner, lane, width, weights, rules, scratch
                            )
                        _offer_pair(own, tile + lane, other, partner, lane, width, scratch)
                    reached &= reached - 1
            _lay_out(own.ratings, segment * targets + tile, count, width, within, panel, True)
        if requests is not None:
            for lane in range(count):
                _answer(requests, tile + lane, scratch.closed, lane, width)


def push(
    program: Program,
    direct: Program | None,
    requests: Requests | None,
    own: Side,
    other: Side,
    raters: Sparse,
    first: Codes,
    start: int,
    weights: Floats,
    rules: Rules,
    scratch: Scratch,
) -> None:
    """Compare each target from `start` on with the partners from `first[target]` on.

    `raters` lists, for each code of the other axis, the partners that have a rating there, in order.
    """
    size, targets = size_of(program), len(own.codes)
    ratings, running, touched = own.ratings, scratch.sums, scratch.touched
    for target in range(targets - 1, start - 1, -1):
        met, earliest = 0, first[target]
        for row in range(target, len(ratings.rows), targets):
            for at in span(ratings.indptr, row):
                column = unsigned(ratings.columns[at])
                for other_at in range(raters.indptr[column + 1] - 1, raters.indptr[column] - 1, -1):
                    partner = raters.columns[unsigned(other_at)]
                    if partner < earliest:
                        break
                    slot = unsigned(partner * size)
                    touched[unsigned(met)] = partner
                    met += running[slot] == 0
                    sums = load_sums(program, running, slot)
                    sums = add_terms(
                        program, sums, ratings.values, at, raters.values[unsigned(other_at)], weights[column]
                    )
                    store_sums(program, running, slot, sums)
        _load_lanes(own, target, 1, 1, scratch.lanes)
        for n in range(met):
            partner = unsigned(touched[n])
            sums = load_sums(program, running, partner * size)
            store_sums(program, running, partner * size, no_sums(program))
            at = partner * other.totals.shape[1]
            reached = close(
                program, sums, scratch.lanes, other.totals, at, rules, other.lists.floor[partner], scratch.results
            )
            if requests is not None:
                _keep_values(scratch, partner, 1)
            elif reached:
                if direct is not None:
                    _settle_doubt(direct, own, target, other, partner, 0, 1, weights, rules, scratch)
                _offer_pair(own, target, other, partner, 0, 1, scratch)
        if requests is not None:
            _answer(requests, target, scratch.closed, 0, 1)
            for n in range(met):
                scratch.closed[unsigned(touched[n])] = 0


@helper
def _mark_requested(requests: Requests, tile: int, count: int, marks: Codes) -> None:
    """Mark the partners that any target of a tile asks for with the tile's number."""
    for use in range(requests.indptr[tile], requests.indptr[tile + count]):
        request = requests.uses[use]
        for at in range(np.uint64(requests.begins[request]), np.uint64(requests.ends[request])):
            marks[unsigned(requests.partners[at])] = tile


@helper
def _keep_values(scratch: Scratch, partner: int, width: int) -> None:
    for lane in range(width):
        defined = scratch.results[lane] == scratch.results[lane]
        scratch.closed[unsigned(partner * width + lane)] = scratch.results[width + lane] if defined else 0.0


@helper
def _answer(requests: Requests, target: int, closed: Floats, lane: int, width: int) -> None:
    for use in span(requests.indptr, target):
        request = requests.uses[use]
        begin, out = np.uint64(requests.begins[request]), np.uint64(requests.outs[request])
        for n in range(np.uint64(requests.ends[request]) - begin):
            requests.values[out + n] = closed[unsigned(requests.partners[begin + n] * width + lane)]


@helper
def _load_lanes(own: Side, tile: int, count: int, width: int, lanes: Floats) -> None:
    for lane in range(count):
        lanes[lane] = own.lists.floor[tile + lane]
        for n in range(own.totals.shape[1]):
            lanes[(n + 1) * width + lane] = own.totals[tile + lane, n]


@helper
def _lay_out(ratings: Sparse, row: int, count: int, width: int, within: int, panel: Floats, erase: bool) -> None:
    for lane in range(count):
        for at in span(ratings.indptr, row + lane):
            # Adding zero turns a rating of -0.0 into 0.0, which is not ABSENT.
            panel[(ratings.columns[at] & within) * width + lane] = ABSENT if erase else ratings.values[at] + 0.0


@helper
def _settle_doubt(
    direct: Program,
    own: Side,
    target: int,
    other: Side,
    partner: int,
    lane: int,
    width: int,
    weights: Floats,
    rules: Rules,
    scratch: Scratch,
) -> None:
    """If a pair's key is infinite, replace its results by those of summing over every entry that either side has."""
    if scratch.results[lane] != np.inf:
        return
    xs, ys, spare, sums = own.ratings, other.ratings, scratch.direct, no_sums(direct)
    for segment in range(len(xs.rows) // len(own.codes)):
        x_row, y_row = segment * len(own.codes) + target, segment * len(other.codes) + partner
        x, y = xs.indptr[x_row], ys.indptr[y_row]
        while x < xs.indptr[x_row + 1] or y < ys.indptr[y_row + 1]:
            x_column = xs.columns[x] if x < xs.indptr[x_row + 1] else len(weights)
            y_column = ys.columns[y] if y < ys.indptr[y_row + 1] else len(weights)
            column = min(x_column, y_column)
            spare[0] = xs.values[x] if x_column == column else 0.0
            sums = add_terms(direct, sums, spare, 0, ys.values[y] if y_column == column else 0.0, weights[column])
            x, y = x + (x_column == column), y + (y_column == column)
    store_sums(direct, spare, 0, sums)
    spare[0] = scratch.results[2 * width + lane]
    close(direct, load_sums(direct, spare, 0), scratch.lanes, scratch.lanes, 0, rules, 0.0, spare)
    scratch.results[lane], scratch.results[width + lane] = spare[0], spare[1]


@helper
def _offer_pair(own: Side, target: int, other: Side, partner: int, lane: int, width: int, scratch: Scratch) -> None:
    key, value, support = scratch.results[lane], scratch.results[width + lane], int(scratch.results[2 * width + lane])
    if key >= own.lists.floor[target]:
        offer(own.lists, target, key, value, other.codes[partner], support)
        scratch.lanes[lane] = own.lists.floor[target]
    if key >= other.lists.floor[partner]:
        offer(other.lists, partner, key, value, own.codes[target], support)
