"""Putting ratings in the order in which they were given."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from r4tings.engine.scans import column, quoted
from r4tings.files.text import trimmed
from r4tings.files.values import Check, enforce
from r4tings.stages.columns import type_of


def moment(ratings: DataFrame, name: str) -> Column:
    """A time column as numbers that keep its order. Text in `ratings` that is no number or ISO date is refused."""
    kind = type_of(ratings, name, "ratings", "Set timestampCol.")
    if isinstance(kind, T.NumericType):
        return column(name)
    as_date = f"cast(try_cast({quoted(name)} AS timestamp) AS decimal(30, 6))"
    if not isinstance(kind, T.StringType):
        return F.expr(as_date)
    time = F.expr(f"coalesce(try_cast({quoted(name)} AS decimal(30, 6)), {as_date})")
    message = (
        "Cannot tell which rating is the latest from the time {!r}. Write times as numbers or as 2024-01-31 18:00:00."
    )
    enforce(ratings, [Check(F.when(time.isNull(), trimmed(column(name))), message)])
    return time
