"""Which files a path means."""

import contextlib
import os
from typing import NamedTuple

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrameReader, SparkSession

from r4tings.errors import R4tingsError
from r4tings.io.stores import literal, store_at

_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


class Listing(NamedTuple):
    """Every data file at or below `pattern`, which is a path as Spark reads it."""

    spark: SparkSession
    pattern: str
    uris: list[str]

    @staticmethod
    def of(spark: SparkSession, path: str) -> "Listing":
        """The files of a file, a folder or a glob. A path that exists is never taken for a glob."""
        _refuse_table(spark, path)
        listing = Listing(spark, literal(path) if os.path.exists(path) else path, [])
        try:
            found = listing.reader().format("binaryFile").load(listing.pattern).inputFiles()
        except AnalysisException:
            raise R4tingsError(f"There is nothing at '{path}'. Check the path.") from None
        uris = sorted(uri for uri in found if not uri.rpartition("/")[2].startswith("_"))
        if not uris:
            raise R4tingsError(
                f"There are no ratings: '{path}' is empty. (Spark skips names that begin with _ or a dot.)"
            )
        return listing._replace(uris=uris)

    def reader(self, recursive: bool = True) -> DataFrameReader:
        """A reader that goes into every subfolder, or else only into `key=value` ones, as columns."""
        return self.spark.read.option("recursiveFileLookup", recursive)


def _refuse_table(spark: SparkSession, path: str) -> None:
    names: list[str] = []
    with contextlib.suppress(R4tingsError):  # Spark Connect cannot list a remote folder
        names = store_at(path, spark).names()
    for log in _TABLE_LOGS.keys() & set(names):
        raise R4tingsError(
            f"'{path}' is a {_TABLE_LOGS[log]} table, whose files also hold deleted and replaced rows. "
            "Export it as plain parquet, or read it with Spark and give the DataFrame to a Pipeline."
        )
