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
from r4tings.kernels.simd.intrinsics import ABSENT, Program, most_lanes
from r4tings.kernels.similarity import traversal
from r4tings.kernels.similarity.traversal import Requests, Scratch, Side

# What each step costs, relative to pulling one rating past a tile. They change speed, never results.
_PUSH_COST = 2.2
_CLOSE_COST = 16.0
_SEGMENT_BITS = 13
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
        pairing = self.paired(batches, weights)
        for n in range(len(batches)):
            pairing.walk(n, pairing.first_partners(n))
        return [side.lists.finish(side.codes, ordered=False) for side in pairing.sides]

    def merge(self, lists: Sparse) -> Sparse:
        if self.rules.cut and lists.size:
            lists = best(lists, self.keep, lists.values * (lists.support / (lists.support + self.rules.cut)))
        return super().merge(lists)

    def paired(self, batches: Sequence[Members], weights: Floats) -> "Pairing":
        """One batch, or two, laid out to be walked."""
        width = len(weights)
        size = sum(piece.size for batch in batches for piece in batch.pieces)
        most_segments = max(1, size // (_RATINGS_PER_SEGMENT * sum(len(batch.codes) for batch in batches)))
        shift = max(_SEGMENT_BITS, (width // most_segments).bit_length())
        ratings = [batch.stacked((width >> shift) + 1, shift) for batch in batches]
        # With one batch, [::-1] pairs it with itself.
        reach = [
            sums_by(matrix.rows, row_sums(matrix, other.column_lengths(width)), len(batch.codes))
            for batch, matrix, other in zip(batches, ratings, ratings[::-1], strict=True)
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
        return Pairing(self, [batch.rank for batch in batches], sides, reach, shift, weights)

    def _totals(self, ratings: Sparse, members: int, weights: Floats) -> Floats:
        totals = np.zeros((members, len(self.formula.totals)))
        if totals.size:
            _run(traversal.add_totals, Program(1, self.formula.totals), ratings, weights, totals)
        return totals


@dataclass(frozen=True)
class Pairing:
    """The two `sides` of a comparison, or one that meets itself, with each member's rank and the ratings it will meet.

    A side's ratings are in segments of 2 ** `shift` coordinates.
    """

    comparison: Comparison
    ranks: Sequence[Array]
    sides: Sequence[Side]
    reach: Sequence[Floats]
    shift: int
    weights: Floats

    def first_partners(self, side: int, with_self: bool = False) -> Codes:
        """For each member of a side, the first of the other side that comes after it. It visits those from there on."""
        return codes(np.searchsorted(self.ranks[-1 - side], self.ranks[side], side="left" if with_self else "right"))

    def walk(self, side: int, first: Codes, requests: Requests | None = None) -> None:
        """Visit one side's pairs, and offer them to both sides' lists, or else answer `requests`."""
        own, other, formula, weights = self.sides[side], self.sides[-1 - side], self.comparison.formula, self.weights
        direct, rules = (
            formula.direct and Program(1, formula.direct.terms, formula.direct.results),
            self.comparison.rules,
        )
        lanes = most_lanes(len(formula.terms))
        head = _worth_pulling(other, first, self.reach[side], lanes)
        if head < len(own.codes) and first[head] < len(other.codes):
            rows = other.ratings.rows
            raters = other.ratings._replace(rows=np.where(rows >= first[head], rows, np.int32(-1))).transpose(
                len(weights)
            )
            program, scratch = Program(1, formula.terms, formula.results), self._scratch(1, len(other.codes), 0)
            _run(traversal.push, program, direct, requests, own, other, raters, first, head, weights, rules, scratch)
        if head:
            program = Program(lanes, formula.terms, formula.results)
            scratch = self._scratch(lanes, len(other.codes), min(1 << self.shift, len(weights)))
            _run(
                traversal.pull, program, direct, requests, own, other, first, head, self.shift, weights, rules, scratch
            )

    def _scratch(self, lanes: int, partners: int, stretch: int) -> Scratch:
        formula, panel = self.comparison.formula, aligned(stretch * lanes)
        panel[:] = ABSENT
        return Scratch(
            aligned(partners * lanes * len(formula.terms)),
            panel,
            np.full((len(formula.totals) + 1) * lanes, np.inf),
            np.empty(3 * lanes),
            np.full(partners + 1, -1, np.int32),
            np.empty(3 + len(formula.direct.terms) if formula.direct else 0),
            np.zeros(partners * lanes),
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
    _compiled(
        loop, "".join(arg.digest if isinstance(arg, Program) else "r" * isinstance(arg, Requests) for arg in args)
    )(*args)
