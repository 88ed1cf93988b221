"""Reading the titles of items."""

import warnings
from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from r4tings.errors import R4tingsWarning
from r4tings.io.reader import read_id_table
from r4tings.io.source import Source


def read_titles(spark: SparkSession, source: str | None, encoding: str = "utf-8") -> DataFrame | None:
    """A source of item ids and titles, found by their names or else as its first two columns, for `titles_of`."""
    if source is None:
        return None
    return read_id_table(spark, Source.of(source), {"item": "id"}, ("title", "name", ""), encoding)


def titles_of(table: DataFrame | None, items: Iterable[Any]) -> dict[str, str]:
    """The titles of these items, by id as text."""
    if table is None:
        return {}
    rows = table.select(F.col("item").cast("string"), F.col("other").cast("string"))
    wanted = rows.where(F.col("item").isin([str(item) for item in items]))
    titles = {item: title for item, title in wanted.collect() if title}
    if not titles:
        warnings.warn(
            "The item file has no title for these items. Check that its ids match.", R4tingsWarning, stacklevel=2
        )
    return titles
