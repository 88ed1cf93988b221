"""Predicting cells from a block of a similarity table and a block of ratings."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from r4tings.choices import ColdStartStrategy, WeightedAverage
from r4tings.kernels.core.arrays import Array, Codes, Floats, codes, sums_by
from r4tings.kernels.core.sparse import Sparse, from_cells
from r4tings.kernels.core.top_k import best
from r4tings.kernels.core.top_products import Candidates
from r4tings.kernels.predict.neighbors import Neighbors
from r4tings.kernels.predict.peers import Centering, Listed, list_peers, weigh_peers
from r4tings.kernels.predict.profile import MemberProfile, Profile
from r4tings.kernels.predict.settings import Settings


class Source(IntEnum):
    """Where a row comes from. Its name in lower case is the `source` column."""

    NEIGHBORS = 0
    FALLBACK = 1
    POPULAR = 2
    NONE = 3


class Cells(NamedTuple):
    """Predicted cells. `score` is the unclipped prediction until a ranking replaces it."""

    users: Codes
    items: Codes
    prediction: Floats
    neighbors: Codes
    source: Array
    score: Floats

    def take(self, chosen: Array) -> "Cells":
        """The cells at these positions, or under this mask."""
        return Cells._make(column[chosen] for column in self)

    def reported(self, settings: Settings) -> "Cells":
        """Without the cold cells, if they are to be dropped."""
        return self.take(self.source != Source.NONE) if settings.cold_start_strategy is ColdStartStrategy.DROP else self

    @staticmethod
    def join(parts: Sequence["Cells"]) -> "Cells":
        """All the parts' cells."""
        return Cells(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))


def conclude(
    users: Codes, items: Codes, estimate: Floats, counts: Codes, profile: Profile, settings: Settings
) -> Cells:
    """Apply the cold-start rule, where an estimate is NaN, and clipping."""
    cold, falls_back = np.isnan(estimate), settings.cold_start_strategy is ColdStartStrategy.FALLBACK
    if falls_back:
        estimate = np.where(cold, profile.baseline(users, items), estimate)
    source = np.where(cold, np.int8(Source.FALLBACK if falls_back else Source.NONE), np.int8(Source.NEIGHBORS))
    prediction = np.clip(estimate, profile.low, profile.high) if settings.clip else estimate
    return Cells(users, items, prediction, counts, source, estimate)


class Neighborhood:
    """Predicts any cell whose member has its row in `neighbors` and whose other id has its row in `ratings`.

    The columns of `ratings` are the members. Its rows are numbered from 0, and those numbers are the codes of the
    other axis in every question and answer.
    """

    def __init__(self, neighbors: Neighbors, ratings: Sparse, profile: MemberProfile, settings: Settings) -> None:
        self.neighbors, self.ratings, self.settings = neighbors, ratings, settings
        self.profile, self.axis = profile.with_rows(ratings), 1 - profile.row_axis

    def oriented(self, first: Any, second: Any) -> tuple[Any, Any]:
        """(users, items) as (members, others), and back: the one place where the groups differ."""
        return (second, first) if self.axis else (first, second)

    @cached_property
    def ratings_by_member(self) -> Sparse:
        """`ratings`, transposed."""
        return self.ratings.transpose(len(self.profile.traits[self.axis].ratings))

    @cached_property
    def worth(self) -> Sparse:
        """`ratings` as evidence, measured from their origin."""
        origin = self.profile.origin
        return self.ratings._replace(values=self.ratings.values - origin) if origin else self.ratings

    @cached_property
    def candidates(self) -> Candidates:
        """The other axis as candidates, for the members' lists."""
        return Candidates.of(self.worth, len(self.profile.traits[self.axis].ratings))

    def seen(self, axis: int) -> Sparse:
        """The ratings, with a row for every code of `axis`."""
        return self.ratings_by_member if axis == self.axis else self.ratings

    @cached_property
    def qualities(self) -> tuple[Floats, Floats]:
        """A user's and an item's share of q, the bias estimate scaled from the rating range onto [0, 1]."""
        profile = self.profile
        users, items = profile.traits
        spread = profile.high - profile.low
        if spread == 0 or self.neighbors.learned is not None:
            return np.ones(len(users.bias)), np.zeros(len(items.bias))
        return (profile.mean - profile.low + users.bias) / spread, items.bias / spread

    @cached_property
    def centering(self) -> Centering:
        """How this weighted average turns a rating into a deviation."""
        member, other = self.oriented(*self.profile.traits)
        size, average = len(member.ratings), self.settings.weighted_average
        if average is WeightedAverage.BASELINE:
            return Centering(self.profile.mean + member.bias, other.bias, np.ones(size))
        scale = np.ones(size)
        if average is WeightedAverage.Z_SCORE:
            scale = np.divide(1, member.deviation, out=np.zeros(size), where=member.deviation > 0)
        centered = average in (WeightedAverage.MEAN_CENTERING, WeightedAverage.Z_SCORE)
        center = np.where(member.ratings > 0, member.mean, self.profile.mean) if centered else np.zeros(size)
        return Centering(center, np.zeros(len(other.ratings)), scale)

    def center_and_gain(self, members: Codes, others: Codes, mass: Floats) -> tuple[Floats, Floats]:
        """A prediction is center + gain x Σ w x deviation, where `mass` is Σ |w|."""
        settings = self.settings
        divisor = mass + (0 if settings.weighted_average is WeightedAverage.SIMPLE else settings.damping)
        gain = np.divide(1, divisor, out=np.zeros(len(mass)), where=divisor > 0)
        if settings.weighted_average is WeightedAverage.Z_SCORE:
            gain *= self.profile.traits[self.axis].deviation[members]
        return self.centering.member[members] + self.centering.other[others], gain

    def predict(self, users: Codes, items: Codes) -> Cells:
        """One row for each cell, cold ones included."""
        members, others = self.oriented(users, items)
        settings, neighbors = self.settings, self.neighbors
        counts, total, mass = weigh_peers(
            neighbors.peers, neighbors.weights, self.ratings, members, others, settings.k, self.centering
        )
        if settings.weighted_average is WeightedAverage.VOTE:
            estimate = self._vote(members, others)
        else:
            center, gain = self.center_and_gain(members, others, mass)
            estimate = center + gain * total
        estimate[(counts < settings.min_neighbors) | (mass == 0)] = np.nan
        return conclude(users, items, estimate, counts, self.profile, settings)

    def peers(self, members: Codes, others: Codes) -> Listed:
        """The peers of each cell."""
        return list_peers(self.neighbors.peers, self.ratings, members, others, self.settings.k)

    def _vote(self, members: Codes, others: Codes) -> Floats:
        """The rating with the most weight. Of tied ratings, the one that the closest peer gave."""
        peers, winners = self.peers(members, others), np.full(len(members), np.nan)
        values, choice = np.unique(peers.ratings, return_inverse=True)
        _, first, ballot = np.unique(
            peers.cells * np.int64(len(values)) + choice, return_index=True, return_inverse=True
        )
        tally = sums_by(ballot, self.neighbors.weights[peers.positions])
        won = best(from_cells(peers.cells[first], codes(first), tally, len(members)), keep=1)
        winners[won.lengths > 0] = peers.ratings[won.columns]
        return winners
