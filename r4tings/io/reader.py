"""The one reader of ratings."""

import logging
import os
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from r4tings.engine.failures import naming_causes, root_cause
from r4tings.errors import R4tingsError
from r4tings.io.listing import Listing
from r4tings.io.options import ReadOptions, assign
from r4tings.io.parquet import by_role, read_parquet
from r4tings.io.text import read_text

log = logging.getLogger("r4tings")


def read_ratings(spark: SparkSession, path: str | os.PathLike[str], **options: Any) -> DataFrame:
    """Ratings from parquet or delimited text: a file, a folder or a glob, at any Hadoop URI.

    Gives `user, item, rating` and, if the file has one, `timestamp`, in that order. A `strengthCol` or
    an `eventCol` takes the rating's place. A column that you name (`userCol="userId"`) keeps its name.
    Ids from text are strings, exactly as written.
    The options are those of `ReadOptions`. What each column was taken to be is logged.

    >>> read_ratings(spark, EXAMPLE_RATINGS).columns
    ['user', 'item', 'rating']
    """
    settings = ReadOptions(**options)
    frame, found = read_columns(spark, os.fspath(path), settings)
    log.info("Columns: " + ", ".join(f"{role} is '{name}'" for role, name in found.items()))
    kept = {role: name for role, name in found.items() if settings.given(role) and not name.isdecimal()}
    usual = {role: "strength" if role == "rating" and settings.strengthCol else role for role in found}
    free = {role: name + "_" * (name in map(str.lower, kept.values())) for role, name in usual.items()}
    return frame.toDF(*(free | kept).values())


def read_columns(spark: SparkSession, path: str, options: ReadOptions) -> tuple[DataFrame, dict[str, str]]:
    """A column for each role, and what the file calls it."""
    try:
        with naming_causes():
            if options.format:
                return _read_source(spark, path, options)
            files = Listing.of(spark, path)
            read = None if files.uris[0].endswith((".parquet", ".parq", ".pq")) else read_text(files, options)
            return read or read_parquet(files, options)
    except R4tingsError as error:
        if os.path.basename(path.rstrip("/*")) in str(error).replace("'", " ").replace("/", " ").split():
            raise
        raise R4tingsError(f"In {path}: {error}") from None


def _read_source(spark: SparkSession, path: str, options: ReadOptions) -> tuple[DataFrame, dict[str, str]]:
    """From a Spark data source that knows its own columns."""
    try:
        frame = spark.read.format(str(options.format)).load(path)
        names = frame.columns
    except Exception as error:
        raise R4tingsError(
            f"Spark cannot read '{path}' as {options.format} ({root_cause(error)[:200]}). Check the path, and that "
            "the format's package was given to Spark."
        ) from None
    chosen = {role: names[n] for role, n in assign(names, options).items()}
    return by_role(frame, chosen, options), chosen
