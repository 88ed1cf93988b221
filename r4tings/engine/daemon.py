"""Spark's daemon for Python workers, but quicker to start. `spark_session` uses it if pyspark is installed here.

Spark puts a zip of pyspark first on a worker's path, which holds no bytecode and is compiled afresh by every worker.
"""

import sys

if __name__ == "__main__":
    sys.path = [entry for entry in sys.path if not entry.endswith(("pyspark.zip", "-src.zip", ".jar"))]
    from pyspark import daemon

    daemon.manager()
