"""The right side of the product that ranks, laid out so that a row can stop early."""

from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Codes, Floats, Mask, Offsets, codes
from r4tings.kernels.core.ids import inverse
from r4tings.kernels.core.products import row_sums
from r4tings.kernels.core.sparse import NO_SUPPORT, Sparse, stack

LANES = 32
"""The rows in a tile."""

_PULL_COST = 0.8
"""Of pulling one entry past a tile, relative to pushing one. It changes speed, never results."""


class Bonus(NamedTuple):
    """What is added to the score of the candidate in each place, and the most for any from that place on.

    The places in `alone`, highest bonus first, compete on their bonus even in a row whose product misses them.
    """

    by_place: Floats
    bounds: Floats
    alone: Codes


class Candidates(NamedTuple):
    """Column n of `matrix` is the candidate `order[n]`, and `place` is the inverse. `by_place` is its transpose.

    The first `head` are those that many rows of the left side meet, and the rest are the tail, which in row j of
    `matrix` starts at `tails[j]`. From place n to the end of its part, none has a 1-norm above `bounds[n, 0]` or a
    2-norm above `bounds[n, 1]`.
    """

    matrix: Sparse
    by_place: Sparse
    order: Codes
    place: Codes
    head: int
    tails: Offsets
    bounds: Floats
    shares: Floats
    bonus: Bonus

    @staticmethod
    def of(rows: Sparse, shares: Floats, bonus: Floats | None = None, alone: bool = False) -> "Candidates":
        """From a matrix with a row for every candidate, and each one's `bonus`, which is not negative.

        `shares` says for each of its columns what share of the left side's rows have an entry there.
        """
        norms = np.column_stack([rows.totals(abs(rows.values)), np.sqrt(rows.totals(rows.values**2))])
        in_tail = row_sums(rows, shares) <= _PULL_COST / LANES * (rows.lengths + 4)
        order, head = codes(np.lexsort((-norms[:, 0], in_tail))), len(in_tail) - int(in_tail.sum())
        ordered = rows._replace(support=NO_SUPPORT).take(order)._replace(rows=rows.rows)
        matrix = ordered.transpose(len(shares))
        tails = matrix.indptr[:-1] + np.bincount(ordered.columns[: ordered.indptr[head]], minlength=len(shares))
        bounds = np.concatenate([_most_ahead(norms[part]) for part in np.split(order, [head])])
        added = np.zeros(len(order)) if bonus is None else bonus[order]
        places = np.flatnonzero(added * alone)
        placed = Bonus(added, _most_ahead(added), codes(places[np.argsort(-added[places], kind="stable")]))
        return Candidates(matrix, ordered, order, inverse(order), head, tails, bounds, shares, placed)

    def among(self, allowed: Mask, narrow: bool) -> "Candidates":
        """The same, with a bonus for the allowed candidates alone.

        If it is worth the time to `narrow`, and the others have most of the entries, those are dropped. The bounds
        that end a row's search early are then the allowed candidates' own.
        """
        if allowed.all():
            return self
        kept, (added, bounds, alone) = allowed.take(self.order), self.bonus
        if narrow and 2 * self.by_place.lengths[kept].sum() < self.by_place.size:
            rows = stack([self.by_place.take(np.flatnonzero(kept)).recode(self.order, None)], len(kept))
            return Candidates.of(rows, self.shares, added[self.place] * allowed, bool(len(alone)))
        return self._replace(bonus=Bonus(added * kept, bounds, alone.compress(kept.take(alone))))


def shares_of(left: Sparse, width: int) -> Floats:
    """For each of the `width` columns, the share of the rows with any entry that have one there."""
    return left.column_lengths(width) / max(int(np.count_nonzero(left.lengths)), 1)


def _most_ahead(values: Floats) -> Floats:
    return np.maximum.accumulate(values[::-1])[::-1].copy()
