"""Metrics against values worked out by hand, and splits."""

from math import inf, log2, nan, sqrt

import pandas as pd
import pytest

from r4tings import R4tingsError, RatingEvaluator, TopNEvaluator, random_split, time_split, user_split
from tests.support import by_pair, frame, long, random_ratings


def ranked(spark, **lists):
    rows = [(user, item, place + 1) for user, items in lists.items() for place, item in enumerate(items)]
    return frame(spark, pd.DataFrame(rows[::-1], columns=["user", "item", "rank"]))


def test_errors_come_with_coverage(spark):
    scored = spark.createDataFrame(
        [(4.0, 1.0), (2.0, 3.0), (5.0, nan), (1.0, None), (None, 3.0)], "rating double, prediction double"
    )
    assert RatingEvaluator().metrics(scored) == pytest.approx({"rmse": sqrt(5), "mae": 2, "coverage": 0.5})
    assert RatingEvaluator().evaluate(scored.where("rating = 5")) == inf
    assert [RatingEvaluator(metricName=name).isLargerBetter() for name in ("rmse", "coverage")] == [False, True]


def test_list_metrics(spark):
    lists = ranked(spark, a="wxyz", b="yxw", nobody="w")
    test = frame(
        spark, [("a", "w", 5), ("a", "y", 4), ("a", "z", 4), ("a", "v", 4), ("a", "x", 1), ("b", "x", 4), ("c", "x", 2)]
    )
    train = frame(
        spark,
        [
            (user, item)
            for item, users in {"w": "abcd", "x": "ab", "y": "a", "z": "a", "v": "a"}.items()
            for user in users
        ],
    )
    assert TopNEvaluator(k=3, relevantFrom=4, test=test, train=train).metrics(lists) == pytest.approx(
        {
            "precision": (2 / 3 + 1 / 3) / 2,
            "recall": (2 / 4 + 1) / 2,
            "ndcg": ((1 + 1 / 2) / (1 + 1 / log2(3) + 1 / 2) + 1 / log2(3)) / 2,
            "map": ((1 + 2 / 3) / 3 + 1 / 2) / 2,
            "mrr": (1 + 1 / 2) / 2,
            "catalog_coverage": 3 / 5,
            "novelty": (3 * 0 + 2 * 1 + 2 * 2) / 7,
        }
    )


def test_a_user_with_no_list_counts(spark):
    test = frame(spark, [("b", "x", 5), ("a", "y", 5), ("a", "x", 5)])
    assert TopNEvaluator(test=test).evaluate(ranked(spark, a="xy")) == 0.5
    with pytest.raises(R4tingsError, match="No test rating is relevant"):
        TopNEvaluator(test=test, relevantFrom=6).evaluate(ranked(spark, a="xy"))


def test_splits_part_the_rows_whatever_their_order(spark):
    table = long(random_ratings(0, 40, 20)).assign(timestamp=lambda rows: rows.index[::-1])
    ratings, shuffled = frame(spark, table), frame(spark, table.sample(frac=1, random_state=0)).repartition(3)
    tests = {}
    for split in random_split, user_split, time_split:
        train, test = (set(by_pair(part)) for part in split(ratings, 0.25))
        assert (train | test, train & test) == (set(by_pair(table)), set())
        assert 0.18 < len(test) / len(table) < 0.32
        assert set(by_pair(split(shuffled, 0.25)[1])) == test
        tests[split] = test
    assert tests[time_split] == set(by_pair(table.head(len(tests[time_split]))))
    assert set(by_pair(random_split(ratings, 0.25, seed=1)[1])) != tests[random_split]
    assert user_split(ratings, 0.99)[0].count() == 40
    latest = user_split(ratings, 0.25, timestampCol="timestamp")[1]
    assert set(by_pair(table.groupby("user").head(1))) <= set(by_pair(latest))


def test_times_that_cannot_be_ordered_and_ids_that_cannot_match_are_refused(spark):
    table = pd.DataFrame({"user": 1, "item": [1, 2], "timestamp": ["2024-01-05", "01/05/2025"]})
    for split in time_split, user_split:
        with pytest.raises(R4tingsError, match="'01/05/2025'"):
            split(frame(spark, table), timestampCol="timestamp")
    with pytest.raises(R4tingsError, match="'user' is string in the lists but bigint"):
        TopNEvaluator(test=frame(spark, table)).evaluate(ranked(spark, a="xy"))
