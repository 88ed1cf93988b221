"""What earlier releases stored opens whole. The fixtures are as release 0.1.0 wrote them: never regenerate them."""

import pandas as pd
import pytest
from pyspark.ml import PipelineModel

from r4tings import NeighborModel, NeighborPredictor, NeighborRecommender, OnlineModel
from r4tings.job.explain import Question, explain
from tests.support import FORMAT_1, by_pair, frame

pytestmark = pytest.mark.portable

JOB = FORMAT_1 / "job"


def assert_same_lists(found, expected):
    for column in ("prediction", "score", "rank"):
        at = list(expected.columns).index(column)
        assert by_pair(found, at) == pytest.approx(by_pair(expected, at))


def online_lists(path, n):
    model = OnlineModel.load(path)
    return pd.DataFrame([{"user": f"u{user}", **row} for user in range(1, 6) for row in model.recommend(f"u{user}", n)])


def test_a_user_based_model(spark):
    model, history = NeighborModel.load(str(FORMAT_1 / "model")), {"i1": 3.0, "i2": 5.0, "i4": 0.5}
    assert (model.ratings.count(), model.similarities.count(), model.stages[-1].getK()) == (30, 20, 3)
    assert by_pair(model.transform(frame(spark, [("u4", "i3")])))["u4", "i3"] == pytest.approx(1.9600040, abs=5e-8)
    batch = model.recommend(2, histories=frame(spark, [("new", *entry) for entry in history.items()]))
    served = OnlineModel.load(FORMAT_1 / "model").recommend(history=history, n=2)
    assert {("new", row["item"]): row["score"] for row in served} == pytest.approx(by_pair(batch, "score"))


def test_a_pipeline_of_stages(ratings):
    predicted = PipelineModel.load(str(FORMAT_1 / "pipeline")).transform(ratings)
    assert by_pair(predicted)["u4", "i3"] == pytest.approx(3.3887394, abs=5e-8)


def test_a_pipeline_that_holds_a_learned_model(spark):
    expected, folder = pd.read_csv(FORMAT_1 / "learned-lists.csv"), FORMAT_1 / "learned-pipeline"
    assert_same_lists(PipelineModel.load(str(folder)).stages[0].recommend(2), expected)
    (model,) = folder.glob("stages/*")
    assert_same_lists(online_lists(model, 2), expected)
    table, ratings = (spark.read.parquet(str(model / name)) for name in ("similarities", "ratings"))
    assert_same_lists(NeighborPredictor(ratings=ratings, topN=2, minNeighbors=1).transform(table), expected)


def test_a_jobs_output_and_its_estimator(spark, ratings):
    expected = pd.read_parquet(JOB / "predictions")
    assert_same_lists(NeighborModel.load(str(JOB / "model")).recommend(10), expected)
    assert_same_lists(online_lists(JOB / "model", 10), expected)
    recommender = NeighborRecommender.load(str(FORMAT_1 / "recommender"))
    assert_same_lists(recommender.fit(ratings).recommend(10), expected)
    predictor = recommender.getStages()[-1].setRatings(ratings).setTopN(10)
    assert_same_lists(predictor.transform(spark.read.parquet(str(JOB / "similarities"))), expected)
    lines = list(explain(lambda: spark, str(JOB), Question("u4", "i3")))
    assert f"  prediction {by_pair(expected)['u4', 'i3']:.4f}" in lines
