"""Spark's Python worker daemon, started from the installed pyspark.

Spark puts a zip of pyspark first on a worker's path. It holds no bytecode, so every worker compiles
it afresh, which takes seconds. `spark_session` names this module when the same pyspark is installed.
"""

import runpy
import sys

if __name__ == "__main__":
    sys.path = [entry for entry in sys.path if not entry.endswith(("pyspark.zip", "-src.zip", ".jar"))]
    runpy.run_module("pyspark.daemon", run_name="__main__")
