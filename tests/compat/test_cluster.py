"""The job on a standalone cluster."""

import time

import psutil

from benchmarks.cluster import standalone
from r4tings import synthetic
from r4tings.job.run import run
from r4tings.stages.support.config import Config
from tests.submitting import assert_same_output, finish, read_until, submit

BLOCKS = ["--set=cleaner.numBlocks=12", "--set=measurer.numBlocks=1", "--set=predictor.numBlocks=12"]


def test_an_executor_killed_after_some_output_tasks_changes_nothing(spark, tmp_path):
    ratings, output = tmp_path / "ratings.parquet", tmp_path / "cluster"
    synthetic.write(ratings, synthetic.PRESETS["100k"])
    run(spark, str(ratings), str(tmp_path / "local"), Config.load())
    with standalone(tmp_path, "1g") as (master, workers):
        job = submit(["--master", master, "--executor-memory", "600m"], ratings, output, *BLOCKS)
        read_until(job, "r4tings: predictions ...")
        while not (finished := list(output.glob("_r4tings-*/new/predictions/_temporary/0/task_*"))):
            assert job.poll() is None
            time.sleep(0.005)
        # It takes its share of the snapshots and of every shuffle with it.
        executors = [child for worker in workers for child in psutil.Process(worker).children()]
        max(executors, key=lambda executor: executor.cpu_times().user).kill()
        finish(job)
    assert len(finished) < len(list(output.glob("predictions/part-*"))) - 2
    assert "finished with state EXITED" in "".join(log.read_text() for log in tmp_path.glob("worker-*.log"))
    assert_same_output(output, tmp_path / "local")
