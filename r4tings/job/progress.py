"""Saying which phase a run is in and how far it has got."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from pyspark.sql import SparkSession

log = logging.getLogger("r4tings")
_SECONDS_BETWEEN_REPORTS = 5


class Progress:
    """Times phases, and reports on those that last."""

    def __init__(self, spark: SparkSession) -> None:
        self.seconds: dict[str, float] = {}
        # Spark Connect has no context to ask about tasks.
        self._tracker = spark.sparkContext.statusTracker() if hasattr(spark, "_jvm") else None

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Log the start of a phase, its progress now and then, and its time."""
        started, done = time.perf_counter(), threading.Event()

        def report() -> None:
            with contextlib.suppress(Exception):  # if the JVM has died, the main thread says so
                while not done.wait(_SECONDS_BETWEEN_REPORTS):
                    log.info(f"{name}: {time.perf_counter() - started:.0f} s{self._tasks()}")

        log.info(f"{name} ...")
        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            done.set()
        self.seconds[name] = round(time.perf_counter() - started, 3)
        log.info(f"{name}: done in {self.seconds[name]:.1f} s")

    def _tasks(self) -> str:
        if self._tracker is None:
            return ""
        stages = filter(None, map(self._tracker.getStageInfo, self._tracker.getActiveStageIds()))
        return "".join(f", {stage.numCompletedTasks} of {stage.numTasks} tasks" for stage in stages)
