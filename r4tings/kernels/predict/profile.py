"""What a predictor knows about the ratings: each id's statistics, bias and popularity, and the rating range."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Codes, Floats, sums_by
from r4tings.kernels.core.matrix import Block, Matrix, by_axis
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.core.stats import Stats
from r4tings.kernels.normalize.biases import Biases, fit_biases
from r4tings.kernels.normalize.preference import Preference, Valuing, rated, times_of


class Traits(NamedTuple):
    """For each code of one axis: number of ratings, bias, mean, standard deviation, and its share of all votes."""

    ratings: Floats
    bias: Floats
    mean: Floats
    deviation: Floats
    popularity: Floats

    @staticmethod
    def of(stats: Stats, bias: Floats, popularity: Floats) -> "Traits":
        """The traits of ids with these statistics."""
        return Traits(stats.count.copy(), bias, stats.mean, stats.deviation, popularity)

    def moved(self, to: Codes, size: int) -> "Traits":
        """The same traits under new codes, among `size` ids. The other ids have no ratings."""
        moved = np.zeros((len(self), size))
        moved[:, to] = self
        return Traits(*moved)


@dataclass(frozen=True)
class Profile:
    """The users' and the items' traits; the mean, lowest and highest rating; and the number of users."""

    traits: Sequence[Traits]
    mean: float
    low: float
    high: float
    population: int

    def baseline(self, users: Codes, items: Codes) -> Floats:
        """The bias estimate of these cells."""
        return self.mean + self.traits[0].bias[users] + self.traits[1].bias[items]

    def item_weights(self) -> Floats:
        """Each item's inverse user frequency."""
        return np.log(self.population / np.maximum(self.traits[1].ratings, 1))


class Fitting(NamedTuple):
    """What a profile is fitted with. Strengths and clicks are not `rated`: they get scores, but no predictions."""

    bias_damping: float
    bias_passes: int
    valuing: Valuing
    trend_half_life: float | None
    rated: bool


@dataclass(frozen=True)
class MemberProfile:
    """The part of a profile that is known everywhere. The other axis's part is worked out in each block."""

    fitting: Fitting
    members: Traits
    biases: Biases
    preference: Preference
    votes: float
    row_axis: int
    rows: int
    population: int

    @staticmethod
    def fit(matrix: Matrix, fitting: Fitting) -> "MemberProfile":
        """The profile of ratings whose columns are the members."""
        if fitting not in matrix.fitted:
            ratings, preference = rated(matrix, fitting.valuing.missing), Preference.fit(matrix, fitting.valuing)
            biases = fit_biases(ratings, fitting.bias_damping, fitting.bias_passes if fitting.rated else 1)
            stats, half_life = ratings.summary.columns, fitting.trend_half_life
            if half_life:
                preference.check_dated()
            if preference.counts_votes and not (half_life or fitting.valuing.half_life):
                votes = stats.count
            else:
                visit = partial(_column_votes, preference, half_life, len(matrix.columns))
                votes = matrix.fold(visit, lambda parts: np.sum(parts, axis=0))
            total = float(votes.sum()) or 1.0
            members = Traits.of(stats, biases.columns, votes / total)
            axis, rows = matrix.row_axis, matrix.bounds.rows
            users, _ = by_axis(axis, rows, len(matrix.columns))
            matrix.fitted[fitting] = MemberProfile(fitting, members, biases, preference, total, axis, rows, users)
        profile: MemberProfile = matrix.fitted[fitting]
        return profile

    def padded(self, members: int) -> "MemberProfile":
        """The same with more members, who have no ratings."""
        traits = self.members.moved(np.arange(len(self.members.bias), dtype=np.int32), members)
        return replace(self, members=traits, biases=self.biases.padded(members))

    def with_traits(self, traits: Sequence[Traits]) -> Profile:
        """The whole profile, given the users' and the items' traits."""
        return Profile(traits, self.biases.mean, self.preference.low, self.preference.high, self.population)

    def with_rows(self, ratings: Sparse, popularity: Floats) -> Profile:
        """The whole profile for a block of ratings, which need not be the ratings that were fitted."""
        rows = Traits.of(Stats.of(ratings, 0, 0), self.biases.rows(ratings), popularity)
        return self.with_traits(by_axis(self.row_axis, rows, self.members))


def _column_votes(preference: Preference, half_life: float | None, width: int, block: Block) -> Floats:
    return sums_by(block.entries.columns, preference.votes(block.entries.values, times_of(block), half_life), width)
