"""Getting a DataFrame's columns to the workers as Arrow tables.

Spark hands rows to Python one at a time, at several times the cost of reading them. So where a
DataFrame is nothing but parquet files on a shared file system, the workers read those themselves.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, urlparse

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from r4tings.engine.blocks import block_count
from r4tings.engine.leases import attached
from r4tings.engine.workers import Batches

_BYTES_WORTH_TRYING = 2_000_000
_ROWS_PER_CHUNK = 1_500_000


@dataclass(frozen=True)
class Files:
    """Says that a DataFrame is these parquet files, whole, and what they call its columns."""

    uris: Sequence[str]
    names: dict[str, str]


class Scan(NamedTuple):
    """Tasks over `frame` get their rows, of which there are `rows` in all, from `chunks`."""

    frame: DataFrame
    chunks: Callable[[Batches], Iterator[pa.Table]]
    rows: int


def quoted(name: str) -> str:
    """A column's name as Spark SQL writes it, dots and backticks included."""
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """The column with exactly this name."""
    return F.col(quoted(name))


def scan(frame: DataFrame, names: Sequence[str]) -> Scan:
    """A way to read these columns."""
    files = attached(frame, Files) or _plain_files(frame)
    if files and all(name in files.names for name in names):
        direct = _from_files(frame, files.uris, [files.names[name] for name in names])
        if direct:
            return direct
    selected = frame.select(*(column(name).alias(f"c{n}") for n, name in enumerate(names)))
    if rows := selected.count():
        return Scan(selected, _chunks, rows)
    return Scan(frame.sparkSession.range(1, numPartitions=1), lambda _: iter(()), 0)


def _plain_files(frame: DataFrame) -> Files | None:
    """The files, if `frame` is what `spark.read.parquet` gives for one file or folder."""
    uris = frame.inputFiles()
    paths = local_paths(uris)
    if not paths or not all(path.endswith(".parquet") for path in paths):
        return None
    folder, names = os.path.dirname(paths[0]), {name.lower() for name in frame.columns}
    if len(names) < len(frame.columns):
        return None
    # Spark would list a folder that holds more than these files, however much more that is.
    whole = sorted(os.path.join(folder, name) for name in os.listdir(folder) if name[0] not in "._") == paths
    reader = frame.sparkSession.read.schema(frame.schema)
    for root in [*[paths[0]] * (len(paths) == 1), *[folder] * whole]:
        for path in _spellings(root, paths):
            with contextlib.suppress(AnalysisException):  # Spark may be in another working directory
                if frame.sameSemantics(reader.parquet(path)):
                    return Files(uris, {name: name for name in frame.columns})
    return None


def _spellings(root: str, paths: Sequence[str]) -> list[str]:
    """Ways to write a path, which Spark tells apart. Trying more than one does not pay for small files."""
    if set(root) & set("*?[]{}\\"):
        return []
    if sum(map(os.path.getsize, paths)) < _BYTES_WORTH_TRYING:
        return [root]
    relative = os.path.relpath(root)
    forms = [root, f"file:{root}", f"file://{root}", f"./{relative}", *[relative] * (":" not in relative)]
    return [*forms, *(f"{form}/" for form in forms if os.path.isdir(root))]


def local_paths(uris: Sequence[str]) -> list[str]:
    """The paths of these files, if this process can open them all."""
    paths = [unquote(urlparse(uri).path) for uri in uris if uri.startswith("file:")]
    return sorted(paths) if len(paths) == len(uris) and all(map(os.path.isfile, paths)) else []


def _from_files(frame: DataFrame, uris: Sequence[str], names: list[str]) -> Scan | None:
    row_groups, rows, text = [], 0, set()
    for path in local_paths(uris):
        metadata = pq.read_metadata(path)
        leaves = {metadata.schema.column(n).path: metadata.schema.column(n) for n in range(metadata.num_columns)}
        if not set(names) <= leaves.keys():
            return None
        text |= {name for name in names if leaves[name].physical_type == "BYTE_ARRAY"}
        row_groups += [(path, n) for n in range(metadata.num_row_groups)]
        rows += metadata.num_rows
    if not row_groups:
        return None
    tasks = min(len(row_groups), block_count(frame, rows, 8 * _ROWS_PER_CHUNK))

    def chunks(batches: Batches) -> Iterator[pa.Table]:
        for task in (task for batch in batches for task in batch.column(0).to_pylist()):
            for path, group in row_groups[task::tasks]:
                with pq.ParquetFile(path, read_dictionary=sorted(text), pre_buffer=False) as file:
                    for batch in file.iter_batches(_ROWS_PER_CHUNK, [group], names, use_threads=False):
                        yield pa.Table.from_batches([batch]).select(names)

    return Scan(frame.sparkSession.range(tasks, numPartitions=tasks), chunks, rows)


def _chunks(batches: Batches) -> Iterator[pa.Table]:
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows >= _ROWS_PER_CHUNK:
            yield pa.Table.from_batches(held)
            held, rows = [], 0
    if rows:
        yield pa.Table.from_batches(held)
