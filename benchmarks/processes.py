"""Whole processes: the commands, spark-submit, a standalone cluster, Spark Connect, and ten times the data."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.cluster import SPARK_HOME, connect_server, standalone
from benchmarks.timing import Timed, median_of, show, timed
from benchmarks.workloads import OUTPUT, WORK, data, job
from r4tings.stages.support.config import Config

_COMMAND = [sys.executable, "-m", "r4tings", "run"]
_SCRIPT = str(Path(__file__).parent.parent / "jobs" / "recommend.py")
_COPY = (
    "import sys; from pyspark.sql import SparkSession as S; "
    "S.builder.getOrCreate().read.parquet(sys.argv[1]).write.mode('overwrite').parquet(sys.argv[2])"
)
_REMOTE_JOB = (
    "import sys; from benchmarks.workloads import job; from benchmarks.timing import median_of; "
    "[job('1m') for _ in range(3)]; print(median_of(3, lambda: job(sys.argv[1])).seconds)"
)


def _process(command: list[str], **settings: str) -> Timed:
    env = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(SPARK_HOME), **settings}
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


def explain() -> None:
    """`r4tings explain` on the default job's output with its model, as a whole process."""
    for shape in ("1m", "20m"):
        job(shape, Config.load(), save_model=True)
        command = [sys.executable, "-m", "r4tings", "explain", "--output", str(OUTPUT), "--user", "42"]
        runs = sorted((_process(command) for _ in range(3)), key=lambda run: run.seconds)
        show(f"{shape}, r4tings explain", runs[1])


def connect() -> None:
    """The cosine job as a client of a Spark Connect server, beside the same in the running Spark."""
    with connect_server(WORK, "4g") as url:
        for shape in ("1m", "20m"):
            classic = median_of(3, partial(job, shape))
            printed = _process([sys.executable, "-c", _REMOTE_JOB, shape], SPARK_REMOTE=url).result[0]
            show(f"{shape}, the cosine job on Connect", Timed(float(printed.split()[-1])), ("classic", classic))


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
