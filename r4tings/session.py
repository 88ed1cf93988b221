"""Starting Spark with defaults that suit the job, and never over a setting that the user made."""

import os
import sys
import sysconfig
import threading

import pyspark
from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession
from pyspark.sql.utils import is_remote

from r4tings.bundled import FOLDER

_STARTING = threading.Lock()
_DEFAULTS = {
    "spark.app.name": "r4tings",
    "spark.ui.showConsoleProgress": "false",
    "spark.buffer.size": str(2**20),
}
_LOCAL_DEFAULTS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    # Blocks are packed tightly already, and cross no network.
    "spark.shuffle.compress": "false",
}


def spark_session(verbose: bool = False, hive: bool = False) -> SparkSession:
    """The running session, or a new and quiet one. A local one listens on loopback only.

    Whatever was given to `spark-submit`, or is in `spark-defaults.conf` or `SPARK_REMOTE`, stands.
    With `hive`, a new session's catalog is Hive's, as in `spark-sql`, so that tables outlast it.
    """
    # Spark's active session is known only to the thread that made it, but its context is known to all.
    with _STARTING:
        if is_remote() or "SPARK_REMOTE" in os.environ or SparkContext._active_spark_context:
            return SparkSession.builder.getOrCreate()
        return _started(verbose, hive)


def _started(verbose: bool, hive: bool) -> SparkSession:
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_DRIVER_MEMORY", "2g")
        # ALS, which `r4tings evaluate` runs, overflows the default stack.
        options = ["-Xss8m", os.environ.get("SPARK_SUBMIT_OPTS", "")]
        if "SPARK_CONF_DIR" not in os.environ and (FOLDER / "log4j2.properties").exists():
            options.insert(0, f"-Dlog4j2.configurationFile={(FOLDER / 'log4j2.properties').as_uri()}")
        os.environ["SPARK_SUBMIT_OPTS"] = " ".join(options)
    # Only once the JVM is up does SparkConf hold what spark-submit was given.
    SparkContext._ensure_initialized()
    conf = SparkConf()
    local = conf.get("spark.master", "local").partition("[")[0] == "local"
    # Started from Python, Spark takes itself for the interactive shell and sets these two itself.
    shell = ("spark.app.name", "spark.ui.showConsoleProgress") if conf.get("spark.app.name") == "pyspark-shell" else ()
    defaults = (
        _DEFAULTS | (_LOCAL_DEFAULTS if local else {}) | ({"spark.sql.catalogImplementation": "hive"} if hive else {})
    )
    if local and shell and os.environ.get("PYSPARK_PYTHON") == sys.executable and _is_installed():
        defaults["spark.python.daemon.module"] = "r4tings.engine.daemon"
    if not any("log4j" in value for _, value in conf.getAll()):
        defaults["spark.log.level"] = "WARN" if verbose else "FATAL"
    for key, value in defaults.items():
        if key in shell or not conf.contains(key):
            conf.set(key, value)
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _is_installed() -> bool:
    """Whether pyspark comes from this environment, where a worker will find it too."""
    return pyspark.__file__.startswith(sysconfig.get_path("purelib"))
