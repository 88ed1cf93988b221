"""Running jobs/recommend.py through spark-submit."""

import subprocess

import pandas as pd

from benchmarks.cluster import SPARK_HOME
from tests.support import ROOT

LOOPBACK = ["--conf", "spark.driver.host=127.0.0.1", "--conf", "spark.ui.enabled=false"]


def submit(options, ratings, output, *flags, launcher=SPARK_HOME / "bin" / "spark-submit", **popen):
    command = [
        launcher,
        *LOOPBACK,
        *options,
        ROOT / "jobs" / "recommend.py",
        "--ratings",
        ratings,
        "--output",
        output,
        *flags,
    ]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        cwd=output.parent,
        **popen,
    )


def read_until(process, words):
    seen = ""
    for line in process.stdout:
        seen += line
        if words in line:
            return
    raise AssertionError(f"'{words}' never came:\n{seen}")


def finish(process):
    printed = process.communicate(timeout=400)[0]
    assert process.returncode == 0, printed
    return printed


def assert_same_output(folder, expected):
    for name in ("similarities", "predictions"):
        tables = (pd.read_parquet(output / name) for output in (folder, expected))
        pd.testing.assert_frame_equal(
            *(table.sort_values(list(table.columns[:2]), ignore_index=True) for table in tables), rtol=1e-11, atol=1e-13
        )
