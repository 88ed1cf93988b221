"""Packed ratings, and the columns that steps have derived from them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, NamedTuple, Self

import numpy as np

from r4tings.choices import NormalizationMethod
from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import Codes
from r4tings.kernels.core.ids import Ids
from r4tings.kernels.core.matrix import AnyMatrix, Block
from r4tings.kernels.core.packing import numbers
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.normalize.normalization import Normalization
from r4tings.kernels.normalize.preference import Preference, Valuing, rated
from r4tings.kernels.predict.profile import Fitting, MemberProfile
from r4tings.kernels.similarity.kmeans import cluster
from r4tings.kernels.similarity.numbered import Numbered
from r4tings.recipe.steps import Clustering, Normalizing, Predicting, RatingColumns, seconds

log = logging.getLogger("r4tings")


class Derived(NamedTuple):
    """A normalized column, made from the column `source`.

    Its values are the ratings, or else those of the column `carried` that came with the input, after `normalizations`.
    """

    source: str
    carried: str | None
    normalizations: tuple[Normalization, ...] = ()


class Clusters(NamedTuple):
    """For each of the `members`, which are ids of `axis`: the clusters that it searches, its own first. -1 is none."""

    axis: int
    members: Ids
    probes: Codes


@dataclass(frozen=True)
class PackedRatings(Generic[AnyMatrix]):
    """A snapshot of the ratings in `matrix`, whose rows are users, with normalized columns and clusters by name.

    A normalized column is a description, not a copy: it is worked out whenever a block is read.
    """

    columns: RatingColumns
    matrix: AnyMatrix
    derived: Mapping[str, Derived] = field(default_factory=dict)
    clusters: Mapping[str, Clusters] = field(default_factory=dict)
    timed: bool = False

    @property
    def events(self) -> AnyMatrix:
        """Every entry as it was given, with its time if the ratings are `timed`."""
        return self.matrix.with_times if self.timed else self.matrix

    def valuing(self, floor: float = 0.25, half_life: str | None = None, percentiles: bool = True) -> Valuing:
        """How these values become preferences. For strengths that is always by their percentiles."""
        return Valuing(percentiles or self.columns.strengths, floor, seconds(half_life), self.columns.missing)

    def profile(self, axis: int, step: Predicting, on_preferences: bool) -> MemberProfile:
        """What a predictor needs to know, for a table of this axis that may have been learned `on_preferences`."""
        percentiles = on_preferences if step.percentiles is None else step.percentiles
        valuing = self.valuing(step.value_floor, step.half_life, percentiles)
        fitting = Fitting(
            step.bias_damping, step.bias_passes, valuing, seconds(step.trend_half_life), self.columns.rated
        )
        return MemberProfile.fit(self.events.comparing(axis), fitting)

    def normalized(self, step: Normalizing) -> Self:
        """These ratings with the step's column added, in place of any other of its name."""
        base = self.derived.get(step.rating_col, Derived(step.rating_col, None))
        others = {name: derived for name, derived in self.derived.items() if name != step.output_col}
        added = Derived(step.rating_col, base.carried, (*base.normalizations, step.normalization))
        return replace(self, derived={**others, step.output_col: added})

    def clustered(self, step: Clustering) -> Self:
        """These ratings with the clusters that k-means finds among the step's group."""
        axis = step.group.axis
        rows = Numbered.of(self.values(self.compared(step.rating_col), 1 - axis))
        members = len(rows.members)
        count = step.num_clusters or min(max(round(members**0.5 / 8), 1), 1000)
        if count > members:
            raise R4tingsError(f"numClusters is {count}, but there are only {members:,} {step.group}s. Lower it.")
        probes = cluster(rows, count, min(step.num_probes, count), step.max_iter, step.seed)
        sizes = np.bincount(probes[:, 0])
        log.info(f"{np.count_nonzero(sizes)} clusters; the largest has {sizes.max():,} of {members:,} {step.group}s")
        return replace(self, clusters={**self.clusters, step.output_col: Clusters(axis, rows.members, probes)})

    def compared(self, rating_col: str) -> str:
        """The column that a step with this `ratingCol` compares: the first made from it, and so on, or else itself.

        If every rating is the same, as with clicks, centering leaves nothing. Then the ratings are compared instead.
        """
        for name, derived in self.derived.items():
            if derived.source == rating_col:
                rating_col = name
        if (
            rating_col in self.derived
            and not self.columns.strengths
            and self.values(self.columns.ratingCol, 1).summary.columns.overall.flat[0]
        ):
            overall = self.values(rating_col, 1).summary.columns.overall
            if not overall.count[0] or overall.low[0] == overall.high[0] == 0:
                log.info("Every rating is the same, so they are compared as they are, without the normalizer.")
                return self.columns.ratingCol
        return rating_col

    def values(self, name: str, axis: int) -> AnyMatrix:
        """The ratings, or the normalized column of this name, with the ids of `axis` as the columns."""
        _, carried, normalizations = self.derived.get(name, Derived(name, None))
        if carried:
            values = self.matrix.changed(partial(_carried, carried), reads_extra=True).comparing(axis)
        elif self.columns.strengths and all(
            one.method is not NormalizationMethod.BINARY_THRESHOLD for one in normalizations
        ):
            # Use has no neutral point to center on, and a heavy tail. Its normal form is its preference.
            preference = Preference.fit(self.matrix, self.valuing())
            return self.events.comparing(axis).mapped(partial(_preferred, preference))
        else:
            values = rated(self.events.comparing(axis), self.columns.missing)
        for normalization in normalizations:
            values = normalization(values)
        return values

    def unpersist(self) -> None:
        """Free the blocks."""
        self.matrix.unpersist()


def _preferred(preference: Preference, entries: Sparse) -> Sparse:
    values = preference.of(entries.values, None)
    return entries._replace(values=values).filter(values > 0)


def _carried(name: str, block: Block) -> Block:
    """The block with an extra column as its values. A null is a missing value."""
    values = np.empty(0) if block.extra is None else np.array(numbers(block.extra[name], ()).to_numpy())
    return Block(block.number, block.ids, block.entries._replace(values=values).filter(~np.isnan(values)))
