"""Writing a DataFrame as parquet.

Spark takes rows from Python one at a time, at several times the cost of writing them. So where the
workers make the rows and the folder is on a shared file system, they write the files themselves.
"""

import shutil
import uuid
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from r4tings.engine import workers
from r4tings.engine.leases import attached
from r4tings.engine.scans import column
from r4tings.engine.workers import Addressed, Batches, Emitted

_CODECS = ("snappy", "gzip", "zstd")
_SPARKS_SCHEMA = "org.apache.spark.sql.parquet.row.metadata"


def write(frame: DataFrame, uri: str, tallied: str = "", values: Sequence[str] = ()) -> dict[str, int]:
    """Write a new folder. Counts all `rows`, and those with each of these values in the column `tallied`."""
    emitted, codec = attached(frame, Emitted), frame.sparkSession.conf.get("spark.sql.parquet.compression.codec")
    if emitted and uri.startswith("file:") and codec in _CODECS:
        schema = pa.schema(zip(frame.columns, emitted.schema.types, strict=True), {_SPARKS_SCHEMA: frame.schema.json()})
        counts = _from_workers(emitted, schema, Path(uri.removeprefix("file:")), codec, tallied)
        return {name: counts[name] for name in ("rows", *values)}
    observation = Observation()
    tallies = [F.count_if(column(tallied) == value).alias(value) for value in values]
    frame.observe(observation, F.count(F.lit(1)).alias("rows"), *tallies).write.parquet(uri)
    return dict(observation.get)


def _from_workers(emitted: Emitted, schema: pa.Schema, folder: Path, codec: str, tallied: str) -> Counter[str]:
    """Every attempt at a task writes a file of its own. Only those that Spark accepts are kept."""
    attempts, work = folder / "_temporary", emitted.work
    coded = [field.name for field in schema if not pa.types.is_floating(field.type)]  # scores seldom repeat

    def attempt(batches: Batches) -> tuple[Path, Counter[str]]:
        path, counts = attempts / uuid.uuid4().hex, Counter[str]()
        with path.open("wb") as file, pq.ParquetWriter(file, schema, compression=codec, use_dictionary=coded) as writer:
            for batch in filter(len, batches):
                rows = pa.record_batch(batch.columns, schema=schema)
                writer.write_batch(rows)
                counts["rows"] += len(rows)
                for tally in pc.value_counts(rows[tallied]).to_pylist() if tallied else ():
                    counts[tally["values"]] += tally["counts"]
        return path, counts

    def task(batches: Batches) -> Addressed:
        yield [], [attempt(work(batches))]

    attempts.mkdir(parents=True)
    accepted = workers.gather(workers.send(emitted.source, task), 1, lambda lists: list(chain(*lists)))
    paths = [path for path, counts in accepted if counts["rows"]] or [attempt([])[0]]
    for number, path in enumerate(paths):
        path.rename(folder / f"part-{number:05}-{path.name}.{codec}.parquet")
    shutil.rmtree(attempts)
    (folder / "_SUCCESS").touch()
    return sum((counts for _, counts in accepted), Counter())
