"""Running a peer in an environment of its own, and checking that its similarities are ours."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Timed, timed
from benchmarks.workloads import WORK, data

_HERE = Path(__file__).parent
_SINGLE = (
    "single",
    "single_machine.py",
    ["implicit", "similaripy", "sparse_dot_topn", "scikit-surprise", "pandas", "pyarrow"],
)
_SPARK = ("replay", "on_spark.py", ["replay-rec[spark]"])
_PEERS = {"lenskit": ("lenskit", "with_lenskit.py", ["lenskit"]), "replay": _SPARK, "mllib": _SPARK}


def environment(name: str) -> Path:
    """The environment of a peer, made on first use."""
    folder, _, packages = _PEERS.get(name, _SINGLE)
    home = _HERE.parent / ".envs" / folder
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *packages], check=True)
        (home / "installed").touch()
    return home


def peer(name: str, shape: str, ours: Path | None = None) -> Timed:
    """The peer's own timing, as its result too. With `ours`, the two tables must agree."""
    home, script, folder = environment(name), _PEERS.get(name, _SINGLE)[1], WORK / "peer"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    command = [str(home / "bin/python"), str(_HERE / "peers" / script), name, data(shape), str(folder)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=folder)
    watched = timed(process.communicate, process.pid)
    if process.returncode:
        raise RuntimeError(f"{name} failed:\n{watched.result[1][-3000:]}")
    if ours:
        expected, found = _best_sums(ours, False), _best_sums(folder / "similarities", name == "mllib")
        np.testing.assert_allclose(found.reindex(expected.index), expected, rtol=1e-4, err_msg=f"{name} disagrees")
    result = json.loads(watched.result[0].splitlines()[-1])
    return Timed(result["seconds"], watched.gigabytes, result)


def _best_sums(path: Path, one_direction: bool) -> pd.Series:
    """The sum of the 50 best similarities of a sample of items. Unlike the ids, it does not depend on ties."""
    table = pd.read_parquet(path, columns=["lhs", "rhs", "similarity"])
    if one_direction:
        table = pd.concat([table, table.rename(columns={"lhs": "rhs", "rhs": "lhs"})])
    sampled = table.lhs % 10 == 0 if pd.api.types.is_numeric_dtype(table.lhs) else table.lhs.str.endswith("0")
    table = table[(table.lhs != table.rhs) & sampled].sort_values("similarity", ascending=False)
    return table.groupby("lhs").head(50).groupby("lhs").similarity.sum()
