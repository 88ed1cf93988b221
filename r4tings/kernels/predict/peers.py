"""Finding a cell's peers: the first k of a member's neighbors that have a rating in its column."""

from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Array, Codes, Floats, Offsets, codes, offsets
from r4tings.kernels.core.jit import kernel, span, unsigned
from r4tings.kernels.core.sparse import Sparse


class Listed(NamedTuple):
    """Each peer of each cell, cell by cell: its position in the table, and its rating."""

    cells: Codes
    positions: Offsets
    ratings: Floats


class Centering(NamedTuple):
    """A rating r of member j in column o deviates by `(r - member[j] - other[o]) * scale[j]`."""

    member: Floats
    other: Floats
    scale: Floats

    @staticmethod
    def none(members: int, others: int) -> "Centering":
        """The centering that leaves ratings as they are."""
        return Centering(np.zeros(members), np.zeros(others), np.ones(members))


def weigh_peers(
    table: Sparse, weights: Floats, ratings: Sparse, members: Codes, others: Codes, k: int, centering: Centering
) -> tuple[Codes, Floats, Floats]:
    """For each cell (member, other): its number of peers, Σ w x deviation, and Σ |w|.

    `ratings` has a row for every code of the other axis.
    """
    counts, sums = np.empty(len(members), np.int32), np.empty((2, len(members)))
    _visit(table, weights, ratings, members, others, k, centering, counts, sums, np.empty(0, np.int64))
    return counts, sums[0], sums[1]


def list_peers(table: Sparse, ratings: Sparse, members: Codes, others: Codes, k: int) -> Listed:
    """The peers of each cell (member, other)."""
    raw = Centering.none(len(table.rows), len(ratings.rows))
    counts = weigh_peers(table, table.values, ratings, members, others, k, raw)[0]
    starts = offsets(counts)
    found = _visit(table, table.values, ratings, members, others, k, raw, counts, np.empty((2, len(members))), starts)
    return Listed(codes(np.repeat(np.arange(len(members)), counts)), *found)


def _visit(
    table: Sparse,
    weights: Floats,
    ratings: Sparse,
    members: Codes,
    others: Codes,
    k: int,
    centering: Centering,
    counts: Codes,
    sums: Floats,
    starts: Offsets,
) -> tuple[Offsets, Floats]:
    size = starts[-1] if len(starts) else 0
    positions, values = np.empty(size, np.int64), np.empty(size)
    order, column = codes(np.argsort(others, kind="stable")), np.empty(len(table.rows))
    chosen = np.empty(min(k, len(column)) + 1, np.int64)
    _walk(
        table,
        weights,
        ratings,
        codes(members),
        codes(others),
        order,
        centering,
        column,
        np.zeros(len(column), np.uint8),
        chosen,
        counts,
        sums,
        starts,
        positions,
        values,
    )
    return positions, values


@kernel
def _walk(
    table: Sparse,
    weights: Floats,
    ratings: Sparse,
    members: Codes,
    others: Codes,
    order: Codes,
    centering: Centering,
    column: Floats,
    rated: Array,
    chosen: Offsets,
    counts: Codes,
    sums: Floats,
    starts: Offsets,
    positions: Offsets,
    values: Floats,
) -> None:
    k, loaded = len(chosen) - 1, -1
    for cell in order:
        other = others[cell]
        if other != loaded:
            if loaded >= 0:
                for at in span(ratings.indptr, loaded):
                    rated[unsigned(ratings.columns[at])] = 0
            for at in span(ratings.indptr, other):
                member = unsigned(ratings.columns[at])
                rated[member] = 1
                column[member] = (
                    ratings.values[at] - centering.member[member] - centering.other[other]
                ) * centering.scale[member]
            loaded = other
        count = 0
        for at in span(table.indptr, members[cell]):
            chosen[unsigned(count)] = at
            count += rated[unsigned(table.columns[at])]
            if count == k:
                break
        total, mass = 0.0, 0.0
        for n in range(count):
            at = chosen[n]
            deviation = column[unsigned(table.columns[at])]
            total += weights[at] * deviation
            mass += abs(weights[at])
            if len(starts):
                positions[starts[cell] + n], values[starts[cell] + n] = at, deviation
        counts[cell], sums[0, cell], sums[1, cell] = count, total, mass
