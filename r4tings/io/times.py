"""Putting rows in the order in which they happened, and telling how long ago that was."""

import re
import warnings
from collections.abc import Sequence

import pandas as pd
from pandas.tseries.api import guess_datetime_format
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from r4tings.engine.columns import column, quoted, type_of
from r4tings.engine.failures import failing, naming_causes
from r4tings.errors import R4tingsError
from r4tings.io.delimited import PADDING
from r4tings.io.values import sample_of, udf

UNREADABLE = "Cannot read the time {!r}. Give its format with --time-format, such as %d/%m/%Y, or correct it."
_NUMBER_OR_ISO = re.compile(r"[+-]?[\d.]+([eE][+-]?\d+)?|\d{4}-\d\d?(-\d\d?.*)?")
_SPARKS_PATTERNS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM?": "%m",
    "dd?": "%d",
    "HH?": "%H",
    "hh?": "%I",
    "mm": "%M",
    "ss": "%S",
    "a": "%p",
}


def time_and_text(rows: DataFrame, name: str, time_format: str | None = None) -> tuple[Column, Column]:
    """A time column as numbers that keep its order; and its text, only where that cannot be read.

    Text is numbers, ISO dates, or dates in one other format: `time_format`, or the only one that fits the column.
    """
    kind, nothing = type_of(rows, name, "ratings", "Set timestampCol."), F.lit(None).cast("string")
    if isinstance(kind, T.FractionalType) or (isinstance(kind, T.NumericType) and not time_format):
        return column(name), nothing
    as_date = f"cast(try_cast({quoted(name)} AS timestamp) AS decimal(30, 6))"
    if not isinstance(kind, T.StringType | T.NumericType):
        return F.expr(as_date), nothing
    text = F.nullif(F.btrim(column(name).cast("string"), F.lit(PADDING)), F.lit(""))
    if pattern := _strptime(time_format) if time_format else _format_of(rows, name, text):
        time = _parsed(text, pattern)
    else:
        time = F.expr(f"coalesce(try_cast({quoted(name)} AS decimal(30, 6)), {as_date})")
    return time, F.when(time.isNull(), text)


def moment(rows: DataFrame, name: str, time_format: str | None = None) -> Column:
    """A time column as numbers that keep its order. Text that is no time is refused."""
    time, text = time_and_text(rows, name, time_format)
    for (unreadable,) in rows.select(text).dropna().head(1) if (name, "string") in rows.dtypes else ():
        raise R4tingsError(UNREADABLE.format(unreadable))
    return time


def epoch_seconds(rows: DataFrame, name: str, time_format: str | None = None) -> Column:
    """A time column as seconds since 1970. Numbers may be in milli-, micro- or nanoseconds: their size tells which."""
    time, text = time_and_text(rows, name, time_format)
    number, (before, after) = time.cast("double"), UNREADABLE.split("{!r}")
    unit = F.when(number > 1e17, 1e9).when(number > 1e14, 1e6).when(number > 1e11, 1e3).otherwise(1.0)
    return F.when(text.isNull(), number / unit).otherwise(failing(f"{before}'", text, f"'{after}"))


def _strptime(pattern: str) -> str:
    """A format as pandas takes it. One without a percent sign is taken to be in Spark's notation."""
    if "%" in pattern:
        return pattern
    codes = list(_SPARKS_PATTERNS.values())
    tokens = "|".join(f"({token})" for token in _SPARKS_PATTERNS)
    return re.sub(
        f"{tokens}|'([^']*)'", lambda found: found[len(codes) + 1] or codes[(found.lastindex or 1) - 1], pattern
    )


def _seconds(text: pd.Series, pattern: str) -> pd.Series:
    times = pd.to_datetime(text, format=pattern, errors="coerce", utc=True)
    return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def _parsed(text: Column, pattern: str) -> Column:
    def parse(values: pd.Series) -> pd.Series:
        return _seconds(values, pattern)

    return udf(parse, T.DoubleType())(text)


@naming_causes()
def _format_of(rows: DataFrame, name: str, text: Column) -> str | None:
    """The one format that fits the column's dates; None if they are numbers or ISO dates, which Spark reads itself."""
    sample = [value.strip(PADDING) for value in sample_of(rows, name)]
    others = [value for value in sample if value and not (_NUMBER_OR_ISO.fullmatch(value) and value.count(".") < 2)]
    fits = {pattern: _seconds(pd.Series(others), pattern).count() for pattern in _guesses(others)}
    patterns = [pattern for pattern, count in fits.items() if count == max(fits.values()) > len(sample) / 2]
    if len(patterns) < 2:
        return next(iter(patterns), None)
    # The sample can be read in several ways, so the whole column has to tell.
    distinct = rows.select(text.alias("text")).distinct()
    readings = distinct.select(*(_parsed(F.col("text"), pattern).alias(f"c{n}") for n, pattern in enumerate(patterns)))
    *counts, differing = readings.agg(
        *map(F.count, readings.columns), F.count_if(F.col("c0") != F.col("c1"))
    ).collect()[0]
    best = [pattern for pattern, count in zip(patterns, counts, strict=True) if count == max(counts)]
    if len(best) > 1 and (differing or len(patterns) > 2):
        raise R4tingsError(
            f"The time {others[0]!r} could be {best[0]} or {best[1]}, and no other in its column tells which. "
            "Say which with --time-format."
        )
    return best[0]


def _guesses(values: Sequence[str]) -> list[str]:
    """The formats that pandas sees in some of these dates, with the day first and with the month first."""
    found = set()
    with warnings.catch_warnings(action="ignore"):
        for value in values[:: len(values) // 20 + 1]:
            # pandas guesses only years of four digits.
            long = re.sub(r"^(\d\d?[-/. ]\w+[-/. ])(\d\d)\b", r"\g<1>20\2", value)
            for pattern in filter(None, (guess_datetime_format(long, dayfirst=first) for first in (False, True))):
                found.add(pattern if long == value else pattern.replace("%Y", "%y"))
    return sorted(pattern for pattern in found if not re.match("%Y.%d", pattern))
