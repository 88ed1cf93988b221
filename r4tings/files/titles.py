"""Reading the titles of items."""

from collections.abc import Iterable
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from r4tings.files.options import ReadOptions
from r4tings.files.reader import read_columns


def read_titles(spark: SparkSession, path: str | None, items: Iterable[Any], encoding: str = "utf-8") -> dict[str, str]:
    """The titles of these items, by id as text, from a file that begins with the columns id and title."""
    if path is None:
        return {}
    frame, _ = read_columns(spark, path, ReadOptions(userCol="1", itemCol="2", implicit=True, encoding=encoding))
    rows = frame.select(F.col("user").cast("string"), F.col("item").cast("string"))
    return {
        item: title for item, title in rows.where(F.col("user").isin([str(item) for item in items])).collect() if title
    }
