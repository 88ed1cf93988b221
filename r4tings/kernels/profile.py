"""What a predictor needs to know about each user and each item."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from r4tings.kernels.arrays import Codes, Floats
from r4tings.kernels.biases import fit_biases
from r4tings.kernels.matrix import Matrix


class Traits(NamedTuple):
    """For each code of one axis: number of ratings, bias, mean and standard deviation."""

    ratings: Floats
    bias: Floats
    mean: Floats
    deviation: Floats

    def moved(self, to: Codes, size: int) -> "Traits":
        """The same traits under new codes, among `size` ids. The other ids have no ratings."""
        moved = np.zeros((len(self), size))
        moved[:, to] = self
        return Traits(*moved)


@dataclass(frozen=True)
class Profile:
    """Both axes' traits; the mean, lowest and highest rating; and the number of users."""

    traits: Sequence[Traits]
    mean: float
    low: float
    high: float
    population: int
    bias_damping: float

    @staticmethod
    def fit(matrix: Matrix, bias_damping: float, bias_passes: int) -> "Profile":
        """The profile of these ratings."""
        mean, *biases = fit_biases(matrix, bias_damping, bias_passes)
        traits = [
            Traits(stats.count.copy(), bias, stats.mean, stats.deviation)
            for stats, bias in zip(matrix.stats, biases, strict=True)
        ]
        overall = matrix.stats[1].overall
        return Profile(traits, mean, float(overall.low[0]), float(overall.high[0]), matrix.shape[0], bias_damping)

    def with_users(self, counts: Floats, biases: Floats) -> "Profile":
        """The same items with other users, which is all that item-based prediction reads of them."""
        unused = np.zeros(len(counts))
        return replace(self, traits=[Traits(counts, biases, unused, unused), self.traits[1]])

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
