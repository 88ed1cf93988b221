"""Counting values in a way that can be merged across blocks, and does not depend on how they were split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Array, Floats, sums_by
from r4tings.kernels.core.jit import kernel, unsigned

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
        steps = np.column_stack([below, below + np.append(self.counts / 2, 0)]) / max(below[-1], 1)
        shares = np.empty(len(values))
        _look_up(np.append(self.values, np.inf), steps, np.require(values, np.float64, ["C", "W"]), shares)
        return shares


@kernel
def _look_up(known: Floats, steps: Floats, values: Floats, shares: Floats) -> None:
    """Find the first of `known` that is not below each value, by a binary search that never branches on the data."""
    for n, value in enumerate(values):
        low, length = 0, len(known)
        while length > 1:
            half = length >> 1
            low += half * (known[unsigned(low + half - 1)] < value)
            length -= half
        shares[n] = steps[unsigned(low), unsigned(known[unsigned(low)] == value)]


def _rounded(values: Floats) -> Floats:
    return ((values + 0.0).view(np.uint64) & _KEPT_BITS).view(np.float64)
