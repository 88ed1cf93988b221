"""Quantities, events, thumbs and other data that is not stars, through the commands and from Python."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from pyspark.ml import Pipeline

from r4tings import (
    CosineSimilarityMeasurer,
    NeighborModel,
    NeighborPredictor,
    NeighborRecommender,
    OnlineModel,
    R4tingsError,
    RatingCleaner,
    RatingEvaluator,
    RatingNormalizer,
    random_split,
    time_split,
    user_split,
)
from r4tings.job.tuning.splitting import Protocol
from r4tings.job.tuning.trial import Trial
from r4tings.stages.support.config import Config
from tests.support import DATA, by_pair, frame

FIELD = DATA / "field"
WEIGHTS = ["--event-col=event", "--event-weights=view=1,addtocart=3,transaction=5"]


@pytest.fixture
def job(cli, tmp_path):
    def run(name, *flags, status=0):
        return cli(
            "run", "--ratings", FIELD / name, "--output", tmp_path / "out", "--save-model", *flags, status=status
        )

    return run


def test_quantities_add_up_and_returns_are_taken_off(job, cli, tmp_path):
    assert re.search("--rating-col.*--strength-col.*--event-col.*--implicit", job("quantities.csv", status=2))
    job("quantities.csv", "--strength-col=Quantity", "--half-life=30d")
    assert by_pair(pd.read_parquet("out/model/ratings"))["41000", "39999Z"] == 29
    lists = pd.read_parquet("out/predictions")
    assert (lists.prediction == lists.score).all()
    assert re.search(r"bought \w+, quantity \d", cli("explain", "--output", tmp_path / "out", "--user=41000"))


def test_events_add_up_by_their_weights(job):
    assert "'transaction' has no weight" in job(
        "event-types.csv", WEIGHTS[0], "--event-weights=view=1,addtocart=3", status=2
    )
    job("event-types.csv", *WEIGHTS)
    assert by_pair(pd.read_parquet("out/model/ratings"))["500", "9999"] == 10
    online = OnlineModel.load("out/model")
    assert online.recommend(history={"9000": ["view", "addtocart"]}) == online.recommend(history={"9000": 4})


def test_events_in_a_pipeline_are_weighed_once(spark):
    rows = [
        ("a", "x", "view"),
        ("a", "x", "buy"),
        ("a", "y", "view"),
        ("b", "x", "view"),
        ("b", "z", "skip"),
        ("c", "z", "buy"),
    ]
    events = frame(spark, pd.DataFrame(rows, columns=["user", "item", "kind"]))
    params = {"eventCol": "kind", "eventWeights": {"view": 1, "buy": 5, "skip": 0}}
    cleaned, counts = RatingCleaner(**params).clean(events)
    assert (by_pair(cleaned), counts["no_strength"]) == (
        {("a", "x"): 6, ("a", "y"): 1, ("b", "x"): 1, ("c", "z"): 5},
        1,
    )
    stages = [
        RatingNormalizer(**params),
        CosineSimilarityMeasurer(group="item", imputeZero=True),
        NeighborPredictor(topN=1),
    ]
    expected = by_pair(NeighborRecommender(stages=stages).fit(events).recommend(1))
    assert expected["b", "y"] > 0
    for rows in events, cleaned.where("true"):
        assert by_pair(Pipeline(stages=stages).fit(rows).transform(rows)) == expected


@pytest.mark.parametrize(("repeats", "expected"), [(None, 2), ("latest", 2), ("mean", 3), ("sum", 9), ("max", 6)])
def test_repeats_merge_as_asked_and_a_missing_value_never_counts(spark, repeats, expected):
    rows = [
        ("a", "x", 1, 1),
        ("a", "x", 6, 2),
        ("a", "x", 2, 3),
        ("a", "x", -1, 4),
        ("b", "x", -1, 1),
        ("b", "x", -1, 2),
    ]
    ratings = frame(spark, pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"]))
    assert by_pair(RatingCleaner(repeats=repeats, missing=-1).transform(ratings)) == {
        ("a", "x"): expected,
        ("b", "x"): -1,
    }


@pytest.mark.parametrize("settings", [[], ["--set=measurer.measure=cosine", "--set=measurer.imputeZero=true"]])
def test_what_everyone_dislikes_fills_no_list(job, settings):
    job("thumbs.csv", *settings)
    assert "flop" not in [row["item"] for row in OnlineModel.load("out/model").recommend("new", 100)]


def test_a_missing_value_is_seen_but_not_rated(job, spark, tmp_path):
    job("minus-one-unrated.csv", "--missing", "-1")
    rows, lists = pd.read_csv(FIELD / "minus-one-unrated.csv", dtype=str), pd.read_parquet("out/predictions")
    assert not set(by_pair(rows)) & set(by_pair(lists))
    outsider = next(user for user in rows.user_id if (user, "99") not in by_pair(rows))
    served = OnlineModel.load("out/model").predict(outsider, "99")[0]["prediction"]
    assert served >= 8
    assert NeighborModel.load(str(tmp_path / "out/model")).transform(frame(spark, [(outsider, "99")])).first()[
        2
    ] == pytest.approx(served)


def test_a_grid_of_zeros_and_ones_is_strengths(job):
    assert "--strength-col" in job("zero-one-grid.csv", status=2)
    job("zero-one-grid.csv", "--strength-col=rating")
    bought = pd.read_csv(FIELD / "zero-one-grid.csv").query("rating == 1")
    assert json.loads(Path("out/summary.json").read_text())["counts"]["ratings"] == len(bought)
    assert set(pd.read_parquet("out/predictions").user) == set(bought.customer)


def test_clicks_have_scores_and_no_ratings_to_evaluate(spark, ratings):
    model, cell = NeighborRecommender(implicit=True).fit(ratings), frame(spark, [("u4", "i3", 5.0)])
    score, parts = by_pair(model.recommend(10), "score")["u4", "i3"], model.explain(cell).toPandas()
    assert (model.transform(cell).first()["prediction"], parts.contribution.sum()) == pytest.approx((score, score))
    assert (parts.contribution != 0).all()
    with pytest.raises(R4tingsError, match="TopNEvaluator"):
        RatingEvaluator().evaluate(model.transform(cell))


def trial(spark, path, edits=(), split="user", **protocol):
    return Trial(spark, str(path), Config.load(None, edits), Protocol(split, 0.2, None, 0, 10, None, **protocol))


def test_every_test_row_of_counts_is_relevant_but_not_of_stars(spark):
    counts, stars = (
        trial(spark, FIELD / "play-counts.tsv"),
        trial(spark, FIELD / "minus-one-unrated.csv", ["input.missing=-1"]),
    )
    assert (counts.relevant, counts.hits) == (None, counts.held_out)
    assert (stars.relevant, 0 < stars.hits < stars.held_out) == (9.25, True)


@pytest.mark.parametrize(("name", "draw"), [("user", user_split), ("random", random_split)])
def test_the_commands_hold_out_what_the_split_functions_do(spark, name, draw):
    path = FIELD / "play-counts.tsv"
    split = trial(spark, path, ["cleaner.numBlocks=3"], name)
    train, test = draw(split.train.frame.union(split.test))
    assert (by_pair(split.train.frame), by_pair(split.test)) == (by_pair(train), by_pair(test))
    assert split.train.counts["kept"] + split.held_out == len(path.read_text().splitlines()) - 1


def test_als_is_left_out_of_a_large_split_unless_it_is_asked_for(spark, monkeypatch):
    monkeypatch.setattr("r4tings.job.tuning.trial.ALS_ROWS", 100)
    split = trial(spark, FIELD / "repeat-purchases.csv", ["input.implicit=true"])
    monkeypatch.setattr(split, "popular_yardsticks", lambda: ([], None))
    names = [[score.name for score in split.yardsticks(asked)] for asked in (None, False, True)]
    assert names == [[], [], ["ALS, implicit"]]


def test_rows_are_split_by_time_before_repeats_are_merged(spark):
    split = trial(spark, FIELD / "repeat-purchases.csv", ["input.implicit=true"], "time")
    assert split.train.counts["kept"] == 161  # the pairs in the first 184 of 230 rows
    dated = trial(spark, FIELD / "repeat-purchases.csv", ["input.implicit=true"], at="2022-02-03")
    assert dated.train.counts["kept"] == 165
    assert split.held_out > 0 == split.test.join(split.train.frame, ["user", "item"]).count()


def test_splits_at_a_date_and_by_each_users_last_rows(spark):
    days = [(user, day, f"2024-03-0{day} 12:00") for user in "ab" for day in range(1, 6)] + [("c", 1, "2024-03-04")]
    rows = frame(spark, pd.DataFrame(days, columns=["user", "item", "timestamp"]))
    latest = {(user, day) for user in "ab" for day in (4, 5)}
    assert set(by_pair(time_split(rows, at="2024-03-04")[1])) == latest | {("c", 1)}
    assert set(by_pair(user_split(rows, timestampCol="timestamp", last=2)[1])) == latest


def test_new_users_get_the_popular_items_and_are_counted_apart(cli, tmp_path):
    old = [(f"u{n}", item, "2024-01-01") for n in range(12) for item in ("hit", f"niche{n % 4}")]
    later = [*((f"new{n}", "hit", "2024-02-01") for n in range(3)), ("u0", "niche1", "2024-02-01")]
    pd.DataFrame(old + later, columns=["user", "item", "date"]).to_csv("r.csv", index=False)
    printed = cli("evaluate", "--ratings", tmp_path / "r.csv", "--implicit", "--split-at=2024-02-01")
    head, *rows = (re.split(r" {2,}", line.strip()) for line in printed.splitlines()[:5])
    assert [row[0] for row in rows] == ["default", "popularity", "trending, 7d", "ALS, implicit"]
    assert {row[1 + head.index("nDCG new")] for row in rows} == {"1.0000"}
    assert "4 are relevant: all of them" in printed
    assert "3 are new" in printed
    page = Path("report.html").read_text()
    assert (page.count("<svg"), "RMSE" in page, " rated " in page) == (2, False, False)
