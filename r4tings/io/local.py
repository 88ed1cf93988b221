"""Looking up a few rows in local files, which is quicker than starting Spark."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

_MAY_NAME_A_FILE_SYSTEM = {"PYSPARK_GATEWAY_PORT", "SPARK_CONF_DIR", "HADOOP_CONF_DIR", "YARN_CONF_DIR"}


def is_local(path: str) -> bool:
    """Whether this path is on local disk, and Spark would not look for it on another file system."""
    return os.path.exists(path) and not _MAY_NAME_A_FILE_SYSTEM & os.environ.keys()


def local_rows(files: Path | Sequence[Path], column: str | int, ids: Sequence[Any]) -> pa.Table:
    """The rows of a parquet folder, or of these files, that have one of these ids in a column."""
    checked = ds.ParquetFragmentScanOptions(page_checksum_verification=True)
    rows = ds.dataset(files, format=ds.ParquetFileFormat(default_fragment_scan_options=checked))
    field = rows.schema.field(column)
    try:
        wanted = pa.array(map(str, ids), pa.string()).cast(field.type)
    except pa.ArrowInvalid:  # no row can have an id that the column's type cannot hold
        return rows.schema.empty_table()
    return rows.to_table(filter=ds.field(field.name).isin(wanted))
