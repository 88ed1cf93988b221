"""Reading parquet, whatever wrote it."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from r4tings.engine.leases import attach
from r4tings.engine.scans import Files, column, local_paths
from r4tings.errors import R4tingsError
from r4tings.files.options import ReadOptions, assign
from r4tings.files.text import trimmed
from r4tings.files.values import Check, enforce, rating_from

_FOOTER_BYTES = 8_000_000
_UNSIGNED = {8: T.ShortType(), 16: T.IntegerType(), 32: T.LongType(), 64: T.DecimalType(20, 0)}


def read_parquet(
    spark: SparkSession, path: str, uris: Sequence[str], options: ReadOptions
) -> tuple[DataFrame, dict[str, str]]:
    """A column for each role, and what the files call it. Spark is shown no other column."""
    types = _stored_types(spark, path, uris)
    names = spark.read.schema(_schema({name: T.StringType() for name in types})).parquet(path).columns
    types |= {name: _partition_type(name, uris) for name in names if name not in types}
    chosen = {role: names[n] for role, n in assign(names, options).items()}
    for role, name in chosen.items():
        if types[name] is None:
            raise R4tingsError(
                f"Spark cannot read the type of the {role} column '{name}'. Save it as float32, an integer or a string."
            )
    frame = spark.read.schema(_schema({name: types[name] for name in chosen.values()})).parquet(path)
    values, checks = {}, []
    for role, name in chosen.items():
        values[role], more = _usable(role, column(name), types[name], options)
        checks += more
    if checks:
        enforce(frame, checks)
    ratings = frame.select(*(value.alias(role) for role, value in values.items()))
    untouched = {role: name for role, name in chosen.items() if ratings.schema[role].dataType == types[name]}
    return attach(ratings, Files(uris, untouched)), chosen


def _usable(role: str, value: Column, kind: T.DataType | None, options: ReadOptions) -> tuple[Column, list[Check]]:
    if role == "rating" and isinstance(kind, T.StringType) and not options.labels:
        return rating_from(trimmed(value), options)
    if role in ("user", "item") and isinstance(kind, T.FloatType | T.DoubleType):
        # pandas turns a column of integers into floats as soon as one is missing.
        exact = (value % 1 == 0) & (F.abs(value) < (2**24 if isinstance(kind, T.FloatType) else 2**53))
        inexact = F.when(~exact & ~F.isnan(value), value.cast("string"))
        return F.when(exact, value.cast("long")), [
            Check(inexact, f"The {role} id {{}} is a float that may have lost digits. Save ids as integers or strings.")
        ]
    return value, []


def _stored_types(spark: SparkSession, path: str, uris: Sequence[str]) -> dict[str, T.DataType | None]:
    """Each column's type, or None if Spark has none for it; one such column makes it refuse a file."""
    footer: str | pa.BufferReader
    if paths := local_paths(uris[:1]):
        footer = paths[0]
    else:
        try:
            return {
                field.name: field.dataType
                for field in spark.read.parquet(path).schema.fields
                if f"/{field.name}=" not in uris[0]
            }
        except PySparkException:
            content = spark.read.format("binaryFile").load(unquote(uris[0]))
            footer = pa.BufferReader(
                content.selectExpr(f"substring(content, -least(length(content), {_FOOTER_BYTES}))").collect()[0][0]
            )
    try:
        stored = pq.ParquetFile(footer)
    except pa.ArrowException:
        raise R4tingsError(
            f"{unquote(uris[0])} is not a whole parquet file. Check that it was written or copied to the end."
        ) from None
    legacy = {leaf.path for leaf in stored.schema if leaf.physical_type == "INT96"}
    return {
        field.name: T.TimestampType() if field.name in legacy else _spark_type(field.type)
        for field in stored.schema_arrow
    }


def _spark_type(kind: pa.DataType) -> T.DataType | None:
    if pa.types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return T.LongType() if kind.unit == "ns" else T.TimestampType()
    if pa.types.is_unsigned_integer(kind):
        return _UNSIGNED[kind.bit_width]
    if "string" in str(kind) and not pa.types.is_nested(kind):
        return T.StringType()
    plain = (
        pa.types.is_integer,
        pa.types.is_float32,
        pa.types.is_float64,
        pa.types.is_decimal,
        pa.types.is_boolean,
        pa.types.is_date32,
    )
    return from_arrow_type(kind) if any(test(kind) for test in plain) else None


def _partition_type(name: str, uris: Sequence[str]) -> T.DataType:
    """Integers only where that changes no folder's name: user=007 stays a string."""
    whole = re.compile(f"/{re.escape(name)}=(0|-?[1-9]\\d{{0,17}}|__HIVE_DEFAULT_PARTITION__)/")
    return T.LongType() if all(whole.search(unquote(uri)) for uri in uris) else T.StringType()


def _schema(types: dict[str, T.DataType | None]) -> T.StructType:
    return T.StructType([T.StructField(name, kind) for name, kind in types.items() if kind])
