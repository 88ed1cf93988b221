"""The stage that rescales ratings before they are compared."""

from dataclasses import asdict, replace

import numpy as np
from pyspark.ml import Transformer
from pyspark.sql import DataFrame

from r4tings.choices import Group, NormalizationMethod
from r4tings.engine.leases import attach
from r4tings.engine.lookups import rescaled
from r4tings.errors import R4tingsError
from r4tings.kernels.normalization import Normalization
from r4tings.stages import checks
from r4tings.stages.base import HasBiases, HasBlocks, HasGroup
from r4tings.stages.columns import noted, with_columns
from r4tings.stages.inputs import prepare
from r4tings.stages.params import Getter, Option, Setter


class RatingNormalizer(HasGroup, HasBiases, HasBlocks, Transformer):
    """Adds `normalized_rating`, which a measurer then compares in place of the rating.

    | `method` | Value | Null when |
    |---|---|---|
    | `none` | r | |
    | `mean_centering` | r − mean | |
    | `z_score` | (r − mean) / sample deviation | the ratings are all equal |
    | `baseline` | r − (μ + b_u + b_i) | |
    | `min_max` | r scaled onto [`lower`, `upper`] | the ratings are all equal |
    | `decimal_scaling` | r / 10^⌈log10 max abs r⌉ | |
    | `binary_threshold` | 1 if r ≥ `threshold`, else 0 | |

    Every row and column is kept. A null rating is a missing one, and stays null.

    >>> centered = RatingNormalizer().transform(ratings)
    >>> centered.where("user = 'u5' and item = 'i3'").first()["normalized_rating"]
    0.625
    """

    group: Option[str] = Option("user", checks.one_of(Group), "Whose statistics are used: user, item or overall.")

    method: Option[str] = Option("mean_centering", checks.one_of(NormalizationMethod), "How ratings are rescaled.")
    setMethod, getMethod = Setter(method), Getter(method)

    lower: Option[float] = Option(0.0, checks.number(), "What min_max maps the lowest rating to.")
    setLower, getLower = Setter(lower), Getter(lower)

    upper: Option[float] = Option(1.0, checks.number(), "What min_max maps the highest rating to.")
    setUpper, getUpper = Setter(upper), Getter(upper)

    threshold: Option[float | None] = Option(
        None, checks.number(), "The lowest rating that binary_threshold counts as 1."
    )
    setThreshold, getThreshold = Setter(threshold), Getter(threshold)

    outputCol: Option[str] = Option("normalized_rating", checks.text, "The column to add.")
    setOutputCol, getOutputCol = Setter(outputCol), Getter(outputCol)

    def normalization(self) -> Normalization:
        """These Params as the kernels read them."""
        method, threshold = NormalizationMethod(self.getMethod()), self.getThreshold()
        if method is NormalizationMethod.BINARY_THRESHOLD and threshold is None:
            raise R4tingsError("binary_threshold needs a threshold: set it to the lowest rating that counts as a like.")
        if self.getLower() >= self.getUpper():
            raise R4tingsError(f"lower ({self.getLower():g}) must be below upper ({self.getUpper():g}).")
        return Normalization(
            method,
            Group(self.getGroup()),
            self.getBiasDamping(),
            self.getBiasPasses(),
            self.getLower(),
            self.getUpper(),
            np.nan if threshold is None else threshold,
        )

    def _transform(self, dataset: DataFrame) -> DataFrame:
        normalization, columns, name = self.normalization(), self.ratingColumnsOf(dataset), self.getOutputCol()
        if name in columns.names:
            raise R4tingsError(f"outputCol cannot be '{name}', which the stage reads. Choose another name.")
        prepared = prepare(dataset, columns, self.getNumBlocks())
        scale = normalization.fit(prepared.matrix)
        value = rescaled(columns.names, columns.labels, prepared.matrix.ids, scale)
        added = noted(value, name, "normalized", source=columns.ratingCol, columns=asdict(columns))
        derived = {**prepared.derived, name: normalization.applied(prepared.matrix, scale)}
        return attach(with_columns(dataset, {name: added}, "normalized"), replace(prepared, derived=derived))
