"""`r4tings explain` on a saved model says without Spark what it says with it."""

import shutil

import numpy as np
import pytest

from r4tings import R4tingsError, run_job
from r4tings.job.explain import Question, explain
from tests.support import frame, long, random_ratings

ROWS = long(random_ratings(3, 25, 14, 0.4))
ROWS["timestamp"] = 1.7e9 + 86_400.0 * np.random.default_rng(0).integers(0, 60, len(ROWS))
CONFIGS = {
    "default": {"measurer": {"measure": "learned", "group": "item"}, "predictor": {"halfLife": "9d", "topN": 3}},
    "users": {
        "normalizer": {},
        "measurer": {"measure": "pearson", "group": "user"},
        "predictor": {"weightedAverage": "baseline", "idf": True, "blockedItems": [2], "topN": 3},
    },
}


def no_spark():
    pytest.fail("Spark was asked for.")


@pytest.fixture(scope="module")
def outputs(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explained")
    for name, config in CONFIGS.items():
        run_job(frame(spark, ROWS), config, folder / name, saveModel=True)
    (folder / "titles.csv").write_text("id;title\r\n" + "".join(f'{n};"Part {n}; é"\r\n' for n in range(14)))
    return folder


@pytest.mark.parametrize("name", CONFIGS)
def test_the_answer_is_the_one_that_spark_gives(spark, outputs, tmp_path, name):
    titles = shutil.copy(outputs / "titles.csv", tmp_path / "titles.data")
    bare = shutil.copytree(outputs / name, tmp_path / "out", ignore=shutil.ignore_patterns("profile.parquet"))
    for user, item in ("4", None), ("99", "3"):
        lines = explain(no_spark, str(outputs / name), Question(user, item, str(outputs / "titles.csv"), None, True))
        assert lines == explain(lambda: spark, str(bare), Question(user, item, str(titles), None, True))
        assert "; é [" in lines[1]


def test_unknown_and_blocked_items_and_similar_ones(outputs):
    assert "bias estimate" in explain(no_spark, str(outputs / "default"), Question("4", str(2**40)))[-1]
    assert explain(no_spark, str(outputs / "users"), Question("4", "2"))[-1] == "  no prediction"
    assert explain(no_spark, str(outputs / "default"), Question(None, "3"))[0] == "Similar to 3"
    with pytest.raises(R4tingsError, match="no similar items for 'x'"):
        explain(no_spark, str(outputs / "default"), Question(None, "x"))


def test_the_profile_of_another_model_is_not_used(outputs, tmp_path):
    mixed = shutil.copytree(outputs / "default", tmp_path / "out")
    shutil.copy(outputs / "users/profile.parquet", mixed)
    with pytest.raises(pytest.fail.Exception, match="Spark was asked for"):
        explain(no_spark, str(mixed), Question("4"))


@pytest.mark.parametrize("part", ["model/ratings", "model/similarities", "predictions"])
def test_a_changed_byte_is_named(outputs, tmp_path, part):
    damaged = shutil.copytree(outputs / "default", tmp_path / "out")
    for file in damaged.glob(f"{part}/part-*"):
        content = bytearray(file.read_bytes())
        content[40] ^= 1
        file.write_bytes(content)
    with pytest.raises(R4tingsError, match=f"damaged.*{part}|{part} is damaged"):
        explain(no_spark, str(damaged), Question("4"))
