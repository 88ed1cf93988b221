"""The job's own daemon for Python workers. `spark_session` names it where the same pyspark is installed.

It is Spark's daemon, less two costs that would otherwise exceed a small task. Spark puts a zip of pyspark first on
a worker's path, which holds no bytecode and is compiled afresh. And it collects garbage after every task, which
walks all of Numba's objects unless they are frozen.
"""

import gc
import sys
from typing import Any

if __name__ == "__main__":
    sys.path = [entry for entry in sys.path if not entry.endswith(("pyspark.zip", "-src.zip", ".jar"))]
    from pyspark import daemon

    run_task: Any = daemon.worker

    def run_task_and_freeze(*connection: Any) -> Any:
        """Run one task, then freeze what outlives it if that is much."""
        status = run_task(*connection)
        if len(gc.get_objects()) > 30_000:
            gc.collect()
            gc.freeze()
        return status

    daemon.worker = run_task_and_freeze  # type: ignore[assignment]
    daemon.manager()
