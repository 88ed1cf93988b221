"""Counting values in a way that can be merged across blocks, and does not depend on how they were split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Array, Floats, sums_by

_MOST_EXACT = 4096
_KEPT_BITS = np.uint64(2**64 - 2**42)
"""The sign, the exponent and ten bits of a double's fraction: buckets that are a thousandth wide."""


class Histogram(NamedTuple):
    """Distinct `values`, ascending, and their `counts`. If there were too many, they were `rounded` down in size."""

    values: Floats
    counts: Floats
    rounded: bool

    @staticmethod
    def of(values: Array) -> "Histogram":
        """The histogram of some numbers."""
        distinct, counts = np.unique(values, return_counts=True)
        return Histogram.merge([Histogram(distinct + 0.0, counts * 1.0, False)])

    @staticmethod
    def merge(parts: Sequence["Histogram"]) -> "Histogram":
        """The histogram of all that these count."""
        values, counts = (np.concatenate([part[n] for part in parts]) for n in (0, 1))
        rounded = any(part.rounded for part in parts) or len(np.unique(values)) > _MOST_EXACT
        distinct, at = np.unique(_rounded(values) if rounded else values, return_inverse=True)
        return Histogram(distinct, sums_by(at, counts), rounded)

    def percentiles(self, values: Floats) -> Floats:
        """For each value, the share of those counted that are lower, plus half the share that are equal."""
        values, below = _rounded(values) if self.rounded else values, np.append(0, np.cumsum(self.counts))
        at = np.searchsorted(self.values, values)
        equal = np.append(self.values, np.nan)[at] == values
        shares: Floats = (below[at] + equal * np.append(self.counts / 2, 0)[at]) / max(below[-1], 1)
        return shares


def _rounded(values: Floats) -> Floats:
    return ((values + 0.0).view(np.uint64) & _KEPT_BITS).view(np.float64)
