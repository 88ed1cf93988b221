"""The only module that starts Python tasks.

Spark keeps a pool of Python workers for each set of environment variables. Our tasks set one of their own, so they
never share a process with the user's UDFs, and can tune their workers' garbage collector without touching those.
"""

import contextlib
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema
from threadpoolctl import ThreadpoolController

from r4tings.kernels.core.arrays import batch_slices

Batches: TypeAlias = Iterable[pa.RecordBatch]

CACHE_SIZED = 2**21
"""As `batch_bytes`: batches that fit the processor's cache, which is best for large rows."""
UNMEASURED = 2**31 - 1
"""As `batch_bytes`: no limit but the number of rows. Spark 4 otherwise adds up a batch's size again after every row,
which for small rows costs more than all the rest of reading them."""

_BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_OWN_POOL = "R4TINGS_WORKER"
_OBJECTS_WORTH_FREEZING = 30_000
_CHOOSING_POOL = threading.Lock()


def map_batches(frame: DataFrame, work: Callable[[Batches], Batches], schema: pa.Schema | T.StructType) -> DataFrame:
    """The rows that `work` makes of each partition's Arrow batches, on one thread."""

    def task(batches: Batches) -> Iterator[pa.RecordBatch]:
        _freeze_modules()
        # Spark gives a task one core, and BLAS would take them all.
        with _thread_pools(len(sys.modules)).limit(limits=1):
            for batch in work(batches):
                yield from (batch[at] for at in batch_slices(len(batch)))

    # Spark Connect has no say in a worker's environment.
    environment = frame.sparkSession.sparkContext.environment if hasattr(frame, "_jdf") else {}
    with _CHOOSING_POOL:
        environment[_OWN_POOL] = "1"
        try:
            return frame.mapInArrow(task, schema if isinstance(schema, T.StructType) else from_arrow_schema(schema))
        finally:
            del environment[_OWN_POOL]


@contextlib.contextmanager
def batch_bytes(spark: SparkSession, limit: int) -> Iterator[None]:
    """Limits the Arrow batches of the Spark jobs that this thread runs inside the block.

    It changes no setting of the session. A limit that the user has set there stands, as does an enclosing block's.
    """
    if not hasattr(spark, "_jvm") or spark.sparkContext.getLocalProperty(_BATCH_BYTES):
        yield
        return
    spark.sparkContext.setLocalProperty(_BATCH_BYTES, str(limit))
    try:
        yield
    finally:
        with contextlib.suppress(Exception):  # if the JVM has died, the error that is on its way says so
            spark.sparkContext.setLocalProperty(_BATCH_BYTES, None)  # type: ignore[arg-type]


def _freeze_modules() -> None:
    """Spark collects garbage after every task. Walking Numba's objects each time would outlast a small task."""
    if _OWN_POOL in os.environ and len(gc.get_objects()) > _OBJECTS_WORTH_FREEZING:
        gc.collect()
        gc.freeze()


@lru_cache(1)
def _thread_pools(_modules: int) -> ThreadpoolController:
    """Finding the pools is slow, so it is done again only when more modules have been loaded."""
    return ThreadpoolController()
