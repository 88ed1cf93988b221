"""Fitting a normalization to a rating matrix, and applying it block by block."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from r4tings.choices import Group, NormalizationMethod
from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import ROUNDING, Floats
from r4tings.kernels.core.jit import kernel, span, unsigned
from r4tings.kernels.core.matrix import AnyMatrix
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.core.stats import Stats
from r4tings.kernels.normalize.biases import Biases, fit_biases

_CENTERING = {
    NormalizationMethod.MEAN_CENTERING,
    NormalizationMethod.Z_SCORE,
    NormalizationMethod.BASELINE,
    NormalizationMethod.MIN_MAX,
}


@dataclass(frozen=True)
class Normalization:
    """The settings of `RatingNormalizer`. Calling it on a matrix gives the normalized matrix."""

    method: NormalizationMethod = NormalizationMethod.MEAN_CENTERING
    group: Group = Group.USER
    bias_damping: float = 0.0
    bias_passes: int = 1
    lower: float = 0.0
    upper: float = 1.0
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.method is NormalizationMethod.BINARY_THRESHOLD and self.threshold is None:
            raise R4tingsError("binary_threshold needs a threshold: set it to the lowest rating that counts as a like.")
        if self.lower >= self.upper:
            raise R4tingsError(f"lower ({self.lower:g}) must be below upper ({self.upper:g}).")

    def __call__(self, matrix: AnyMatrix) -> AnyMatrix:
        """The normalized matrix, without the entries that the method leaves undefined."""
        if self.method is NormalizationMethod.NONE:
            return matrix
        if self.method is NormalizationMethod.BINARY_THRESHOLD:
            return matrix.mapped(lambda block: block._replace(values=(block.values >= self.threshold) * 1.0))  # type: ignore[operator]
        summary, width = matrix.summary, len(matrix.columns)
        flat = summary.columns.overall.flat[0]
        if self.method is NormalizationMethod.BASELINE:
            change = partial(self._without_biases, fit_biases(matrix, self.bias_damping, self.bias_passes))
        elif self.group is Group.OVERALL:
            change = partial(self._by_column, self._scale(summary.columns.overall).repeat(width, 0))
        elif self.group.axis == matrix.row_axis:
            change, flat = partial(self._by_row, width), not summary.varied_rows
        else:
            change = partial(self._by_column, self._scale(summary.columns))
            flat = (summary.columns.flat | (summary.columns.count == 0)).all()
        normalized = matrix.mapped(change)
        normalized.blank = bool(flat) and self.method in _CENTERING
        return normalized

    def _scale(self, stats: Stats) -> Floats:
        """For each id that `stats` describes, the center to subtract and the divisor; NaN if there is none."""
        scale = _shifting(stats.mean)
        if self.method is NormalizationMethod.Z_SCORE:
            scale[:, 1] = np.where(stats.flat, np.nan, stats.deviation)
        elif self.method is NormalizationMethod.MIN_MAX:
            scale[:, 0], scale[:, 1] = stats.low, np.where(stats.flat, np.nan, stats.high - stats.low)
        elif self.method is NormalizationMethod.DECIMAL_SCALING:
            largest = np.maximum(abs(stats.low), abs(stats.high))
            scale[:, 0], scale[:, 1] = 0, 10 ** np.ceil(np.log10(np.where(largest > 0, largest, 1)))
        return scale

    def _by_row(self, width: int, block: Sparse) -> Sparse:
        return self._rescaled(block, self._scale(Stats.of(block, 0, width)), _shifting(np.zeros(width)))

    def _by_column(self, columns: Floats, block: Sparse) -> Sparse:
        return self._rescaled(block, _shifting(np.zeros(len(block.rows))), columns)

    def _without_biases(self, biases: Biases, block: Sparse) -> Sparse:
        return self._rescaled(block, _shifting(biases.rows(block)), _shifting(biases.mean + biases.columns))

    def _rescaled(self, block: Sparse, rows: Floats, columns: Floats) -> Sparse:
        values, ranged = np.empty(block.size), self.method is NormalizationMethod.MIN_MAX
        _rescale(block, rows, columns, *((self.upper - self.lower, self.lower) if ranged else (1.0, 0.0)), values)
        return block._replace(values=values).filter(~np.isnan(values))


def _shifting(centers: Floats) -> Floats:
    """The scale that subtracts these centers and divides by 1."""
    return np.column_stack([centers, np.ones(len(centers))])


@kernel
def _rescale(block: Sparse, rows: Floats, columns: Floats, stretch: float, shift: float, normalized: Floats) -> None:
    """Subtract each entry's row's and column's center, divide by both divisors, then stretch and shift."""
    for row in range(len(block.rows)):
        for at in span(block.indptr, row):
            column, rating = unsigned(block.columns[at]), block.values[at]
            centered = rating - rows[row, 0] - columns[column, 0]
            if abs(centered) <= ROUNDING * abs(rating):
                centered = 0.0
            normalized[at] = centered / (rows[row, 1] * columns[column, 1]) * stretch + shift
