"""The job in processes of its own: under spark-submit, on other file systems, and being killed."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pyarrow as pa
import pytest
import threadpoolctl

from r4tings import EXAMPLE_RATINGS, spark_session, synthetic
from r4tings.engine.failures import naming_causes
from r4tings.engine.workers import map_batches
from r4tings.job.run import run
from r4tings.stages.support.config import Config
from tests.submitting import assert_same_output, read_until, submit
from tests.support import ROOT, configured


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
    assert sorted(os.listdir(output)) == ["predictions", "similar_items", "similarities", "summary.json"]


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


def test_a_second_thread_leaves_the_users_settings(spark):
    with configured(spark, {"spark.sql.shuffle.partitions": "7"}), ThreadPoolExecutor(1) as thread:
        assert thread.submit(spark_session).result().conf.get("spark.sql.shuffle.partitions") == "7"


def last_words(job):
    """What a job printed once its phases had begun, less its progress."""
    lines = job.communicate(timeout=120)[0].splitlines()
    return [line for line in lines if not re.match(r"r4tings: (?!error|interrupted)", line)]


@pytest.mark.parametrize(
    ("victim", "status", "words"),
    [
        ("ctrl-c", 130, "interrupted"),
        ("jvm", 1, "JVM died.*SPARK_DRIVER_MEMORY"),
        ("worker", 1, "worker died.*numBlocks"),
    ],
)
def test_a_job_that_is_stopped_says_why_in_one_line(tmp_path, victim, status, words):
    synthetic.write(tmp_path / "r.parquet", synthetic.PRESETS["100k"])
    flags = ["--ratings", tmp_path / "r.parquet", "--output", tmp_path / "out", "--set=cleaner.numBlocks=200"]
    job = subprocess.Popen(
        [sys.executable, "-m", "r4tings", "run", *flags],
        stderr=subprocess.STDOUT,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    read_until(job, "r4tings: read ...")
    (jvm,) = psutil.Process(job.pid).children()
    while not (workers := [worker for daemon in jvm.children() for worker in daemon.children()]):
        time.sleep(0.05)
    time.sleep(0.5)
    if victim == "ctrl-c":
        os.killpg(job.pid, signal.SIGINT)
    for process in {"jvm": [jvm], "worker": workers}.get(victim, ()):
        process.kill()
    printed = last_words(job)
    assert (job.returncode, len(printed)) == (status, 1), printed
    assert re.search(words, printed[0])


def test_a_heap_that_runs_out_is_named(spark):
    with pytest.raises(Exception) as caught, naming_causes():
        spark._jvm.java.nio.ByteBuffer.allocate(2**31 - 1)
    assert re.search("heap ran out.*SPARK_DRIVER_MEMORY", caught.value.__notes__[0])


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


def test_kernels_in_a_zip_run_with_nowhere_to_write(tmp_path):
    shutil.copytree(ROOT / "r4tings", tmp_path / "source/r4tings", ignore=shutil.ignore_patterns("__pycache__"))
    env = {"HOME": os.devnull, "PYTHONPATH": shutil.make_archive(str(tmp_path / "r4tings"), "zip", tmp_path / "source")}
    code = f"{KERNEL}; assert '.zip' in sparse.__file__"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "0"), done.stderr


def test_a_task_uses_one_thread(spark):
    def threads(batches):
        list(batches)
        yield pa.record_batch({"threads": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]})

    def widen(batches):
        threadpoolctl.threadpool_limits(2)
        yield from batches

    spark.range(2).mapInArrow(widen, "id long").collect()
    assert {row[0] for row in map_batches(spark.range(2), threads, pa.schema({"threads": pa.int64()})).collect()} == {1}
