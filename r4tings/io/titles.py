"""Reading the titles of items."""

import contextlib
import warnings
from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from r4tings.errors import R4tingsError, R4tingsWarning
from r4tings.io.options import ReadOptions
from r4tings.io.reader import read_columns


def read_titles(spark: SparkSession, path: str | None, encoding: str = "utf-8") -> DataFrame | None:
    """An item file, for `titles_of`."""
    return None if path is None else _columns(spark, path, encoding)


def titles_of(table: DataFrame | None, items: Iterable[Any]) -> dict[str, str]:
    """The titles of these items, by id as text."""
    if table is None:
        return {}
    rows = table.select(F.col("item").cast("string"), F.col("user").cast("string"))
    wanted = rows.where(F.col("item").isin([str(item) for item in items]))
    titles = {item: title for item, title in wanted.collect() if title}
    if not titles:
        warnings.warn(
            "The item file has no title for these items. Check that its ids match.", R4tingsWarning, stacklevel=2
        )
    return titles


def _columns(spark: SparkSession, path: str, encoding: str) -> DataFrame:
    """The ids as `item` and the titles as `user`: by their names, or else the first two columns."""
    for name in ("title", "name"):
        with contextlib.suppress(R4tingsError):
            return read_columns(spark, path, ReadOptions(userCol=name, implicit=True, encoding=encoding))[0]
    return read_columns(
        spark, path, ReadOptions(itemCol="1", userCol="2", implicit=True, header=False, encoding=encoding)
    )[0]
