"""Comparing two batches of members: laying their ratings out, and choosing how to walk them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Array, Codes, Floats, aligned, codes, sums_by
from r4tings.kernels.core.jit import kernel
from r4tings.kernels.core.products import row_sums
from r4tings.kernels.core.sparse import Sparse, stack
from r4tings.kernels.core.top_k import TopK, best
from r4tings.kernels.simd.formula import Formula, Rules
from r4tings.kernels.simd.intrinsics import ABSENT, Program
from r4tings.kernels.similarity import traversal
from r4tings.kernels.similarity.traversal import Scratch, Side

# What each step costs, relative to pulling one rating past a tile. They change speed, never results.
_PUSH_COST = 2.2
_CLOSE_COST = 16.0
_SEGMENT_BITS = 12
_RATINGS_PER_SEGMENT = 16


class Members(NamedTuple):
    """A batch of members that a task compares, and the pieces of the matrix that hold their rows.

    `rank` is each one's place among all members, most rated first, and `codes` are in that order. If the batch is
    a `query`, its members get neighbors. If not, they can only be the neighbors of others.
    """

    codes: Codes
    rank: Array
    pieces: Sequence[Any]
    query: bool

    def stacked(self, segments: int = 1, shift: int = 31) -> Sparse:
        """The pieces as one matrix, whose rows are positions in the batch. See `stack`."""
        position = np.empty(self.codes.max() + 1, np.int32)
        position[self.codes] = np.arange(len(self.codes))
        return stack([piece.recode(position, None) for piece in self.pieces], len(self.codes), segments, shift)


class Search(ABC):
    """A way to find each member's `keep` best neighbors among a batch of members."""

    keep: int

    @abstractmethod
    def __call__(self, batches: Sequence[Members], weights: Floats) -> list[Sparse]:
        """Compare one batch with itself, or two with each other, and give each batch's lists of neighbors.

        `weights` has what an entry counts for in each column of the members' rows.
        """

    def merge(self, lists: Sparse) -> Sparse:
        """Each member's best neighbors among those found in all batches, most similar first."""
        return best(lists, self.keep)


@dataclass(frozen=True)
class Comparison(Search):
    """A measure of sums, with its options."""

    formula: Formula
    rules: Rules
    keep: int

    def __call__(self, batches: Sequence[Members], weights: Floats) -> list[Sparse]:
        width = len(weights)
        size = sum(piece.size for batch in batches for piece in batch.pieces)
        most_segments = max(1, size // (_RATINGS_PER_SEGMENT * sum(len(batch.codes) for batch in batches)))
        shift = max(_SEGMENT_BITS, (width // most_segments).bit_length())
        ratings = [batch.stacked((width >> shift) + 1, shift) for batch in batches]
        # With one batch, [::-1] pairs it with itself.
        degrees = [matrix.column_lengths(width) for matrix in ratings]
        reach = [
            sums_by(matrix.rows, row_sums(matrix, degree), len(batch.codes))
            for batch, matrix, degree in zip(batches, ratings, degrees[::-1], strict=True)
        ]
        sides = [
            Side(
                batch.codes,
                matrix,
                self._totals(matrix, len(batch.codes), weights),
                TopK.empty(np.minimum(met, len(other.codes)) * batch.query, self.keep),
            )
            for batch, other, matrix, met in zip(batches, batches[::-1], ratings, reach, strict=True)
        ]
        for n, batch in enumerate(batches):
            first = codes(np.searchsorted(batches[-1 - n].rank, batch.rank, side="right"))
            self._walk(sides[n], sides[-1 - n], first, reach[n], shift, weights)
        return [side.lists.finish(side.codes, ordered=False) for side in sides]

    def merge(self, lists: Sparse) -> Sparse:
        if self.rules.cut and lists.size:
            lists = best(lists, self.keep, lists.values * (lists.support / (lists.support + self.rules.cut)))
        return super().merge(lists)

    def _totals(self, ratings: Sparse, members: int, weights: Floats) -> Floats:
        totals = np.zeros((members, len(self.formula.totals)))
        if totals.size:
            _run(traversal.add_totals, Program(1, self.formula.totals), ratings, weights, totals)
        return totals

    def _walk(self, own: Side, other: Side, first: Codes, reach: Floats, shift: int, weights: Floats) -> None:
        terms, results = self.formula.terms, self.formula.results
        direct = self.formula.direct and Program(1, self.formula.direct.terms, self.formula.direct.results)
        lanes = 16 if len(terms) <= 3 else 8  # what fits in sixteen 256-bit registers
        head = _worth_pulling(other, first, reach, lanes)
        if head < len(own.codes) and first[head] < len(other.codes):
            rows = other.ratings.rows
            raters = other.ratings._replace(rows=np.where(rows >= first[head], rows, np.int32(-1)))
            scratch = self._scratch(1, len(other.codes), 0)
            raters = raters.transpose(len(weights))
            _run(
                traversal.push,
                Program(1, terms, results),
                direct,
                own,
                other,
                raters,
                first,
                head,
                weights,
                self.rules,
                scratch,
            )
        if head:
            scratch = self._scratch(lanes, len(other.codes), min(1 << shift, len(weights)))
            _run(
                traversal.pull,
                Program(lanes, terms, results),
                direct,
                own,
                other,
                first,
                head,
                shift,
                weights,
                self.rules,
                scratch,
            )

    def _scratch(self, lanes: int, partners: int, stretch: int) -> Scratch:
        panel = aligned(stretch * lanes)
        panel[:] = ABSENT
        vectors = np.full((len(self.formula.totals) + 1) * lanes, np.inf)
        return Scratch(
            aligned(partners * lanes * len(self.formula.terms)),
            panel,
            vectors,
            np.empty(3 * lanes),
            np.empty(partners + 1, np.int32),
            np.empty(3 + len(self.formula.direct.terms) if self.formula.direct else 0),
        )


def _worth_pulling(other: Side, first: Codes, reach: Floats, lanes: int) -> int:
    """How many of the first targets to pull, for the least estimated work."""
    tiles = np.arange(0, len(first), lanes)
    lengths = sums_by(other.ratings.rows, other.ratings.lengths)
    ahead = np.append(np.cumsum(lengths[::-1])[::-1], 0)[first[tiles]]
    pulling = ahead + _CLOSE_COST * (len(lengths) - first[tiles])
    pushing = _PUSH_COST * np.add.reduceat(reach, tiles) * ahead / max(other.ratings.size, 1)
    saved = np.append(0, np.cumsum(pushing - pulling))
    return min(int(saved.argmax()) * lanes, len(first))


@cache
def _compiled(loop: Callable[..., None], digest: str) -> Callable[..., None]:
    return kernel(loop, digest)


def _run(loop: Callable[..., None], *args: Any) -> None:
    _compiled(loop, "".join(arg.digest for arg in args if isinstance(arg, Program)))(*args)
