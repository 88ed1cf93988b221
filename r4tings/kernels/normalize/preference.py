"""Preference: how much an entry says that its user likes its item. Lists are learned and scored from it.

With percentiles it is v = floor + (1 − floor) × the value's mid-rank percentile among all values, which serves stars,
hours and counts alike, and lets no heavy user flatten the others. It is 1 if all values are equal, and 0 for a dislike.
"""

from dataclasses import dataclass, replace

import numpy as np

from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import Floats, Mask
from r4tings.kernels.core.histogram import Histogram
from r4tings.kernels.core.matrix import SECONDS, AnyMatrix, Block, Matrix
from r4tings.kernels.core.sparse import Sparse

_EARLIEST_DATE = 1e8
"""In seconds since 1970. Smaller numbers are more likely day numbers or dates written as 20240131."""


@dataclass(frozen=True)
class Valuing:
    """How values become preferences. Without `percentiles` a preference is the rating itself.

    Half-lives are in seconds. An entry whose value is `missing` was seen but not rated.
    """

    percentiles: bool = True
    floor: float = 0.25
    half_life: float | None = None
    missing: float | None = None


@dataclass(frozen=True)
class Preference:
    """A `Valuing` fitted to ratings: their `histogram`, the span of their times, and what rescales decayed values."""

    valuing: Valuing
    histogram: Histogram
    low: float
    high: float
    earliest: float = 0.0
    latest: float = 0.0
    scale: float = 1.0

    @staticmethod
    def fit(matrix: Matrix, valuing: Valuing) -> "Preference":
        """Free unless the matrix has times; then it takes a pass, and another for a half-life."""
        if valuing not in matrix.fitted:
            summary = rated(matrix, valuing.missing).summary
            overall = summary.columns.overall
            fitted = Preference(valuing, summary.values, float(overall.low[0]), float(overall.high[0]))
            if matrix.timed:
                earliest, latest = _time_span(matrix)
                fitted = replace(fitted, earliest=earliest, latest=latest)
            if valuing.half_life:
                fitted.check_dated()
                # Decayed values keep their sum of squares, so a ridge penalty keeps its meaning.
                plain, decayed = matrix.fold(fitted._squares, lambda parts: np.sum(parts, axis=0))
                fitted = replace(fitted, scale=float(np.sqrt(plain / decayed)) if decayed else 1.0)
            matrix.fitted[valuing] = fitted
        preference: Preference = matrix.fitted[valuing]
        return preference

    @property
    def dated(self) -> bool:
        """Whether the entries have times that a half-life can be counted in."""
        return self.latest >= _EARLIEST_DATE

    def check_dated(self) -> None:
        """Raise unless they have."""
        if not self.dated:
            raise R4tingsError(
                "A half-life needs dates, or times counted from 1970. Check timestampCol, and for a model, that it "
                "was fitted with a half-life, which makes it keep the times."
            )

    def of(self, values: Floats, times: Floats | None) -> Floats:
        """The preference of each entry, after any decay."""
        half_life = self.valuing.half_life
        return self._plain(values) * self._decay(times, half_life) * self.scale if half_life else self._plain(values)

    def entries(self, block: Block) -> Sparse:
        """A block's entries with their preferences as values."""
        return block.entries._replace(values=self.of(block.entries.values, times_of(block)))

    def votes(self, values: Floats, times: Floats | None, half_life: float | None) -> Floats:
        """What each entry adds to popularity: its preference if that is a percentile, else 1 unless it is a dislike."""
        votes = self._plain(values) if self.valuing.percentiles else 1.0 - self._disliked(values)
        return votes * self._decay(times, half_life) if (half_life := half_life or self.valuing.half_life) else votes

    @property
    def counts_votes(self) -> bool:
        """Whether every entry is one vote, unless it decays."""
        equal = self.low == self.high or not (self.valuing.percentiles or self.low < 0 < self.high)
        return equal and self.valuing.missing is None

    def _disliked(self, values: Floats) -> Mask:
        """A negative value is a dislike, unless the whole scale is negative."""
        disliked: Mask = values < (0 if self.high > 0 else -np.inf)
        return disliked if self.valuing.missing is None else disliked & (values != self.valuing.missing)

    def _plain(self, values: Floats) -> Floats:
        missing, floor = self.valuing.missing, self.valuing.floor
        if not self.valuing.percentiles:
            measured = values - self.low if self.low < 0 else values
            return measured if missing is None else np.where(values == missing, 0.0, measured)
        shares = self.histogram.percentiles(values) if self.low < self.high else np.ones(len(values))
        if missing is not None:
            shares[values == missing] = 0.5
        shares *= 1 - floor
        shares += floor
        shares[self._disliked(values)] = 0
        return shares

    def _decay(self, times: Floats | None, half_life: float) -> Floats | float:
        """Age is counted from the data's latest time. No times at all means now; one left out is the oldest."""
        if times is None:
            return 1.0
        ages = np.maximum(self.latest - np.nan_to_num(times, nan=self.earliest), 0)
        # Far older entries still count for a little, so that their items keep neighbors and their users keep lists.
        decay: Floats = np.exp2(-np.minimum(ages / half_life, 100))
        return decay

    def _squares(self, block: Block) -> Floats:
        plain, decayed = self._plain(block.entries.values), self.entries(block).values
        return np.array([plain @ plain, decayed @ decayed])


def rated(matrix: AnyMatrix, missing: float | None) -> AnyMatrix:
    """The matrix without the entries whose value means "not rated"."""
    if missing is None:
        return matrix
    if ("rated", missing) not in matrix.fitted:
        matrix.fitted["rated", missing] = matrix.mapped(lambda entries: entries.filter(entries.values != missing))
    without: AnyMatrix = matrix.fitted["rated", missing]
    return without


def times_of(block: Block) -> Floats | None:
    """When each entry was made, in seconds since 1970, if the block says."""
    if block.extra is None or SECONDS not in block.extra.column_names:
        return None
    return np.array(block.extra[SECONDS].to_numpy())


def _time_span(matrix: Matrix) -> tuple[float, float]:
    def span(block: Block) -> Floats:
        times = times_of(block)
        known = np.empty(0) if times is None else times[~np.isnan(times)]
        return np.array([-known.min(initial=np.inf), known.max(initial=-np.inf)])

    if "times" not in matrix.fitted:
        matrix.fitted["times"] = matrix.fold(span, lambda parts: np.max(parts, axis=0))
    before, latest = matrix.fitted["times"]
    return float(-before), float(latest)
