"""Keeping a DataFrame's rows as they were first computed.

`DataFrame.persist` cannot do that: Spark shares its entries between equal plans, and drops them on `clearCache` and on
any write to the source. A snapshot is a cached RDD instead, which only a lost executor makes Spark compute again.
Spark frees it once no DataFrame that was built on it is left, so it needs no owner; `unpersist` frees it sooner.
"""

import contextlib
import uuid
from dataclasses import dataclass
from typing import Any

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from r4tings.engine.failures import naming_causes
from r4tings.engine.workers import CACHE_SIZED, batch_bytes

_LEVEL = StorageLevel.DISK_ONLY
"""Blocks are packed tightly and the operating system caches the files. On the heap they would crowd out the shuffle."""


@dataclass(frozen=True)
class Snapshot:
    """`frame` reads the kept rows. `name` finds them again, for as long as Spark has them."""

    frame: DataFrame
    name: str
    rdd: Any = None

    @staticmethod
    @naming_causes()
    def of(frame: DataFrame, lasting: bool = True) -> "Snapshot":
        """Keep these rows. Any shuffles that they need are run now.

        A `lasting` snapshot is also written to the checkpoint directory, if the user has set one.
        """
        spark, name = frame.sparkSession, f"r4tings-{uuid.uuid4().hex}"
        if not hasattr(spark, "_jvm"):
            # Spark Connect has no RDDs. Its checkpoints cannot be computed again, so a second executor has a copy.
            if lasting and spark.conf.get("spark.checkpoint.dir", None):
                return Snapshot(frame.checkpoint(), name)
            return Snapshot(frame.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY_2), name)
        context = spark.sparkContext
        with batch_bytes(spark, CACHE_SIZED):
            rdd = frame._jdf.javaRDD().setName(name).persist(context._getJavaStorageLevel(_LEVEL))
        if lasting and context.getCheckpointDir():
            rdd.checkpoint()
        return Snapshot(_frame(spark, rdd, frame.schema), name, rdd)

    @staticmethod
    def find(spark: SparkSession, name: str, schema: T.StructType) -> "Snapshot | None":
        """The snapshot with this name, if some DataFrame still keeps it alive."""
        cached = spark.sparkContext._jsc.getPersistentRDDs().values() if hasattr(spark, "_jvm") else ()
        return next((Snapshot(_frame(spark, rdd, schema), name, rdd) for rdd in cached if rdd.name() == name), None)

    def unpersist(self) -> None:
        """Free the rows now. A DataFrame that still needs them has them computed again."""
        if self.rdd is not None:
            with contextlib.suppress(Exception):  # if Spark is gone, so are the rows
                self.rdd.unpersist(False)


@naming_causes()
def shuffled_once(frame: DataFrame) -> DataFrame:
    """The same rows. Their shuffles are run now, and every later query reads those files instead of running its own.

    Spark Connect has no way to hold on to a shuffle, so there each query does run its own.
    """
    if not hasattr(spark := frame.sparkSession, "_jvm"):
        return frame
    with batch_bytes(spark, CACHE_SIZED):
        return _frame(spark, frame._jdf.javaRDD(), frame.schema)


def _frame(spark: SparkSession, rdd: Any, schema: T.StructType) -> DataFrame:
    session = spark._jsparkSession
    return DataFrame(session.createDataFrame(rdd, session.parseDataType(schema.json())), spark)
