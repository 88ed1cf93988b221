"""What a column means travels in its name and in Params, not in metadata or in which object it is."""

import numpy as np
import pytest
from pyspark.sql import functions as F

from r4tings import (
    CosineSimilarityMeasurer,
    LatentSimilarityMeasurer,
    NeighborPredictor,
    NeighborRecommender,
    OnlineModel,
    R4tingsError,
    RatingNormalizer,
    RegressionSimilarityMeasurer,
)
from tests import dense
from tests.support import by_pair, frame, long, random_ratings, square

pytestmark = pytest.mark.portable

R = random_ratings(11, 16, 12, 0.5)


@pytest.fixture(scope="module")
def train(spark):
    return frame(spark, long(R))


def test_normalized_ratings_are_measured_without_their_metadata(spark, train):
    normalized = RatingNormalizer().transform(train)
    for rows in normalized.fillna(0), frame(spark, normalized.toPandas()):
        table = CosineSimilarityMeasurer().transform(rows)
        np.testing.assert_allclose(square(table, len(R)), dense.similarities(dense.centered(R)), atol=1e-11)
    fitted = NeighborRecommender(stages=[CosineSimilarityMeasurer(), NeighborPredictor()]).fit(rows)
    assert by_pair(fitted.similarities) == by_pair(table)


def test_a_normalizer_keeps_repeated_clicks_and_rows_with_no_rating(spark):
    clicks = frame(spark, [("a", "x"), ("a", "x"), ("b", "y")])
    assert sorted(RatingNormalizer(implicit=True, method="none").transform(clicks).collect()) == [
        (*row, 1.0) for row in sorted(clicks.collect())
    ]
    ratings = spark.createDataFrame(
        [("a", "x", 1), ("a", "y", 4), ("b", "z", None)], "user string, item string, rating int"
    )
    twice = RatingNormalizer(method="min_max", ratingCol="centered").transform(
        RatingNormalizer(outputCol="centered").transform(ratings)
    )
    assert twice.dtypes[:3] == ratings.dtypes
    assert sorted(twice.collect()) == [("a", "x", 1, -1.5, 0), ("a", "y", 4, 1.5, 1), ("b", "z", None, None, None)]


@pytest.mark.parametrize(
    "measurer", [RegressionSimilarityMeasurer(regParam=1), LatentSimilarityMeasurer(rank=3, group="item")]
)
def test_a_table_through_pandas_gives_the_same_lists(spark, train, measurer):
    table, predictor = measurer.transform(train), NeighborPredictor(topN=3)
    expected = by_pair(predictor.transform(table), "score")
    returned = spark.createDataFrame(table.toPandas())
    assert by_pair(predictor.setRatings(train).setGroup("item").transform(returned), "score") == expected


@pytest.mark.parametrize("how", ["squared", "support"])
def test_the_similarity_column_is_read_as_given(train, how):
    table, s, support = CosineSimilarityMeasurer().transform(train), dense.similarities(R), dense.supports(R)
    predictor = NeighborPredictor(k=3, clip=False, similarityCol="support" if how == "support" else None)
    if how == "squared":
        table, s = table.withColumn("similarity", F.col("similarity") ** 2), s**2
    else:
        s = np.where(np.isnan(s), np.nan, support)
    expected = by_pair(long(np.where(np.isnan(R), dense.predictions(R, s, None, k=3), np.nan)))
    assert by_pair(predictor.transform(table)) == pytest.approx(expected)
    if how == "support":
        model = NeighborRecommender(stages=[CosineSimilarityMeasurer(), predictor]).fit(train)
        assert by_pair(model.transform(frame(train.sparkSession, list(expected)))) == pytest.approx(expected)


def test_with_two_normalizers_all_three_ways_compare_the_first(spark, train, tmp_path):
    stages = [
        RatingNormalizer(method="z_score", outputCol="first"),
        RatingNormalizer(method="min_max", outputCol="second"),
        CosineSimilarityMeasurer(),
        NeighborPredictor(topN=3),
    ]
    model = NeighborRecommender(stages=stages).fit(train.where("user != 3"))
    model.save(str(tmp_path / "model"))
    history = {item: rating for item, rating in enumerate(R[3]) if not np.isnan(rating)}
    online = {(3, row["item"]): row["score"] for row in OnlineModel.load(tmp_path / "model").recommend(3, 3, history)}
    assert by_pair(model.recommend(3, histories=train.where("user = 3")), "score") == pytest.approx(online)
    rows = train
    for stage in stages[:3]:
        rows = stage.transform(rows)
    assert by_pair(stages[3].transform(rows).where("user = 3"), "score") == pytest.approx(online)
    np.testing.assert_allclose(
        square(rows, len(R)), dense.similarities(dense.centered(R) / dense.deviation(R)), atol=1e-11
    )


def test_a_recommenders_stages_share_their_columns(train):
    stages = [RatingNormalizer(ratingCol="rating"), CosineSimilarityMeasurer(ratingCol="hours"), NeighborPredictor()]
    with pytest.raises(R4tingsError, match="CosineSimilarityMeasurer reads other columns"):
        NeighborRecommender(stages=stages).fit(train.withColumn("hours", F.lit(1)))
