"""The Estimator, its model, saving, and serving."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from numpy.testing import assert_allclose
from pyspark.ml.recommendation import ALS
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit
from pyspark.sql import functions as F

from r4tings import (
    CosineSimilarityMeasurer,
    NeighborModel,
    NeighborPredictor,
    NeighborRecommender,
    OnlineModel,
    PearsonSimilarityMeasurer,
    R4tingsError,
    RatingEvaluator,
    RatingNormalizer,
    RegressionSimilarityMeasurer,
    TopNEvaluator,
)
from r4tings.stages.support.config import Config
from tests import dense
from tests.support import by_pair, frame, lists_of, long, random_ratings, square

R = random_ratings(7, 30, 20, 0.4)


@pytest.fixture(scope="module")
def train(spark):
    return frame(spark, long(R))


@pytest.fixture(scope="module")
def model(train):
    return NeighborRecommender().fit(train)


def test_its_default_stages_are_the_default_job():
    job = Config.load().chain().stages[1:]
    job[-1].setTopN(None)
    for ours, theirs in zip(NeighborRecommender().getStages(), job, strict=True):
        assert [ours.valueOf(param.name) for param in ours.params] == [
            theirs.valueOf(param.name) for param in ours.params
        ]


def test_transform_keeps_rows_and_columns_and_reads_only_ids(spark, model):
    test = spark.createDataFrame(
        [(0, 1, 5.0, "a"), (0, 1, 1.0, "b"), (3, 99, 2.0, "c"), (99, 2, 3.0, "d"), (None, 2, 3.0, "e")],
        "user int, item long, rating double, `a.b` string",
    )
    scored = model.transform(test)
    assert scored.dtypes == [*test.dtypes, ("prediction", "double")]
    expected = {row["a.b"]: row["prediction"] for row in scored.collect()}
    assert np.isfinite([expected[note] for note in "abcd"]).all()
    assert np.isnan(expected["e"])
    for spoiled in test.withColumn("rating", F.rand(0)), test.withColumn("rating", F.lit(None)), test.drop("rating"):
        assert {row["a.b"]: row["prediction"] for row in model.transform(spoiled).collect()} == pytest.approx(
            expected, nan_ok=True
        )
    assert model.transform(test, {model.coldStartStrategy: "drop"}).count() == 2
    with pytest.raises(R4tingsError, match="user ids are bigint in the ratings but string here"):
        model.transform(test.withColumn("user", F.col("user").cast("string")))


def test_recommendations_have_the_shape_of_als(spark, train):
    ratings = train.selectExpr("int(user) AS userId", "int(item) AS movieId", "rating")
    als = ALS(userCol="userId", itemCol="movieId", maxIter=1, numUserBlocks=1, numItemBlocks=1).fit(ratings)
    model, some = (
        NeighborRecommender(userCol="userId", itemCol="movieId").fit(ratings),
        ratings.where("userId = 3 or movieId < 0").limit(1),
    )
    for method, args, rows in (
        ("AllUsers", [], 30),
        ("AllItems", [], 20),
        ("UserSubset", [some], 1),
        ("ItemSubset", [some], 1),
    ):
        ours, theirs = (getattr(fitted, f"recommendFor{method}")(*args, 3) for fitted in (model, als))
        assert ours.dtypes == theirs.dtypes
        scores = [[entry["rating"] for entry in row["recommendations"]] for row in ours.collect()]
        assert len(scores) == rows
        assert all(len(line) == 3 and line == sorted(line, reverse=True) for line in scores)


def test_a_known_history_under_a_new_id_gets_the_same_list(model, train):
    known = model.recommend(5, ids=[4]).drop("user")
    assert_df_equality(
        model.recommend(5, histories=train.where("user = 4").withColumn("user", F.lit(1000))).drop("user"),
        known,
        ignore_row_order=True,
    )


@pytest.mark.parametrize(
    "measurer", [CosineSimilarityMeasurer(group="item", imputeZero=True), PearsonSimilarityMeasurer(maxNeighbors=8)]
)
def test_online_answers_are_the_batchs(spark, train, measurer, tmp_path):
    model = NeighborRecommender(
        stages=[RatingNormalizer(method="baseline"), measurer, NeighborPredictor(weightedAverage="baseline", k=4)]
    ).fit(train)
    model.save(str(tmp_path / "model"))
    online, history = OnlineModel.load(tmp_path / "model"), {1: 5.0, 2: 0.5, 7: 4.0, 9: 2.0, 555: 1.0}

    def same(rows, batch):
        pd.testing.assert_frame_equal(
            pd.DataFrame(rows),
            pd.DataFrame([row.asDict() for row in batch.drop("user").collect()]),
            check_dtype=False,
            atol=1e-11,
            rtol=0,
        )

    for user, given in (3, None), (3, history):
        histories = given and frame(spark, [(user, *entry) for entry in given.items()])
        lists = online.recommend(user, 4, history=given)
        same(lists, model.recommend(4, [user], histories))
        same(
            online.explain(user, lists[0]["item"], given),
            model.explain(frame(spark, [(user, lists[0]["item"])]), histories=histories),
        )
    predicted = by_pair(model.transform(frame(spark, [(3, 0), (3, 777)])))
    assert [row["prediction"] for row in online.predict(3, [777, 0])] == pytest.approx(
        [predicted[3, 777], predicted[3, 0]]
    )


def test_saving_over_the_model_just_loaded_loses_nothing(model, tmp_path):
    path, expected = str(tmp_path / "model"), lists_of(model.recommend(3))
    model.save(path)
    loaded = NeighborModel.load(path)
    with pytest.raises(R4tingsError, match="overwrite"):
        loaded.save(path)
    loaded.write().overwrite().save(path)
    assert lists_of(loaded.recommend(3)) == expected
    # A stock Pipeline or validator deletes its folder before it saves what it holds.
    shutil.rmtree(path)
    loaded.save(path)
    assert lists_of(NeighborModel.load(path).recommend(3)) == expected
    assert {file.suffix for file in tmp_path.rglob("*") if file.is_file()} <= {".parquet", ".crc", ""}


WITHOUT_PYSPARK = """
import json, sys
sys.modules.update(dict.fromkeys(["pyspark", "py4j", "pandas", "threadpoolctl"]))
from r4tings import OnlineModel
print(json.dumps(OnlineModel.load(sys.argv[1]).recommend(history={1: 5.0, 2: 0.5, 7: 4.0}, n=3)))
"""


def test_a_model_is_served_without_java_or_pyspark(spark, train, tmp_path):
    stages = [RatingNormalizer(method="z_score"), PearsonSimilarityMeasurer(), NeighborPredictor()]
    model = NeighborRecommender(stages=stages).fit(train)
    model.save(str(tmp_path / "model"))
    env = {name: os.environ[name] for name in os.environ if name.startswith("NUMBA")}
    done = subprocess.run([sys.executable, "-c", WITHOUT_PYSPARK, tmp_path / "model"], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    expected = model.recommend(3, histories=frame(spark, [(99, 1, 5.0), (99, 2, 0.5), (99, 7, 4.0)]))
    assert {(99, row["item"]): row["score"] for row in json.loads(done.stdout)} == pytest.approx(
        by_pair(expected, "score")
    )


def test_a_newer_format_or_no_model_is_refused(tmp_path):
    with pytest.raises(R4tingsError, match="no saved r4tings model"):
        OnlineModel.load(tmp_path)
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "part-00000").write_text('{"formatVersion": 99}')
    with pytest.raises(R4tingsError, match="Upgrade r4tings"):
        OnlineModel.load(tmp_path)


def test_a_cross_validator_tunes_inner_params_and_its_model_outlives_the_input(spark, tmp_path):
    # Users with a single rating are unseen in the fold that validates it.
    pd.concat([long(R), pd.DataFrame({"user": range(100, 110), "item": 0, "rating": 3.0})]).to_parquet(
        tmp_path / "in.parquet", index=False
    )
    recommender = NeighborRecommender()
    grid = ParamGridBuilder().addGrid(recommender.getStages()[1].maxNeighbors, [1, 10]).build()
    tuned = CrossValidator(
        estimator=recommender, estimatorParamMaps=grid, evaluator=RatingEvaluator(), numFolds=2, seed=1
    ).fit(spark.read.parquet(str(tmp_path / "in.parquet")))
    assert np.isfinite(tuned.avgMetrics).all()
    assert abs(tuned.avgMetrics[0] - tuned.avgMetrics[1]) > 1e-4
    assert tuned.bestModel.stages[1].getMaxNeighbors() == [1, 10][np.argmin(tuned.avgMetrics)]
    tuned.save(str(tmp_path / "tuned"))
    expected = tuned.transform(frame(spark, [(0, 1)])).first()["prediction"]
    (tmp_path / "in.parquet").unlink()
    code = (
        "import r4tings, sys; from pyspark.ml.tuning import CrossValidatorModel as M; spark = r4tings.spark_session();"
        "print(M.load(sys.argv[1]).transform(spark.sql('SELECT 0L user, 1L item')).first()['prediction'])"
    )
    printed = subprocess.run([sys.executable, "-c", code, tmp_path / "tuned"], capture_output=True, text=True)
    assert float(printed.stdout or "nan") == pytest.approx(expected), printed.stderr


def test_a_validation_split_tunes_for_ranking(train):
    recommender = NeighborRecommender(rankDepth=3)
    grid = ParamGridBuilder().addGrid(recommender.getStages()[2].idf, [False, True]).build()
    tuned = TrainValidationSplit(
        estimator=recommender, estimatorParamMaps=grid, evaluator=TopNEvaluator(k=3), seed=1
    ).fit(train)
    assert 0 < min(tuned.validationMetrics) < max(tuned.validationMetrics) < 1


@pytest.mark.parametrize("blocks", [None, 3])
def test_learned_weights_equal_a_dense_ridge_regression(train, blocks):
    table = RegressionSimilarityMeasurer(maxNeighbors=6, regParam=2, numBlocks=blocks).transform(
        RatingNormalizer().transform(train)
    )
    x, expected = np.nan_to_num(R) / np.nanmax(R), dense.similarities(R.T, imputeZero=True, maxNeighbors=6)
    for item, row in enumerate(expected):
        candidates = x[:, ~np.isnan(row)]
        row[~np.isnan(row)] = np.linalg.solve(candidates.T @ candidates + 2 * np.eye(6), candidates.T @ x[:, item])
    assert_allclose(square(table, 20), expected, atol=1e-12)
    plain = np.nan_to_num(R) @ np.nan_to_num(expected).T
    scores = by_pair(NeighborPredictor(topN=1).transform(table), "score")
    assert scores == pytest.approx({pair: plain[pair] for pair in scores})


def test_the_default_recommender_finds_neighbors_among_clicks(train):
    clicks = NeighborRecommender(implicit=True).fit(train.drop("rating"))
    assert all(row["score"] > 0 for row in clicks.recommend(1).collect())


def test_the_wrong_kind_of_object_is_named(spark, tmp_path):
    NeighborRecommender().save(str(tmp_path / "saved"))
    for load in NeighborModel.load, OnlineModel.load:
        with pytest.raises(R4tingsError, match="holds a NeighborRecommender"):
            load(str(tmp_path / "saved"))
    for call in NeighborRecommender().fit, CosineSimilarityMeasurer().transform:
        with pytest.raises(R4tingsError, match="createDataFrame"):
            call(long(R))
