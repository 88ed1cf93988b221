"""Putting ratings in the order in which they were given."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from r4tings.engine.columns import column, quoted, type_of
from r4tings.engine.failures import failing
from r4tings.io.text import trimmed
from r4tings.io.values import Check, enforce

UNREADABLE = (
    "Cannot tell which rating is the latest from the time {!r}. Write times as numbers or as 2024-01-31 18:00:00."
)


def time_and_text(ratings: DataFrame, name: str) -> tuple[Column, Column]:
    """A time column as numbers that keep its order; and its text, only where that is no number or ISO date."""
    kind, nothing = type_of(ratings, name, "ratings", "Set timestampCol."), F.lit(None).cast("string")
    if isinstance(kind, T.NumericType):
        return column(name), nothing
    as_date = f"cast(try_cast({quoted(name)} AS timestamp) AS decimal(30, 6))"
    if not isinstance(kind, T.StringType):
        return F.expr(as_date), nothing
    time = F.expr(f"coalesce(try_cast({quoted(name)} AS decimal(30, 6)), {as_date})")
    return time, F.when(time.isNull(), trimmed(column(name)))


def moment(ratings: DataFrame, name: str) -> Column:
    """A time column as numbers that keep its order. Text that is no time is refused."""
    time, text = time_and_text(ratings, name)
    if (name, "string") in ratings.dtypes:
        enforce(ratings, [Check(text, UNREADABLE)])
    return time


def epoch_seconds(ratings: DataFrame, name: str) -> Column:
    """A time column as seconds since 1970. Numbers may be in milli-, micro- or nanoseconds: their size tells which."""
    time, text = time_and_text(ratings, name)
    number = time.cast("double")
    unit = F.when(number > 1e17, 1e9).when(number > 1e14, 1e6).when(number > 1e11, 1e3).otherwise(1.0)
    unreadable = failing("Cannot read the time '", text, "'. Write times as numbers or as 2024-01-31 18:00:00.")
    return F.when(text.isNull(), number / unit).otherwise(unreadable)
