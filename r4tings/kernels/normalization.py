"""Fitting a normalization to a rating matrix, and applying it to ratings."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from r4tings.choices import Group, NormalizationMethod
from r4tings.kernels.arrays import ROUNDING, Floats
from r4tings.kernels.biases import fit_biases
from r4tings.kernels.jit import kernel, span, unsigned
from r4tings.kernels.matrix import Matrix
from r4tings.kernels.sparse import Sparse

AnyMatrix = TypeVar("AnyMatrix", bound=Matrix)
_CENTERING = {
    NormalizationMethod.MEAN_CENTERING,
    NormalizationMethod.Z_SCORE,
    NormalizationMethod.BASELINE,
    NormalizationMethod.MIN_MAX,
}


class Scale(NamedTuple):
    """`(r - users[u, 0] - items[i, 0]) / (users[u, 1] * items[i, 1])`, stretched and shifted.

    A divisor of NaN leaves the value undefined. A `threshold` other than NaN replaces all that.
    """

    users: Floats
    items: Floats
    stretch: float = 1.0
    shift: float = 0.0
    threshold: float = np.nan

    def values(self, block: Sparse) -> Floats:
        """The normalized value of each entry; NaN where it is undefined."""
        normalized = np.empty(block.size)
        _rescale(block, self, normalized)
        return normalized

    def apply(self, block: Sparse) -> Sparse:
        """The block normalized, without its undefined entries."""
        values = self.values(block)
        return block._replace(values=values).filter(~np.isnan(values))


@dataclass(frozen=True)
class Normalization:
    """The settings of `RatingNormalizer`."""

    method: NormalizationMethod = NormalizationMethod.MEAN_CENTERING
    group: Group = Group.USER
    bias_damping: float = 0.0
    bias_passes: int = 1
    lower: float = 0.0
    upper: float = 1.0
    threshold: float = np.nan

    def fit(self, matrix: Matrix) -> Scale:
        """The centers and divisors of this method on these ratings."""
        sides = [np.tile([0.0, 1.0], (size, 1)) for size in matrix.shape]
        scale = Scale(sides[0], sides[1])
        center, divisor = sides[self.group.axis].T
        stats = matrix.stats[self.group.axis]
        if self.group is Group.OVERALL:
            stats = stats.overall
        match self.method:
            case NormalizationMethod.MEAN_CENTERING:
                center[:] = stats.mean
            case NormalizationMethod.Z_SCORE:
                center[:] = stats.mean
                divisor[:] = np.where(stats.flat, np.nan, stats.deviation)
            case NormalizationMethod.BASELINE:
                biases = fit_biases(matrix, self.bias_damping, self.bias_passes)
                scale.users[:, 0], scale.items[:, 0] = biases.users, biases.mean + biases.items
            case NormalizationMethod.MIN_MAX:
                center[:] = stats.low
                divisor[:] = np.where(stats.flat, np.nan, stats.high - stats.low)
                return scale._replace(stretch=self.upper - self.lower, shift=self.lower)
            case NormalizationMethod.DECIMAL_SCALING:
                largest = np.maximum(abs(stats.low), abs(stats.high))
                divisor[:] = 10 ** np.ceil(np.log10(np.where(largest > 0, largest, 1)))
            case NormalizationMethod.BINARY_THRESHOLD:
                return scale._replace(threshold=self.threshold)
        return scale

    def __call__(self, matrix: AnyMatrix) -> AnyMatrix:
        """The normalized matrix."""
        if self.method is NormalizationMethod.NONE:
            return matrix
        return self.applied(matrix, self.fit(matrix))

    def applied(self, matrix: AnyMatrix, scale: Scale) -> AnyMatrix:
        """The matrix under a scale that was fitted to it."""
        normalized = matrix.mapped(scale.apply)
        if self.method in _CENTERING:
            stats = matrix.stats[self.group.axis]
            pooled = self.group is Group.OVERALL or self.method is NormalizationMethod.BASELINE
            stats = stats.overall if pooled else stats
            normalized.blank = bool((stats.flat | (stats.count == 0)).all())
        return normalized


@kernel
def _rescale(block: Sparse, scale: Scale, normalized: Floats) -> None:
    for n, user in enumerate(block.rows):
        for at in span(block.indptr, n):
            item, rating = unsigned(block.columns[at]), block.values[at]
            if not np.isnan(scale.threshold):
                normalized[at] = rating >= scale.threshold
                continue
            centered = rating - scale.users[user, 0] - scale.items[item, 0]
            if abs(centered) <= ROUNDING * abs(rating):
                centered = 0.0
            divisor = scale.users[user, 1] * scale.items[item, 1]
            normalized[at] = centered / divisor * scale.stretch + scale.shift
