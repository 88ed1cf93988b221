"""Params that hold a DataFrame or the path of one."""

from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from r4tings.errors import R4tingsError


def frame_of(source: Any, spark: SparkSession, param: str) -> DataFrame:
    """The DataFrame that a Param holds, or the parquet at the path that it holds."""
    try:
        return spark.read.parquet(source) if isinstance(source, str) else source
    except AnalysisException:
        raise R4tingsError(f"There is no parquet data at '{source}'. Check the path given as {param}.") from None
