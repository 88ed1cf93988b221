"""The only module that talks to Python workers. Others hand it functions of plain objects.

Between stages, objects travel as *parcels*: rows of `(to, body)`, where `to` lists the partitions
that should get the body in the next exchange. A large object takes several rows.
"""

import gc
import sys
import zipimport
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from threadpoolctl import ThreadpoolController

from r4tings.engine.leases import attach
from r4tings.kernels import wire

Batches: TypeAlias = Iterable[pa.RecordBatch]
Addressed: TypeAlias = Iterable[tuple[Sequence[int], Any]]
"""Objects, each with the partitions that it is for."""

_PARCELS = pa.schema({"to": pa.list_(pa.int32()), "body": pa.binary()})
_ROWS_PER_BATCH = 65_536
_CORES: WeakKeyDictionary[SparkSession, int] = WeakKeyDictionary()


@dataclass(frozen=True)
class Emitted:
    """Says that a DataFrame's rows, whatever it calls their columns, are what `work` makes of `source`."""

    source: DataFrame
    work: Callable[[Batches], Batches]
    schema: pa.Schema


def cores(spark: SparkSession) -> int:
    """Spark's default parallelism, asked in a way that Spark Connect can answer too."""
    if spark not in _CORES:
        _CORES[spark] = spark.range(1 << 14).select(F.spark_partition_id()).tail(1)[0][0] + 1
    return _CORES[spark]


def send(frame: DataFrame, work: Callable[[Batches], Addressed], partitions: int = 1) -> DataFrame:
    """Parcels made from each partition's Arrow batches, for an exchange among `partitions`."""
    keys = _keys(partitions)

    def parcels(batches: Batches) -> Batches:
        for to, message in work(batches):
            bodies = wire.dumps(message)
            yield pa.record_batch([[keys[list(to)]] * len(bodies), bodies], schema=_PARCELS)

    return emit(frame, parcels, _PARCELS)


def emit(frame: DataFrame, work: Callable[[Batches], Batches], schema: pa.Schema) -> DataFrame:
    """Rows made from each partition's Arrow batches, on one thread."""

    def task(batches: Batches) -> Iterator[pa.RecordBatch]:
        with _one_thread():
            for batch in work(batches):
                for start in range(0, len(batch), _ROWS_PER_BATCH):
                    yield batch.slice(start, _ROWS_PER_BATCH)
        _tidy_worker()

    return attach(frame.mapInArrow(task, from_arrow_schema(schema)), Emitted(frame, work, schema))


def exchange(frames: Sequence[DataFrame], partitions: int) -> DataFrame:
    """Deliver parcels to their partitions."""
    parcels = reduce(lambda a, b: a.union(b), frames)
    return parcels.selectExpr("explode(to) AS to", "body").repartition(partitions, "to")


def each(batches: Batches) -> Iterator[Any]:
    """The objects in parcels, one at a time."""
    return wire.loads(body.as_buffer() for batch in batches for body in batch.column("body"))


def delivered(batches: Batches, partitions: int) -> Iterator[tuple[int, list[Any]]]:
    """After an exchange: the partition's number, and all the objects sent to it."""
    received = defaultdict(list)
    for batch in batches:
        for key, body in zip(batch.column("to").to_pylist(), batch.column("body"), strict=True):
            received[key].append(body.as_buffer())
    for key in list(received):
        yield int(np.flatnonzero(_keys(partitions) == key)[0]), list(wire.loads(received.pop(key)))


def gather(parcels: DataFrame, count: int, combine: Callable[[list[Any]], Any]) -> Any:
    """Combine about `count` small parcels on the driver. Many are first combined on a worker."""

    def fold(batches: Batches) -> Addressed:
        held: list[Any] = []
        for message in each(batches):
            held = [combine([*held, message])] if len(held) == 16 else [*held, message]
        yield [], combine(held)

    if count > 16:
        parcels = send(parcels.select("body").repartition(1), fold)
    return combine(list(wire.loads(row[0] for row in parcels.select("body").collect())))


@cache
def _keys(partitions: int) -> Any:
    """For each partition, an integer that Spark's hash (Murmur3, seed 42) sends there.

    Sending partition numbers as they are would leave some tasks idle and others doubled up.
    """
    word: Any = np.arange(64 * partitions, dtype=np.uint32) * 0xCC9E2D51
    word = 42 ^ (word << 15 | word >> 17) * 0x1B873593
    word = ((word << 13 | word >> 19) * 5 + 0xE6546B64) ^ 4
    word = (word ^ word >> 16) * 0x85EBCA6B
    word = (word ^ word >> 13) * 0xC2B2AE35
    landing = (word ^ word >> 16).view(np.int32) % partitions
    return np.unique(landing, return_index=True)[1].astype(np.int32)


@lru_cache(1)
def _thread_pools(_modules: int) -> ThreadpoolController:
    """Finding the pools is slow, so it is done again only when more modules have been loaded."""
    return ThreadpoolController()


def _one_thread() -> Any:
    """Spark gives a task one core, and BLAS would take them all."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


def _tidy_worker() -> None:
    """Spare the worker two chores that Spark gives it between tasks, each longer than a small task.

    It collects garbage, which walks all of Numba unless that is frozen. And it has each cached zip
    importer read its archive's index again; one that is dropped is rebuilt on demand.
    """
    if len(gc.get_objects()) > 30_000:
        gc.collect()
        gc.freeze()
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]
