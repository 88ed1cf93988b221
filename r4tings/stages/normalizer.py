"""The stage that rescales ratings before they are compared."""

from dataclasses import asdict

from pyspark.ml import Transformer
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from r4tings.choices import Group, NormalizationMethod
from r4tings.errors import R4tingsError
from r4tings.recipe.steps import Normalizing, RatingColumns
from r4tings.stages.params import Getter, Option, Setter, checks
from r4tings.stages.params.mixins import HasBiases, HasBlocks, HasGroup
from r4tings.stages.support import handoff
from r4tings.stages.support.notes import NORMALIZED, noted, with_fields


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

    Every row and column is kept. A null rating is a missing one, and stays null. Strengths have no neutral
    point, so their repeats are added up and every method but `binary_threshold` gives their preference.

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

    outputCol: Option[str] = Option(NORMALIZED, checks.text, "The column to add.")
    setOutputCol, getOutputCol = Setter(outputCol), Getter(outputCol)

    def step(self, columns: RatingColumns) -> Normalizing:
        """These Params as a step of a recipe, for ratings in these columns."""
        if (name := self.getOutputCol()) in columns.names:
            raise R4tingsError(f"outputCol cannot be '{name}', which the stage reads. Choose another name.")
        return Normalizing.of(self.allValues() | vars(columns))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        dataset, columns = self.ratingsOf(dataset)
        step, added = self.step(columns), T.StructField(self.getOutputCol(), T.DoubleType())
        added = noted(added, "normalized", source=columns.ratingCol, columns=asdict(columns))
        fields = with_fields(dataset, [added], "normalized")
        ratings = handoff.ratings_in(dataset, columns, self.getNumBlocks(), every_column=True)
        return handoff.ratings_out(ratings.normalized(step), fields, columns)
