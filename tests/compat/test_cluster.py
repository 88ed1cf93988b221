"""The job on a standalone cluster."""

import psutil

from benchmarks.cluster import standalone
from r4tings import synthetic
from r4tings.job.config import Config
from r4tings.job.run import run
from tests.submitting import assert_same_output, finish, read_until, submit


def test_a_cluster_that_loses_an_executor_gives_local_output(spark, tmp_path):
    ratings = tmp_path / "ratings.parquet"
    synthetic.write(ratings, synthetic.PRESETS["100k"])
    run(spark, str(ratings), str(tmp_path / "local"), Config.load())
    with standalone(tmp_path, "1g") as (master, workers):
        job = submit(["--master", master, "--executor-memory", "600m"], ratings, tmp_path / "cluster")
        read_until(job, "r4tings: similarities ...")
        # By now the packed ratings are cached on the executors; take the one that has worked longest.
        executors = [child for worker in workers for child in psutil.Process(worker).children()]
        max(executors, key=lambda executor: executor.cpu_times().user).kill()
        finish(job)
    assert "finished with state EXITED" in "".join(log.read_text() for log in tmp_path.glob("worker-*.log"))
    assert_same_output(tmp_path / "cluster", tmp_path / "local")
