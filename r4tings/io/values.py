"""A DataFrame's columns as ids and ratings, whatever types they came in."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.functions import pandas_udf

from r4tings.engine.columns import column
from r4tings.engine.failures import failing
from r4tings.io.numbers import ratings_in
from r4tings.io.options import ReadOptions

_SAMPLE = 200
udf: Callable[..., Callable[..., Column]] = pandas_udf


def by_role(frame: DataFrame, chosen: Mapping[str, str], options: ReadOptions) -> DataFrame:
    """A column for each role, from the columns `chosen` for them, with ratings in text parsed and float ids whole."""
    return frame.select(*(_usable(frame, role, name, options).alias(role) for role, name in chosen.items()))


def numbers_in(frame: DataFrame, name: str, options: ReadOptions) -> Column:
    """A column of text as numbers. Text that is no number fails the query, with a message that quotes it."""
    sample = sample_of(frame, name)
    ratings_in(pa.array(sample, pa.string()), (), options)

    def parse(text: pd.Series) -> pd.Series:
        encoded = pa.array(text, pa.string()).dictionary_encode()
        return ratings_in(encoded.dictionary, sample, options).take(encoded.indices).to_pandas()

    return udf(parse, T.DoubleType())(column(name))


def sample_of(frame: DataFrame, name: str) -> list[Any]:
    """The first values of a column that are not null."""
    return [row[0] for row in frame.select(column(name)).dropna().head(_SAMPLE)]


def _usable(frame: DataFrame, role: str, name: str, options: ReadOptions) -> Column:
    if role == "rating" and (name, "string") in frame.dtypes and not options.labels:
        return numbers_in(frame, name, options)
    return whole_ids(frame, role, name) if role in ("user", "item") else column(name)


def whole_ids(frame: DataFrame, role: str, name: str) -> Column:
    """A column of ids, with floats as integers. pandas makes floats of a column as soon as one value is missing."""
    value, kind = column(name), frame.schema[name].dataType
    if not isinstance(kind, T.FloatType | T.DoubleType):
        return value
    exact = (value % 1 == 0) & (F.abs(value) < (2**24 if isinstance(kind, T.FloatType) else 2**53))
    remedy = " is a float that may have lost digits. Save ids as integers or strings."
    inexact = failing(f"The {role} id ", value.cast("string"), remedy)
    return F.when(exact, value.cast("long")).when(value.isNotNull() & ~F.isnan(value), inexact)
