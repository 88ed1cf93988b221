"""The package outside its checkout, and on other Sparks. Each test installs into a clean environment."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pyspark
import pytest

from benchmarks.cluster import SPARK_HOME, connect_server, standalone
from r4tings import EXAMPLE_RATINGS
from tests.submitting import assert_same_output, finish, submit
from tests.support import FORMAT_1, ROOT

BARE = {"PATH": "/usr/bin:/bin", "SPARK_LOCAL_IP": "127.0.0.1"} | {
    name: os.environ[name] for name in ("JAVA_HOME", "HOME") if name in os.environ
}

PORTABLE = [
    f"tests/test_{name}.py" for name in ("contract", "pipeline", "handoff", "formats", "snapshots", "scale", "job")
]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment(folder, *requirements):
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "install", *requirements)
    return folder


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """`build` makes the wheel from the sdist, so this tests both."""
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return folder


@pytest.fixture(scope="module")
def installed(dist, tmp_path_factory):
    return environment(tmp_path_factory.mktemp("wheel"), *dist.glob("*.whl"))


@pytest.fixture(scope="module")
def local_output(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    printed = call(installed / "bin/r4tings", "run", "--output", "out", cwd=folder, env=BARE)
    assert "Predictions\nuser item" in printed
    return folder / "out"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with standalone(tmp_path_factory.mktemp("cluster"), "1g") as (master, _):
        yield ["--master", master, "--executor-memory", "600m"]


def test_the_wheel_is_whole_and_runs_unactivated(dist, local_output):
    shipped = {"r4tings/py.typed", "r4tings/bundled/conf/ranking.toml", "r4tings/bundled/dataset/r4tings/ratings.csv"}
    assert shipped <= set(zipfile.ZipFile(*dist.glob("*.whl")).namelist())
    with tarfile.open(*dist.glob("*.tar.gz")) as sdist:
        assert shipped <= {name.partition("/")[2] for name in sdist.getnames()}
    assert (local_output / "summary.json").is_file()


def test_the_environment_ships_to_executors_with_archives(installed, local_output, cluster, tmp_path):
    call(
        sys.executable,
        "-m",
        "venv_pack",
        "--prefix",
        installed,
        "--output",
        tmp_path / "env.tar.gz",
        "--compress-level",
        "1",
        "--exclude",
        "*/pyspark/jars/*",
    )
    # No Python is at this path on the executors unless the archive arrives.
    pythons = {"PYSPARK_DRIVER_PYTHON": str(installed / "bin/python"), "PYSPARK_PYTHON": "./environment/bin/python"}
    finish(
        submit(
            [*cluster, "--archives", f"{tmp_path}/env.tar.gz#environment"],
            EXAMPLE_RATINGS,
            tmp_path / "out",
            env=BARE | pythons | {"SPARK_HOME": str(SPARK_HOME)},
        )
    )
    assert_same_output(tmp_path / "out", local_output)


def test_the_package_ships_with_py_files_and_installs_from_git(dist, installed, local_output, cluster, tmp_path):
    call(installed / "bin/pip", "uninstall", "--yes", "r4tings")
    shutil.copy(*dist.glob("*.whl"), tmp_path / "r4tings.zip")
    env = BARE | {"PYSPARK_PYTHON": str(installed / "bin/python"), "SPARK_HOME": str(SPARK_HOME)}
    finish(submit([*cluster, "--py-files", tmp_path / "r4tings.zip"], EXAMPLE_RATINGS, tmp_path / "zipped", env=env))
    assert_same_output(tmp_path / "zipped", local_output)

    call(installed / "bin/pip", "install", f"git+{ROOT.as_uri()}")
    call("r4tings", "run", "--output", "from-git", cwd=tmp_path, env=BARE | {"PATH": f"{installed}/bin:{BARE['PATH']}"})
    assert_same_output(tmp_path / "from-git", local_output)


def test_the_slim_install_serves_a_model(dist, tmp_path):
    slim = environment(tmp_path / "slim", "numpy", "numba", "pyarrow")
    call(slim / "bin/pip", "install", "--no-deps", *dist.glob("*.whl"))
    code = "import sys, r4tings; print(r4tings.OnlineModel.load(sys.argv[1]).predict('u4', 'i3')[0]['prediction'])"
    assert "pyspark" not in call(slim / "bin/pip", "list")
    assert float(call(slim / "bin/python", "-c", code, FORMAT_1 / "model", cwd=tmp_path)) == pytest.approx(1.9600040)


def run_contract_suite(python, **env):
    """What must hold on every Spark: the contract of the stages, and every test that is marked portable."""
    printed = call(python, "-m", "pytest", "-m", "portable", *PORTABLE, cwd=ROOT, env=os.environ | env)
    assert int(re.search(r"(\d+) passed", printed)[1]) >= 90


def floors():
    """The lowest version of each dependency that pyproject.toml allows, as pins."""
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return dict(found.groups() for line in dependencies if (found := re.match(r"([\w-]+)>=([\d.]+)", line)))


@pytest.mark.parametrize("newest_spark", [False, True])
def test_the_oldest_dependencies_on_the_oldest_and_the_newest_spark(tmp_path, newest_spark):
    versions = floors() | ({"pyspark": pyspark.__version__} if newest_spark else {})
    pins = [f"{name}=={version}" for name, version in versions.items()]
    python = environment(tmp_path / "env", *pins, "pytest", "chispa", "hypothesis", "--editable", ROOT) / "bin/python"
    if newest_spark:
        assert "Predictions" in call(python, "-m", "r4tings", "run", cwd=tmp_path, env=BARE)
    else:
        run_contract_suite(python)


def test_spark_connect(tmp_path):
    with connect_server(tmp_path, "1g") as url:
        run_contract_suite(sys.executable, SPARK_REMOTE=url)
