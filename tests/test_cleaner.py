import logging

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline

from r4tings import CosineSimilarityMeasurer, NeighborPredictor, R4tingsError, RatingCleaner, RatingNormalizer
from tests.support import by_pair, frame


def test_every_row_dropped_or_merged_is_counted(spark):
    rows = [
        ("a", "x", 1.0, 9),
        ("a", "x", 4.0, 10),
        ("a", "x", 2.0, 10),
        ("a", "x", None, 11),
        ("b", "x", 0.0, None),
        (None, "x", 3.0, 1),
        ("b", "y", np.nan, 1),
        ("b", "z", -np.inf, 1),
    ]
    ratings = spark.createDataFrame(rows, "user string, item string, rating double, timestamp int")
    cleaned, counts = RatingCleaner().clean(
        ratings.selectExpr("user", "item", "rating", "string(timestamp) AS timestamp")
    )
    assert (by_pair(cleaned), cleaned.columns) == ({("a", "x"): 3, ("b", "x"): 0}, ratings.columns)
    assert counts == {
        "read": 8,
        "null_id": 1,
        "empty_rating": 1,
        "not_finite": 2,
        "repeated": 2,
        "over_cap": 0,
        "too_rare": 0,
        "kept": 2,
    }
    assert by_pair(RatingCleaner().transform(ratings.drop("timestamp")))["a", "x"] == pytest.approx(7 / 3)
    with pytest.raises(R4tingsError, match=r"'01/02/2024' could be .* --time-format"):
        RatingCleaner().transform(ratings.selectExpr("user", "item", "rating", "'01/02/2024' AS timestamp"))


@pytest.mark.parametrize("repeated", [False, True])
def test_cleaning_and_fitting_read_the_source_once(spark, repeated):
    visits = spark.sparkContext.accumulator(0)

    def counted(batches):
        for batch in batches:
            visits.add(len(batch))
            yield batch

    rows = [("a", "x", 1.0), ("a", "y", 2.0), ("b", "x", 4.0), *[("b", "x", 2.0)] * repeated]
    source = frame(spark, rows)
    stages = [RatingCleaner(), RatingNormalizer(), CosineSimilarityMeasurer(), NeighborPredictor(topN=1)]
    assert len(Pipeline(stages=stages).fit(source).transform(source.mapInArrow(counted, source.schema)).collect()) == 1
    assert visits.value == len(rows)


def test_other_columns_follow_the_row_that_is_kept(spark):
    rows = [("a", "x", 1, 9, ["old"]), ("a", "x", 4, 10, ["new"]), ("a", "y", 2, 1, None), ("b", "y", 3, 1, [])]
    ratings = spark.createDataFrame(rows, "user string, item string, rating int, timestamp int, tags array<string>")
    assert sorted(RatingCleaner(numBlocks=3).transform(ratings).collect()) == rows[1:]
    assert RatingCleaner(minPerUser=2).transform(ratings).collect() == rows[1:3]
    assert RatingCleaner().transform(ratings.where("timestamp != 9")).dtypes == ratings.dtypes


def test_text_that_is_not_a_rating_is_quoted(spark):
    with pytest.raises(R4tingsError, match="'five' is not a rating"):
        RatingCleaner().transform(frame(spark, [("a", "x", "4"), ("a", "y", "five")]))


def test_minimum_counts_hold_after_each_others_drops(spark):
    rows = [(user, item, 1.0) for user, items in {"a": "xy", "b": "xyz", "c": "zw"}.items() for item in items]
    cleaned, counts = RatingCleaner(minPerUser=2, minPerItem=2).clean(frame(spark, rows))
    assert (set(by_pair(cleaned)), counts["too_rare"]) == ({(user, item) for user in "ab" for item in "xy"}, 3)


def test_one_account_that_rates_everything(spark, caplog):
    rows = [(0, item, 1.0 + item % 5) for item in range(20_000)] + [(user, 0, 3.0) for user in range(1, 5_000)]
    ratings = frame(spark, pd.DataFrame(rows, columns=["user", "item", "rating"]))
    with caplog.at_level(logging.INFO, "r4tings"):
        table = CosineSimilarityMeasurer(group="item", imputeZero=True, maxNeighbors=5).transform(ratings)
    assert "199,990,000 pairs of ratings" in caplog.text
    assert table.count() == 100_000
    capped = [
        set(by_pair(RatingCleaner(maxPerUser=50, seed=seed).transform(rows)))
        for seed, rows in ((1, ratings), (1, ratings.repartition(3)), (2, ratings))
    ]
    assert len(capped[0]) == 50 + 4_999
    assert capped[0] == capped[1] != capped[2]


def test_repeated_booleans_and_decimals_merge_to_their_mean(spark):
    ratings = frame(spark, [("a", "x", True), ("a", "x", False), ("b", "x", True)])
    for kind in "boolean", "decimal(2, 1)":
        cleaned = RatingCleaner().transform(ratings.withColumn("rating", ratings["rating"].cast(kind)))
        assert by_pair(cleaned) == {("a", "x"): 0.5, ("b", "x"): 1}
