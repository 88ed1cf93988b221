"""The stage that makes real ratings fit to use, and counts what that took."""

from pyspark.ml import Transformer
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from r4tings.choices import Repeats
from r4tings.engine.columns import check_frame
from r4tings.recipe.steps import Cleaning, RatingColumns, from_params
from r4tings.stages.params import Getter, Option, Setter, checks
from r4tings.stages.params.mixins import HasBlocks, HasRatingColumns, HasSeed
from r4tings.stages.support import handoff
from r4tings.steps.cleaning import clean
from r4tings.steps.values import with_event_weights, with_numbers


class RatingCleaner(HasRatingColumns, HasSeed, HasBlocks, Transformer):
    """Drops rows with a null id or an empty, NaN or infinite rating, and merges repeated pairs.

    Of a repeated pair the latest rating is kept; without timestamps, or at the same time, their
    mean (for words, the best). Strengths add up, and a total of 0 is no event.
    On request it then caps each user's ratings and drops rare users and
    items. Other columns are kept. Text that is not a rating is an error.

    >>> cleaned, counts = RatingCleaner().clean(ratings.union(ratings.limit(2)))
    >>> cleaned.count(), counts["repeated"]
    (30, 2)
    """

    repeats: Option[str | None] = Option(
        None, checks.one_of(Repeats), "How a pair's rows merge. By default latest for ratings and sum for strengths."
    )
    setRepeats, getRepeats = Setter(repeats), Getter(repeats)

    maxPerUser: Option[int | None] = Option(
        None, checks.whole(1), "Keep a seeded random sample of this many of each user's ratings."
    )
    setMaxPerUser, getMaxPerUser = Setter(maxPerUser), Getter(maxPerUser)

    minPerUser: Option[int] = Option(1, checks.whole(1), "Drop users with fewer ratings, until none is left.")
    setMinPerUser, getMinPerUser = Setter(minPerUser), Getter(minPerUser)

    minPerItem: Option[int] = Option(1, checks.whole(1), "Drop items with fewer ratings, until none is left.")
    setMinPerItem, getMinPerItem = Setter(minPerItem), Getter(minPerItem)

    def step(self, columns: RatingColumns) -> Cleaning:
        """These Params as a step of a recipe."""
        return from_params(Cleaning, self.allValues())

    def clean(self, ratings: DataFrame) -> tuple[DataFrame, dict[str, int]]:
        """What `transform` gives, and the number of rows read, kept, and lost for each reason."""
        check_frame(ratings)
        columns = self.ratingColumns({})
        ratings = with_event_weights(with_numbers(ratings, columns), columns)
        carried = handoff.carried_columns(ratings, columns, ratings.columns)
        matrix, counts = clean(ratings, columns, self.step(columns), carried)
        fields = list(ratings.schema.fields)
        if not (columns.implicit or columns.labels):
            at = ratings.columns.index(columns.ratingCol)
            if counts["repeated"]:
                fields[at] = T.StructField(columns.ratingCol, T.DoubleType())
        return handoff.ratings_out(handoff.described(ratings, columns, matrix), fields, columns), counts

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self.clean(dataset)[0]
