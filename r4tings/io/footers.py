"""What parquet files say of their columns, as Spark types."""

import contextlib
import os
from typing import TypeAlias
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from r4tings.errors import R4tingsError
from r4tings.io.listing import Listing

Types: TypeAlias = dict[str, T.DataType | None]
"""Each column's type, or None if Spark has none for it. One such column makes Spark refuse a file."""

_FOOTER_BYTES = 8_000_000
_UNSIGNED = {8: T.ShortType(), 16: T.IntegerType(), 32: T.LongType(), 64: T.DecimalType(20, 0)}


def stored_types(files: Listing) -> dict[str, Types]:
    """The types in each file that has rows. Of files that this process cannot open, the first stands for all."""
    first = files.uris[0]
    if is_local(files):
        lenient = files.spark.conf.get("spark.sql.files.ignoreCorruptFiles") == "true"
        footers = {}
        for uri, path in zip(files.uris, map(_path, files.uris), strict=True):
            # Spark passes over a file of no bytes, and over a corrupt one if it is told to.
            with (
                contextlib.suppress(R4tingsError) if lenient or not os.path.getsize(path) else contextlib.nullcontext()
            ):
                footers[uri] = _footer(uri, path)
        if not footers:
            raise R4tingsError(f"There are no ratings: {unquote(first)} is empty or is not a whole parquet file.")
        filled = {uri: types for uri, (types, rows) in footers.items() if rows}
        return filled or {uri: types for uri, (types, _) in list(footers.items())[:1]}
    try:
        return {first: {field.name: field.dataType for field in files.reader().parquet(files.pattern).schema.fields}}
    except PySparkException:
        content = files.reader().format("binaryFile").load(unquote(first))
        tail = content.selectExpr(f"substring(content, -least(length(content), {_FOOTER_BYTES}))").collect()[0][0]
        return {first: _footer(first, pa.BufferReader(tail))[0]}


def is_local(files: Listing) -> bool:
    """Whether this process can open all these files."""
    return all(uri.startswith("file:") and os.path.isfile(_path(uri)) for uri in files.uris)


def _path(uri: str) -> str:
    return unquote(urlparse(uri).path)


def _footer(uri: str, source: str | pa.BufferReader) -> tuple[Types, int]:
    try:
        stored = pq.read_metadata(source)
    except (pa.ArrowException, OSError):
        raise R4tingsError(
            f"{unquote(uri)} is not a whole parquet file. Check that it was written or copied to the end, "
            "or leave it out with a glob such as *.parquet."
        ) from None
    legacy = {leaf.path for leaf in stored.schema if leaf.physical_type == "INT96"}
    types = {
        field.name: T.TimestampType() if field.name in legacy else _spark_type(field.type)
        for field in stored.schema.to_arrow_schema()
    }
    return types, stored.num_rows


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
