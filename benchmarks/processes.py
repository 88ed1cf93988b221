"""Whole processes: the command, spark-submit, a standalone cluster, and ten times the data."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.cluster import SPARK_HOME, standalone
from benchmarks.timing import Timed, median_of, show, timed
from benchmarks.workloads import OUTPUT, WORK, data, job

_COMMAND = [sys.executable, "-m", "r4tings", "run"]
_SCRIPT = str(Path(__file__).parent.parent / "jobs" / "recommend.py")
_COPY = (
    "import sys; from pyspark.sql import SparkSession as S; "
    "S.builder.getOrCreate().read.parquet(sys.argv[1]).write.mode('overwrite').parquet(sys.argv[2])"
)


def _process(command: list[str]) -> Timed:
    env = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(SPARK_HOME)}
    for inherited in ("SPARK_DRIVER_MEMORY", "SPARK_SUBMIT_OPTS"):
        env.pop(inherited, None)
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env)
    run = timed(process.communicate, process.pid)
    if process.returncode:
        raise RuntimeError(run.result[0][-3000:])
    return run


def _submit(shape: str, *options: str) -> list[str]:
    return [str(SPARK_HOME / "bin/spark-submit"), *options, _SCRIPT, *_flags(shape)]


def _flags(shape: str) -> list[str]:
    return ["--ratings", data(shape), "--output", str(OUTPUT)]


def startup() -> None:
    """The default job from a cold start, with kernels cached."""
    copying = [sys.executable, "-c", _COPY, data("30"), str(WORK / "copy")]
    runs = [(_process(copying), _process(_COMMAND)) for _ in range(3)]
    copy, example = (sorted(times, key=lambda run: run.seconds)[1] for times in zip(*runs, strict=True))
    show("starting Spark and copying 30 ratings", copy)
    show("r4tings run, the bundled example", example, ("the copy", copy))
    show("1M, r4tings run", _process([*_COMMAND, *_flags("1m")]), ("the copy", copy))
    show("20M, r4tings run", _process([*_COMMAND, *_flags("20m")]), ("the copy", copy))
    show("20M, spark-submit", _process(_submit("20m")), ("the copy", copy))


def cluster() -> None:
    """The default job on a master and two workers, with the memory of the driver's JVM and Python."""
    with standalone(WORK, "2g") as (master, _):
        for shape in ("1m", "20m"):
            options = [
                "--master",
                master,
                "--driver-memory",
                "1g",
                "--executor-memory",
                "2g",
                "--conf",
                "spark.ui.enabled=false",
            ]
            show(
                f"{shape}, 1 GB driver, two 2 GB executors",
                _process(_submit(shape, *options)),
                note="memory is the driver's",
            )


def users() -> None:
    """The default job on 1, 10 and 30 million users with 32-character ids, from a cold start with the default JVM."""
    first = None
    for shape in ("1m-users", "10m-users", "30m-users"):
        run = _process([*_COMMAND, *_flags(shape)])
        first = first or run
        show(f"{shape}, r4tings run", run, ("1m-users", first), f"the driver's Python {run.own_gigabytes:.2f} GB")


def scale() -> None:
    """The cosine job at ten times the users."""
    data("200m")
    small = median_of(3, lambda: job("20m"))
    show("20M, similarities and top 10", small)
    large = timed(lambda: job("200m"))
    show("200M", large, ("20M", small), str(large.result["seconds"]))
