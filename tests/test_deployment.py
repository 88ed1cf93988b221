"""The job in processes of its own: under spark-submit, on other file systems, and being killed."""

import os
import shutil
import signal
import subprocess
import sys

import pyarrow as pa
import pytest
import threadpoolctl

from r4tings import EXAMPLE_RATINGS
from r4tings.engine.workers import map_batches
from r4tings.job.config import Config
from r4tings.job.run import run
from tests.submitting import assert_same_output, read_until, submit
from tests.support import ROOT


def test_killing_the_job_leaves_earlier_output_and_the_next_run_clears_up(spark, tmp_path):
    output = tmp_path / "out"
    run(spark, EXAMPLE_RATINGS, str(output), Config.load("workbook-user"))
    shutil.copytree(output, tmp_path / "before")
    for moment in ("r4tings: read ...", "r4tings: predictions ..."):
        job = submit(["--master", "local[1]"], EXAMPLE_RATINGS, output)
        read_until(job, moment)
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()
        assert_same_output(output, tmp_path / "before")
        assert len(list(output.glob("_r4tings-*"))) == 1
    run(spark, EXAMPLE_RATINGS, str(output), Config.load())
    assert sorted(os.listdir(output)) == ["predictions", "similarities", "summary.json"]


def test_the_job_reads_and_writes_any_hadoop_uri_and_keeps_the_users_settings(tmp_path):
    code = f"""
import r4tings.cli
spark = r4tings.spark_session()
assert (spark.sparkContext.master, spark.conf.get("spark.sql.shuffle.partitions")) == ("local[1]", "3")
spark.conf.set("fs.viewfs.mounttable.job.link./disk", {tmp_path.as_uri()!r})
raise SystemExit(r4tings.cli.main(["run", "--ratings", "viewfs://job/disk/r.parquet", "--output", "viewfs://job/disk/out"]))
"""
    shutil.copy(ROOT / "tests/data/inputs/from-pandas.parquet", tmp_path / "r.parquet")
    given = {"PYSPARK_SUBMIT_ARGS": "--master local[1] --conf spark.sql.shuffle.partitions=3 pyspark-shell"}
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert '"predictions": 20' in (tmp_path / "out/summary.json").read_text()


KERNEL = (
    "import numpy as np; from r4tings.kernels.core import sparse; sparse.from_cells(np.zeros(1), np.zeros(1), "
    "np.zeros(1), 1); print(len(sparse._count_rows.stats.cache_hits))"
)


@pytest.mark.parametrize("writable", [True, False])
def test_kernels_stay_cached_or_else_just_compile(tmp_path, writable):
    shutil.copytree(ROOT / "r4tings", tmp_path / "r4tings", ignore=shutil.ignore_patterns("__pycache__"))
    if not writable:
        # A file where the folder should be stops even root.
        (tmp_path / "r4tings/kernels/core/__pycache__").touch()
    runs = [
        subprocess.run(
            [sys.executable, "-c", KERNEL], cwd=tmp_path, env={"HOME": os.devnull}, capture_output=True, text=True
        )
        for _ in range(2)
    ]
    assert [done.stdout.strip() for done in runs] == ["0", "1" if writable else "0"], runs[-1].stderr


def test_a_task_uses_one_thread(spark):
    def threads(batches):
        list(batches)
        yield pa.record_batch({"threads": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]})

    def widen(batches):
        threadpoolctl.threadpool_limits(2)
        yield from batches

    spark.range(2).mapInArrow(widen, "id long").collect()
    assert {row[0] for row in map_batches(spark.range(2), threads, pa.schema({"threads": pa.int64()})).collect()} == {1}
