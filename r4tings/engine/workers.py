"""The only module that starts Python tasks."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema
from threadpoolctl import ThreadpoolController

Batches: TypeAlias = Iterable[pa.RecordBatch]

_ROWS_PER_BATCH = 65_536


def map_batches(frame: DataFrame, work: Callable[[Batches], Batches], schema: pa.Schema | T.StructType) -> DataFrame:
    """The rows that `work` makes of each partition's Arrow batches, on one thread."""

    def task(batches: Batches) -> Iterator[pa.RecordBatch]:
        # Spark gives a task one core, and BLAS would take them all.
        with _thread_pools(len(sys.modules)).limit(limits=1):
            for batch in work(batches):
                for start in range(0, len(batch), _ROWS_PER_BATCH):
                    yield batch.slice(start, _ROWS_PER_BATCH)

    return frame.mapInArrow(task, schema if isinstance(schema, T.StructType) else from_arrow_schema(schema))


@lru_cache(1)
def _thread_pools(_modules: int) -> ThreadpoolController:
    """Finding the pools is slow, so it is done again only when more modules have been loaded."""
    return ThreadpoolController()
