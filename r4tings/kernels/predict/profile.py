"""What a predictor knows about the ratings: each id's statistics and bias, and the rating range."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Codes, Floats
from r4tings.kernels.core.matrix import Matrix, by_axis
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.core.stats import Stats
from r4tings.kernels.normalize.biases import Biases, fit_biases


class Traits(NamedTuple):
    """For each code of one axis: number of ratings, bias, mean and standard deviation."""

    ratings: Floats
    bias: Floats
    mean: Floats
    deviation: Floats

    @staticmethod
    def of(stats: Stats, bias: Floats) -> "Traits":
        """The traits of ids with these statistics and biases."""
        return Traits(stats.count.copy(), bias, stats.mean, stats.deviation)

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

    @property
    def origin(self) -> float:
        """What evidence measures a rating from: zero, or the lowest rating if that is negative."""
        return min(self.low, 0.0)

    def baseline(self, users: Codes, items: Codes) -> Floats:
        """The bias estimate of these cells."""
        return self.mean + self.traits[0].bias[users] + self.traits[1].bias[items]

    def item_weights(self) -> Floats:
        """Each item's inverse user frequency."""
        return np.log(self.population / np.maximum(self.traits[1].ratings, 1))


@dataclass(frozen=True)
class MemberProfile:
    """The part of a profile that is known everywhere. The other axis's part is worked out in each block."""

    members: Traits
    biases: Biases
    row_axis: int
    low: float
    high: float
    population: int

    @staticmethod
    def fit(ratings: Matrix, bias_damping: float, bias_passes: int) -> "MemberProfile":
        """The profile of ratings whose columns are the members."""
        summary, biases = ratings.summary, fit_biases(ratings, bias_damping, bias_passes)
        users, _ = by_axis(ratings.row_axis, summary.rows, len(ratings.columns))
        low, high = float(summary.columns.overall.low[0]), float(summary.columns.overall.high[0])
        return MemberProfile(Traits.of(summary.columns, biases.columns), biases, ratings.row_axis, low, high, users)

    def padded(self, members: int) -> "MemberProfile":
        """The same with more members, who have no ratings."""
        traits = self.members.moved(np.arange(len(self.members.bias), dtype=np.int32), members)
        return replace(self, members=traits, biases=self.biases.padded(members))

    def with_rows(self, block: Sparse) -> Profile:
        """The whole profile for a block of ratings, which need not be the ratings that were fitted."""
        rows = Traits.of(Stats.of(block, 0, 0), self.biases.rows(block))
        traits = by_axis(self.row_axis, rows, self.members)
        return Profile(traits, self.biases.mean, self.low, self.high, self.population)
