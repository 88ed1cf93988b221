"""Which files a path means."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrameReader, SparkSession

from r4tings.errors import R4tingsError
from r4tings.io.secrets import redacted
from r4tings.io.stores import Store, literal, store_at

_TABLE_LOGS = {"_delta_log": "delta", ".hoodie": "hudi"}


class Listing(NamedTuple):
    """Every data file at or below `pattern`, which is a path as Spark reads it."""

    spark: SparkSession
    pattern: str
    uris: list[str]
    path: str

    @staticmethod
    def of(spark: SparkSession, path: str) -> "Listing":
        """The files of a file, a folder or a glob. A path that exists is never taken for a glob."""
        listing = Listing(spark, literal(path) if os.path.exists(path) else path, [], redacted(path))
        try:
            found = listing.reader().format("binaryFile").load(listing.pattern).inputFiles()
        except AnalysisException:
            raise R4tingsError(f"There is nothing at '{listing.path}'. Check the path.") from None
        found = found or [Path(path).resolve().as_uri()] * (os.path.isfile(path) and not os.path.getsize(path))
        uris = sorted(uri for uri in found if not uri.rpartition("/")[2].startswith("_"))
        if not uris:
            raise R4tingsError(
                f"There are no ratings: '{listing.path}' is empty. (Spark skips names that begin with _ or a dot.)"
            )
        _refuse_tables(spark, path, uris)
        return listing._replace(uris=uris)

    def reader(self, recursive: bool = True) -> DataFrameReader:
        """A reader that goes into every subfolder, or else only into `key=value` ones, as columns."""
        return self.spark.read.option("recursiveFileLookup", recursive)


def _refuse_tables(spark: SparkSession, path: str, uris: list[str]) -> None:
    """Raise if a parquet file lies anywhere inside a Delta, Hudi or Iceberg table."""
    steps = [unquote(uri).split("/")[:-1] for uri in uris if uri.endswith(".parquet")]
    folders = {"/".join(own[:end]) for own in steps for end in range(4, len(own) + 1) if "=" not in own[end - 1]}
    for folder in sorted(folders):
        kind = None
        with contextlib.suppress(Exception):  # a folder above the data may be closed to us, or out of Connect's reach
            kind = _table_format(store_at(folder, spark))
        if kind:
            raise R4tingsError(
                f"'{path}' holds files of the {kind.title()} table {folder}, which also hold deleted rows. "
                f"Give the table's own folder, with --format {kind}."
            )


def _table_format(folder: Store) -> str | None:
    if any(name.endswith((".metadata.json", ".metadata.json.gz")) for name in folder.names("metadata")):
        return "iceberg"
    return next((kind for log, kind in _TABLE_LOGS.items() if folder.exists(log)), None)
