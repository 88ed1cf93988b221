"""What holds for every stage: Params, copying, saving, and clear errors."""

import inspect
import json
import re

import numpy as np
import pytest
from pyspark.sql import functions as F

import r4tings
from r4tings import CosineSimilarityMeasurer, NeighborPredictor, R4tingsError, RatingNormalizer
from r4tings.stages.params import Configurable, Option
from tests.support import ROOT

pytestmark = pytest.mark.portable

CLASSES = [
    kind
    for kind in (getattr(r4tings, name) for name in r4tings.__all__)
    if inspect.isclass(kind) and issubclass(kind, Configurable) and not inspect.isabstract(kind)
]
STAGES = [kind for kind in CLASSES if hasattr(kind, "transform") and not kind.__name__.endswith(("Model", "Predictor"))]
TRIES = [
    True,
    np.int64(3),
    0.25,
    "ITEM",
    "z_score",
    "mean_centering",
    "corated",
    "pca",
    "column",
    "drop",
    "prediction",
    "mae",
    "recall",
    ["a", "b"],
    "30d",
    "sum",
    {"view": 1},
]


def accepted(option):
    """Some value that this Param takes."""
    for value in TRIES:
        try:
            return value, option.typeConverter(value)
        except R4tingsError:
            continue
    raise AssertionError(option.name)


@pytest.mark.parametrize("kind", CLASSES)
def test_every_param_has_accessors_a_keyword_and_a_check(kind):
    for option in (param for param in kind().params if isinstance(param, Option)):
        title, (value, stored) = option.name[0].upper() + option.name[1:], accepted(option)
        stage = kind()
        assert getattr(stage, f"get{title}")() == option.default
        assert getattr(stage, f"set{title}")(value) is stage
        assert (
            getattr(stage, f"get{title}")()
            == getattr(kind(**{option.name: value}), f"get{title}")()
            == json.loads(json.dumps(stored))
        )
        assert getattr(stage, f"set{title}")(None).valueOf(option.name) == option.default
        with pytest.raises(R4tingsError, match=f"^{option.name} must be"):
            getattr(stage, f"set{title}")(object())


@pytest.mark.parametrize("kind", [kind for kind in CLASSES if kind is not r4tings.NeighborModel])
def test_copies_and_saved_stages_keep_their_params(spark, kind, tmp_path):
    values = {param.name: accepted(param)[1] for param in kind().params if isinstance(param, Option)}
    stage = kind(**values)
    assert stage.copy({stage.userCol: "other"}).getUserCol() == "other"
    stage.save(str(tmp_path / "stage"))
    for twin in stage.copy(), kind.load(str(tmp_path / "stage")):
        assert (twin.uid, {name: twin.valueOf(name) for name in values}) == (stage.uid, values)


@pytest.mark.parametrize("kind", STAGES)
def test_every_stage_refuses_empty_input_and_missing_columns(ratings, kind):
    with pytest.raises(R4tingsError, match="no ratings"):
        kind().transform(ratings.where("false"))
    with pytest.raises(R4tingsError, match=r"no column 'users' in the ratings. Did you mean 'user'. Set userCol"):
        kind(userCol="users").transform(ratings)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda r: r.union(r.where("user = 'u2' and item = 'i4'")), r"1 row repeating .*\('u2', 'i4'\).*RatingCleaner"),
        (lambda r: r.withColumn("user", F.expr("nullif(user, 'u5')")), "4 rows with a null id.*RatingCleaner"),
        (lambda r: r.withColumn("rating", F.lit(float("nan"))), "NaN or infinite"),
        (lambda r: r.withColumn("rating", F.lit(None).cast("double")), "every rating is null"),
        (lambda r: r.withColumn("rating", F.lit("good")), "holds string values.*labels"),
        (lambda r: r.withColumn("user", F.rand()), "float that is not a whole number"),
        (lambda r: r.withColumn("user", F.lit(2.0**53)), "may have lost digits"),
        (lambda r: r.withColumn("user", F.current_date()), "id column 'user' holds date"),
        (lambda r: r.withColumn("rating", F.lit(-1e200)), "past the limit of 1e.50"),
    ],
)
def test_faulty_ratings_are_refused(ratings, spoil, message):
    with pytest.raises(R4tingsError, match=message):
        CosineSimilarityMeasurer().transform(spoil(ratings))


def test_params_that_do_not_fit_are_refused(ratings, tmp_path):
    with pytest.raises(R4tingsError, match="Did you mean 'maxNeighbors'"):
        CosineSimilarityMeasurer(maxNeighbours=3)
    with pytest.raises(R4tingsError, match="needs a threshold"):
        RatingNormalizer(method="binary_threshold").transform(ratings)
    with pytest.raises(R4tingsError, match="give setRatings its path"):
        NeighborPredictor(ratings=ratings).save(str(tmp_path / "stage"))
    with pytest.raises(R4tingsError, match="put a measurer before it"):
        NeighborPredictor().transform(ratings)
    with pytest.raises(R4tingsError, match="None of the ids"):
        CosineSimilarityMeasurer(group="item", ids=["u1"]).transform(ratings)


def test_a_request_that_cannot_finish_is_refused(spark):
    crowd = spark.range(1_000_000).selectExpr("id % 65000 AS user", "id div 65000 AS item", "1.0D + id % 7 AS rating")
    with pytest.raises(R4tingsError, match=r"4,224,935,000 rows .* 220 GB .* 50 GB.*maxNeighbors.*force=true"):
        CosineSimilarityMeasurer().transform(crowd)


def test_ids_under_a_collation_are_refused(spark, ratings):
    if spark.version < "4":
        pytest.skip("collations came with Spark 4")
    with pytest.raises(R4tingsError, match="drop the collation"):
        CosineSimilarityMeasurer().transform(ratings.withColumn("user", F.collate("user", "UTF8_LCASE")))


def test_force_insists(ratings, monkeypatch):
    monkeypatch.setattr("r4tings.steps.limits.LEAST_BYTES", 10)
    monkeypatch.setattr("r4tings.steps.limits.BYTES_PER_RATING", 1)
    with pytest.raises(R4tingsError, match="force=true"):
        CosineSimilarityMeasurer().transform(ratings)
    assert CosineSimilarityMeasurer(force=True).transform(ratings).count() == 20


LAYERS = [
    "errors",
    "choices",
    "bundled",
    "synthetic kernels",
    "recipe",
    "engine",
    "io",
    "steps",
    "stages",
    "evaluation online session",
    "job",
    "api",
    "cli",
    "__main__",
]


def test_importing_needs_nothing_that_only_posix_has():
    posix = "fcntl|pwd|grp|resource|termios|pty|tty|syslog"
    for file in (ROOT / "r4tings").rglob("*.py"):
        assert not re.search(f"^(import|from) ({posix})\\b", file.read_text(), re.MULTILINE), file


def test_imports_point_one_way():
    level = {name: n for n, names in enumerate(LAYERS) for name in names.split()}
    for file in (ROOT / "r4tings").rglob("*.py"):
        layer, source = file.relative_to(ROOT / "r4tings").parts[0].removesuffix(".py"), file.read_text()
        if layer != "__init__":
            assert all(level[name] <= level[layer] for name in re.findall(r"(?:from|import) r4tings\.(\w+)", source)), (
                file
            )
        if layer in ("kernels", "recipe"):
            assert not re.search("(from|import) pyspark", source), file
