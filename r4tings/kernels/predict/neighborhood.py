"""Predicting cells from a block of a similarity table and a block of ratings."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from r4tings.choices import ColdStartStrategy, RankBy, WeightedAverage
from r4tings.kernels.core.arrays import Array, Codes, Floats, codes, sums_by
from r4tings.kernels.core.candidates import Candidates, shares_of
from r4tings.kernels.core.sparse import Sparse, from_cells
from r4tings.kernels.core.top_k import ALL, best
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
    cold, falls_back = np.isnan(estimate), settings.falls_back
    if falls_back:
        estimate = np.where(cold, profile.baseline(users, items), estimate)
    source = np.where(cold, np.int8(Source.FALLBACK if falls_back else Source.NONE), np.int8(Source.NEIGHBORS))
    prediction = np.clip(estimate, profile.low, profile.high) if settings.clip else estimate
    return Cells(users, items, prediction, counts, source, estimate)


class Neighborhood:
    """Predicts any cell whose member has its row in `neighbors` and whose other id has its row in `entries`.

    The columns of `entries` are the members. Its rows are numbered from 0, and those numbers are the codes of the
    other axis in every question and answer. `ratings` are the entries that have a rating, and `times` are theirs if
    evidence decays.
    """

    def __init__(
        self, neighbors: Neighbors, entries: Sparse, times: Floats | None, fitted: MemberProfile, settings: Settings
    ) -> None:
        self.neighbors, self.entries, self.settings = neighbors, entries, settings
        self.axis, self.rated, missing = 1 - fitted.row_axis, fitted.fitting.rated, fitted.fitting.valuing.missing
        self.ratings = entries if missing is None else entries.filter(entries.values != missing)
        self._fitted, self._times = fitted, times

    @cached_property
    def profile(self) -> Profile:
        """The traits of the members and of these rows."""
        fitted = self._fitted
        votes = fitted.preference.votes(self.entries.values, self._times, fitted.fitting.trend_half_life)
        return fitted.with_rows(self.ratings, self.entries.totals(votes) / fitted.votes)

    @property
    def by_evidence(self) -> bool:
        """Whether lists are ranked by summed evidence. Without ratings there is no prediction to rank by."""
        return self.settings.rank_by is RankBy.EVIDENCE or not self.rated

    def oriented(self, first: Any, second: Any) -> tuple[Any, Any]:
        """(users, items) as (members, others), and back: the one place where the groups differ."""
        return (second, first) if self.axis else (first, second)

    @cached_property
    def entries_by_member(self) -> Sparse:
        """`entries`, transposed."""
        return self.entries.transpose(len(self._fitted.members.ratings))

    @cached_property
    def worth(self) -> Sparse:
        """`entries` as evidence: each with its preference as its value."""
        return self.entries._replace(values=self._fitted.preference.of(self.entries.values, self._times))

    @cached_property
    def candidates(self) -> Candidates:
        """The other axis as candidates, for the members' lists."""
        shares = shares_of(self.neighbors.evidence, len(self._fitted.members.ratings))
        return Candidates.of(self.worth, shares, None if self.axis else self.trend, self.settings.falls_back)

    def seen(self, axis: int) -> Sparse:
        """The entries, with a row for every code of `axis`."""
        return self.entries_by_member if axis == self.axis else self.entries

    @cached_property
    def qualities(self) -> tuple[Floats, Floats]:
        """A user's and an item's share of q, the bias estimate scaled from the rating range onto [0, 1]."""
        profile = self.profile
        users, items = profile.traits
        spread = profile.high - profile.low
        if spread == 0 or self.neighbors.learned is not None or not self.rated:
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
        """One row for each cell, cold ones included. Without ratings, a cell's prediction is its score."""
        if not self.rated:
            return self._scored(users, items)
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

    def gain(self, users: Codes, items: Codes) -> Floats:
        """What the summed evidence of these cells is multiplied by."""
        quality = np.clip(self.qualities[0][users] + self.qualities[1][items], 0, 1)
        return quality * self.profile.item_weights()[items] if self.settings.idf else quality

    @cached_property
    def trend(self) -> Floats:
        """What is added to each item's score."""
        return self.settings.trend_weight * self.profile.traits[1].popularity

    def evidence(self, users: Codes, items: Codes) -> tuple[Codes, Floats]:
        """For each cell, how many neighbors are evidence for it, and their summed evidence."""
        table, raw = self.neighbors.evidence, Centering.none(len(self.neighbors.evidence.rows), len(self.entries.rows))
        members, others = self.oriented(users, items)
        return weigh_peers(table, table.values, self.worth, members, others, ALL, raw)[:2]

    def score(self, users: Codes, items: Codes, evidence: Floats) -> Floats:
        """The ranking score of cells with this summed evidence."""
        return self.gain(users, items) * evidence + self.trend[items]

    def _scored(self, users: Codes, items: Codes) -> Cells:
        counts, total = self.evidence(users, items)
        score = self.score(users, items, total)
        cold, falls_back = (total == 0) | (score <= 0), self.settings.falls_back
        source = np.where(cold, np.int8(Source.POPULAR if falls_back else Source.NONE), np.int8(Source.NEIGHBORS))
        score = np.maximum(score, 0) if falls_back else np.where(cold, np.nan, score)
        return Cells(users, items, score, counts, source, score)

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
