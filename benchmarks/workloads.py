"""The data that the benchmarks run on, and the ways in which r4tings is called."""

import hashlib
import os
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

import r4tings.synthetic as synthetic
from r4tings import EXAMPLE_RATINGS, CosineSimilarityMeasurer
from r4tings.engine.planning import Demand, Plan, Scope
from r4tings.job.run import run
from r4tings.kernels.core.matrix import MemoryMatrix
from r4tings.kernels.core.sparse import Sparse, stack
from r4tings.kernels.similarity.comparison import Members
from r4tings.recipe.measure import Comparing
from r4tings.stages.support.config import Config

WORK = Path(__file__).parent / "work"
OUTPUT = WORK / "r4tings"
PLAIN = {"group": "item", "imputeZero": True, "maxNeighbors": 100}
COSINE = Config({"measurer": PLAIN})
"""The work that the peers do too: zero-imputed item cosine, 100 neighbors, and a top 10 for every user."""

SHAPES = synthetic.PRESETS | {
    "sparse": synthetic.Shape(200_000, 1_000_000, 3_000_000, spread=0.7, head=0.01, tail=0.7),
    "dense": synthetic.Shape(50_000, 100, 3_500_000, spread=0.2, head=5, tail=1),
    "skewed": synthetic.Shape(100_000, 50_000, 3_000_000, spread=1.8, head=0.0001, tail=1.1),
}


@cache
def stock_session() -> SparkSession:
    """Spark with its own defaults, but for the heap, and for being quiet and on loopback."""
    if "SPARK_REMOTE" in os.environ:
        return SparkSession.builder.getOrCreate()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    quiet = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    return SparkSession.builder.config(map={"spark.driver.memory": "4g", **quiet}).getOrCreate()


def data(name: str) -> str:
    """A file, made once: a shape, `30`, `ml-latest-small`, `<shape>-hashed`, `<shape>[-quoted].csv`, `10m-users`."""
    path = WORK / (name if name.endswith(".csv") else f"{name}.parquet")
    if name == "30":
        return EXAMPLE_RATINGS
    if not path.exists() and name == "ml-latest-small":
        ratings = pd.read_csv(Path(os.environ["R4TINGS_DATA"], name, "ratings.csv"))
        ratings.iloc[:, :3].set_axis(["user", "item", "rating"], axis=1).to_parquet(path)
    elif not path.exists() and path.suffix == ".csv":
        quoting = "all_valid" if path.stem.endswith("-quoted") else "needed"
        table = pq.read_table(data(path.stem.removesuffix("-quoted")))
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style=quoting))
    elif not path.exists() and name == "200m":
        # Ten copies of the 20M users under new ids: the same shape, ten times the work.
        table = pq.read_table(data("20m"))
        with pq.ParquetWriter(path, table.schema) as writer:
            for copy in range(10):
                writer.write_table(table.set_column(0, "user", [table["user"].to_numpy() + copy * SHAPES["20m"].users]))
    elif not path.exists() and name.endswith("m-users"):
        _write_crowd(path, int(name.removesuffix("m-users")) * 1_000_000)
    elif not path.exists() and name.endswith("-hashed"):
        pq.write_table(_hashed(_hashed(pq.read_table(data(name.removesuffix("-hashed"))), 0), 1), path)
    elif not path.exists():
        synthetic.write(path, SHAPES[name])
    return str(path)


def _hashed(table: pa.Table, axis: int) -> pa.Table:
    """The table with the ids of one axis as 32 hexadecimal characters."""
    numbers, rows = np.unique(table.column(axis), return_inverse=True)
    ids = pa.array([hashlib.md5(b"%d" % number).hexdigest() for number in numbers.tolist()])
    return table.set_column(axis, table.column_names[axis], ids.take(rows))


def _write_crowd(path: Path, users: int) -> None:
    """Users with ids of 32 hexadecimal characters and four ratings each, of 50,000 items."""
    schema = pa.schema({"user": pa.string(), "item": pa.int32(), "rating": pa.float64()})
    with pq.ParquetWriter(path, schema) as writer:
        for table in synthetic.generate(synthetic.Shape(users, 50_000, 4 * users, spread=0, head=0.002, tail=1)):
            writer.write_table(_hashed(table, 0))


def read(name: str) -> DataFrame:
    """A shape as a filtered DataFrame, like one from a table."""
    return stock_session().read.parquet(data(name)).where("rating > 0")


def held_out(name: str) -> tuple[DataFrame, DataFrame]:
    """(train, test), where rows 0, 5, 10, ... are the test set."""
    if not (WORK / f"{name}-test.parquet").exists():
        table = pq.read_table(data(name))
        test = np.arange(len(table)) % 5 == 0
        pq.write_table(table.filter(~test), WORK / f"{name}-train.parquet")
        pq.write_table(table.filter(test), WORK / f"{name}-test.parquet")
    return read(f"{name}-train"), read(f"{name}-test")


def job(name: str, config: Config = COSINE, save_model: bool = False) -> Any:
    """The job, from that DataFrame or from a CSV file to parquet, in the running Spark."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    return run(stock_session(), data(name) if name.endswith(".csv") else read(name), str(OUTPUT), config, save_model)


def save(frame: DataFrame, name: str = "table") -> Path:
    """Write parquet."""
    shutil.rmtree(WORK / name, ignore_errors=True)
    frame.write.parquet(str(WORK / name))
    return WORK / name


def chained(name: str, stages: Sequence[Any]) -> DataFrame:
    """What a Pipeline of these stages gives."""
    frame = read(name)
    for stage in stages:
        frame = stage.transform(frame)
    return frame


def kernel(matrix: MemoryMatrix, items: Sparse) -> Sparse:
    """Item cosine from ratings in memory, with the job's batches on a thread for each core."""
    measurer, summary, weights = (
        CosineSimilarityMeasurer().setParams(**PLAIN),
        matrix.summary,
        np.ones(matrix.summary.rows),
    )
    step, members = measurer.step(measurer.ratingColumns({})), len(matrix.columns)
    assert isinstance(step, Comparing)
    search, plan = step.search(), Plan.make(summary.columns.count, Scope.everyone(members), Demand(1e10, 0), 100, None)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        blocks = list(
            threads.map(lambda codes: Members(codes, plan.rank[codes], [items.take(codes)], True), plan.batches)
        )
        found = threads.map(
            lambda task: search([blocks[n] for n in task.batches], weights),
            [task for tasks in plan.partitions for task in tasks],
        )
        return search.merge(stack([lists for task in found for lists in task], members))
