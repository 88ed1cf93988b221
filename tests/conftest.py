import logging
import os
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from r4tings import EXAMPLE_RATINGS, TEXTBOOK_RATINGS, spark_session
from r4tings.cli import main
from tests.support import SCRATCH, frame

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.update(
    SPARK_LOCAL_IP="127.0.0.1",
    SPARK_LOCAL_DIRS=SCRATCH,
    PYSPARK_PYTHON=sys.executable,
    PYSPARK_DRIVER_PYTHON=sys.executable,
    # Short-lived JVMs start sooner without the optimizing compiler.
    JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC "
    # Spark keeps only 100 generated classes, and notes where in Python each column was made.
    "-Dspark.sql.codegen.cache.maxEntries=3000 -Dspark.python.sql.dataFrameDebugging.enabled=false",
)


@pytest.fixture(scope="session")
def spark():
    session = spark_session()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def ratings(spark):
    return spark.read.parquet(EXAMPLE_RATINGS)


@pytest.fixture(scope="session")
def textbook(spark):
    return frame(spark, pd.read_csv(TEXTBOOK_RATINGS))


@pytest.fixture(scope="session")
def real_data():
    if "R4TINGS_DATA" not in os.environ:
        pytest.skip("set R4TINGS_DATA to a folder that holds ml-latest-small/, movietweetings/ and steam/")
    return Path(os.environ["R4TINGS_DATA"])


@pytest.fixture(scope="session")
def movielens(real_data):
    table = pd.read_csv(real_data / "ml-latest-small" / "ratings.csv")
    return table.iloc[:, :3].set_axis(["user", "item", "rating"], axis=1)


@pytest.fixture(scope="session")
def movietweetings(real_data):
    return pd.read_csv(
        real_data / "movietweetings" / "ratings.dat",
        sep="::",
        engine="python",
        names=["user", "item", "rating"],
        usecols=[0, 1, 2],
        dtype={"item": str},
    )


@pytest.fixture
def cli(spark, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if hasattr(spark, "_jvm"):  # the JVM outlives this test, and has a working directory of its own
        hadoop = spark._jvm.org.apache.hadoop.fs
        hadoop.FileSystem.getLocal(spark._jsc.hadoopConfiguration()).setWorkingDirectory(hadoop.Path(str(tmp_path)))
    log = logging.getLogger("r4tings")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, name, getattr(log, name))

    def call(*args, status=0):
        returned = main([str(arg) for arg in args])
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed.out + printed.err

    return call


@pytest.fixture(scope="session")
def steam(real_data):
    """Hours played, and purchases."""
    tables = (pd.read_csv(real_data / "steam" / f"game_{name}.dat", sep="\t") for name in ("play", "purchase"))
    return [table.set_axis(["user", "item", "rating"], axis=1).drop_duplicates(["user", "item"]) for table in tables]
