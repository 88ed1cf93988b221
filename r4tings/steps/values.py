"""The column of values that is packed: numbers that were written as text, and the weights of events."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from r4tings.engine.columns import check_frame, column, type_of
from r4tings.engine.failures import failing
from r4tings.io.options import ReadOptions
from r4tings.io.values import numbers_in
from r4tings.recipe.steps import RatingColumns


def with_numbers(ratings: DataFrame, columns: RatingColumns) -> DataFrame:
    """The ratings with numbers that were written as text parsed."""
    name = columns.ratingCol
    if columns.implicit or columns.labels or (name, "string") not in ratings.dtypes:
        return ratings
    value = numbers_in(ratings, name, ReadOptions())
    return ratings.select(*(value.alias(name) if other == name else column(other) for other in ratings.columns))


def with_event_weights(events: DataFrame, columns: RatingColumns) -> DataFrame:
    """The rows with each event's weight, times any strength, in place of the event. Rows that have that stay."""
    check_frame(events)
    name, value = columns.eventCol, columns.ratingCol
    if not name or (name not in events.columns and value in events.columns):
        return events
    type_of(events, name, "events", "Set eventCol.")
    event = column(name).cast("string")
    weight = F.when(event.isNull(), F.lit(None).cast("double"))
    for kind, strength in columns.eventWeights:
        weight = weight.when(event == kind, strength)
    weight = weight.otherwise(
        failing("The event '", event, "' has no weight. Add it to --event-weights (eventWeights); 0 leaves it out.")
    )
    if columns.strengthCol:
        type_of(events, value, "events", "Set strengthCol.")
        weight = weight * column(value).cast("double")
    return events.select(
        *(column(other) for other in events.columns if other not in (name, value)), weight.alias(value)
    )
