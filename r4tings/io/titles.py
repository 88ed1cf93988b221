"""Reading the titles of items."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from r4tings.errors import R4tingsWarning
from r4tings.io.local import is_local
from r4tings.io.reader import read_id_table, read_local_id_table
from r4tings.io.source import Source

Titles = Callable[[Iterable[Any]], dict[str, str]]
"""Gives the titles of some items, by id as text."""

_COLUMNS = {"item": "id"}, ("title", "name", "")
_TEXT = (".csv", ".tsv", ".txt", ".dat")


def read_titles(spark: Callable[[], SparkSession], source: str | None, encoding: str = "utf-8") -> Titles:
    """From a source of item ids and titles, found by their names or else as its first two columns.

    `spark` is not called for a text file on local disk.
    """
    if source is None:
        return lambda items: {}
    if is_local(source) and Path(source).is_file() and source.lower().endswith(_TEXT):
        return partial(_titles, partial(_in_table, read_local_id_table(source, *_COLUMNS, encoding)))
    return partial(_titles, partial(_in_frame, read_id_table(spark(), Source.of(source), *_COLUMNS, encoding)))


def _titles(look_up: Callable[[list[str]], Iterable[Any]], items: Iterable[Any]) -> dict[str, str]:
    titles = {item: title for item, title in look_up([str(item) for item in items]) if title}
    if not titles:
        warnings.warn(
            "The item file has no title for these items. Check that its ids match.", R4tingsWarning, stacklevel=2
        )
    return titles


def _in_table(table: pa.Table, ids: list[str]) -> Iterable[Any]:
    return [(row["item"], row["other"]) for row in table.filter(pc.field("item").isin(ids)).to_pylist()]


def _in_frame(frame: DataFrame, ids: list[str]) -> Iterable[Any]:
    rows = frame.select(F.col("item").cast("string"), F.col("other").cast("string"))
    return rows.where(F.col("item").isin(ids)).collect()
