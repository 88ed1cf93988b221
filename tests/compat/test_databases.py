"""The job against a Hive metastore and PostgreSQL, which the tests start themselves."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.cluster import SPARK_HOME
from r4tings import EXAMPLE_RATINGS
from tests.submitting import LOOPBACK, assert_same_output
from tests.support import ROOT

CLEAN, PASSWORD = pd.read_parquet(EXAMPLE_RATINGS), "s3cret-word"
DRIVER = os.environ.get("POSTGRES_JDBC_JAR", "/usr/share/java/postgresql.jar")


def call(*command, **how):
    done = subprocess.run([*map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **how)
    assert done.returncode == 0, done.stdout
    return done.stdout


def job(folder, *flags, options=()):
    return call(SPARK_HOME / "bin/spark-submit", *LOOPBACK, *options, ROOT / "jobs/recommend.py", *flags, cwd=folder)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    job(folder, "--ratings", EXAMPLE_RATINGS, "--output", "out")
    return folder / "out"


def test_a_partition_of_a_hive_table_in_and_tables_out(tmp_path, expected):
    def sql(statements):
        return call(SPARK_HOME / "bin/spark-sql", *LOOPBACK, "-S", "-e", statements, cwd=tmp_path)

    sql(
        "CREATE DATABASE shop; CREATE TABLE shop.events (`user` string, item string, rating double) "
        "PARTITIONED BY (day string) STORED AS ORC;"
        f"INSERT INTO shop.events PARTITION (day='2') SELECT * FROM parquet.`{EXAMPLE_RATINGS}`;"
        "INSERT INTO shop.events PARTITION (day='1') VALUES ('u9', 'i1', 1), ('u1', 'i99', 5)"
    )
    flags = ["run", "--table", "shop.events", "--output-table", "shop.recs", "--where"]
    call(sys.executable, "-m", "r4tings", *flags, "day = '1'", cwd=tmp_path)
    job(tmp_path, *flags[1:], "day = '2'", options=["--conf", "spark.sql.catalogImplementation=hive"])
    copies = [
        f"INSERT OVERWRITE DIRECTORY '{tmp_path}/out/{name}' USING parquet SELECT * FROM shop.recs_{name};"
        for name in ("similarities", "predictions")
    ]
    tables = {line for line in sql(f"{''.join(copies)} SHOW TABLES IN shop").splitlines() if line.startswith("recs_")}
    assert tables == {"recs_similarities", "recs_similar_items", "recs_predictions", "recs_summary"}
    assert_same_output(tmp_path / "out", expected)


@pytest.fixture
def postgres():
    """The port of a server that has the ratings. PostgreSQL refuses to run as root."""
    programs = Path(max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=shutil.which("pg_ctl"))).parent
    with tempfile.TemporaryDirectory() as folder, socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port, how = free.getsockname()[1], {"cwd": folder, "user": "postgres" if os.geteuid() == 0 else None}
        free.close()
        Path(folder).chmod(0o777)
        Path(folder, "password").write_text(PASSWORD)
        call(programs / "initdb", "-D", "data", "-U", "shop", "--pwfile=password", "-A", "scram-sha-256", **how)
        call(
            programs / "pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", **how
        )
        try:
            rows = ", ".join(map(str, CLEAN.itertuples(index=False, name=None)))
            table = "CREATE TABLE reviews (customer_id text, product_id text, rating numeric(2, 1))"
            url = f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/postgres"
            call(programs / "psql", url, "-c", f"{table}; INSERT INTO reviews VALUES {rows}")
            yield port
        finally:
            call(programs / "pg_ctl", "stop", "-D", "data", "-m", "fast", **how)


def test_postgresql_over_jdbc_with_no_password_in_the_output(tmp_path, expected, postgres):
    url = f"url=jdbc:postgresql://127.0.0.1:{postgres}/postgres?user=shop&password={PASSWORD}"
    flags = ["--format", "jdbc", "--option", url, "--option", "dbtable=reviews", "--option", f"password={PASSWORD}"]
    printed = job(tmp_path, *flags, "--output", "out", "--save-model", options=["--driver-class-path", DRIVER])
    assert_same_output(tmp_path / "out", expected)
    files = [file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not any(PASSWORD.encode() in content for content in [printed.encode(), *files])
