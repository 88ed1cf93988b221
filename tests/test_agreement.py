"""The job, `NeighborModel` and `OnlineModel` give one answer, which is that of the dense formulas."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from r4tings import (
    CosineSimilarityMeasurer,
    NeighborModel,
    NeighborPredictor,
    NeighborRecommender,
    OnlineModel,
)
from r4tings.job.run import run
from r4tings.stages.support.config import Config
from tests import dense
from tests.support import by_pair, frame, long, random_ratings

MEASURES = [name for name in dense.FORMULAS if name != "corated_pearson"]
ID_TYPES = [
    lambda n: np.int32(n - 5),
    lambda n: f"id-{n:03}é",
    lambda n: np.int64(2**60 + n),
    lambda n: float(n),
    lambda n: Decimal(n),
]
"""Each keeps the order of the numbers, which settles ties."""
VALUES = [
    lambda random, shape: random.integers(1, 11, shape) / 2,
    lambda random, shape: random.integers(-10, 11, shape) * 1.0,
    lambda random, shape: random.normal(-3, 2, shape),
    lambda random, shape: 1e9 * random.random(shape),
]


def drawn(seed):
    """Ratings, two makers of ids, and the job's tables of Params. Every measure, id type and range comes up."""
    random, name = np.random.default_rng(seed), MEASURES[seed % len(MEASURES)]

    def some(**choices):
        return {key: values[random.integers(len(values))] for key, values in choices.items() if random.random() < 0.5}

    r = random_ratings(seed, 15, 13, 0.55, (0.0, 1.0))
    if name not in ("jaccard", "simple_matching"):
        r = r * 0 + VALUES[seed % len(VALUES)](random, r.shape)
    measurer = {"imputeZero": bool(seed % 3 == 1)} | some(
        shrinkage=[3, 25], significance=[4.0], maxNeighbors=[5, 8], minSupport=[1, 3]
    )
    predictor = some(
        weightedAverage=["simple", "z_score", "baseline"],
        k=[2, 5],
        minNeighbors=[1],
        amplification=[2.0],
        damping=[0.3],
    )
    return (
        r,
        [ID_TYPES[(seed + n) % len(ID_TYPES)] for n in (0, 2)],
        name,
        ("user", "item")[seed // 2 % 2],
        measurer,
        predictor,
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_job_and_both_models_equal_the_dense_formulas(spark, tmp_path, seed):
    r, (user_id, item_id), name, group, measurer, predictor = drawn(seed)
    turn, baseline = np.transpose if group == "item" else np.asarray, dense.biases(r)
    s = dense.similarities(turn(r), name, **measurer)
    warm = turn(dense.predictions(turn(r), s, turn(baseline), **predictor))
    predicted = np.clip(np.where(np.isnan(warm), baseline, warm), np.nanmin(r), np.nanmax(r))
    scores = np.where(np.isnan(r), turn(dense.evidence(turn(r), s, turn(baseline))), np.nan)
    scores[(scores == 0) & ~(r >= 0).any(axis=0)] = np.nan  # what nobody likes fills no list

    def labeled(table):
        return table.assign(user=[*map(user_id, table.user)], item=[*map(item_id, table.item)])

    def assert_close(found, expected):
        assert found == pytest.approx(by_pair(labeled(long(expected))), rel=1e-7, abs=1e-9 * np.nanmax(abs(expected)))

    labeled(long(r)).to_parquet(tmp_path / "r.parquet")
    tables = {
        "cleaner": {"numBlocks": 1 + seed % 3},
        "measurer": {"measure": name, "group": group, "numBlocks": 1 + seed % 2, **measurer},
        "predictor": {"topN": 13, **predictor},
    }
    run(spark, str(tmp_path / "r.parquet"), str(tmp_path / "out"), Config(tables), save_model=True)
    model, online = NeighborModel.load(str(tmp_path / "out/model")), OnlineModel.load(tmp_path / "out/model")
    users, items = [user_id(n) for n in range(15)], [item_id(n) for n in range(13)]
    histories = [{items[i]: rating for i, rating in enumerate(row) if not np.isnan(rating)} for row in r]
    served = [
        pd.DataFrame([{"user": user, **row} for user in users for row in online.recommend(user, 13)]),
        pd.DataFrame(
            [
                {"user": user, **row}
                for user, own in zip(users, histories, strict=True)
                for row in online.recommend(user, 13, own)
            ]
        ),
    ]
    lists = [pd.read_parquet(tmp_path / "out/predictions"), model.recommend(13).toPandas(), *served]
    for found in lists:
        assert_close(by_pair(found, 5), scores)
        assert_close(by_pair(found, 2), np.where(np.isnan(scores), np.nan, predicted))
        assert by_pair(found, 6) == by_pair(lists[0], 6)
    assert_close(by_pair(model.transform(frame(spark, labeled(long(predicted))[["user", "item"]]))), predicted)
    assert_close(
        {(user, row["item"]): row["prediction"] for user in users for row in online.predict(user, items)}, predicted
    )


@pytest.mark.parametrize("strategy", ["fallback", "drop"])
def test_blocked_items_and_unmeasured_users_get_one_answer(spark, ratings, tmp_path, strategy):
    stages = [CosineSimilarityMeasurer(ids=["u4"]), NeighborPredictor(blockedItems=["i5"], coldStartStrategy=strategy)]
    model = NeighborRecommender(stages=stages).fit(ratings)
    model.save(str(tmp_path / "model"))
    online, users, items = OnlineModel.load(tmp_path / "model"), ["u4", "u5", "new"], ["i3", "i5"]
    batch = by_pair(model.transform(frame(spark, [(user, item) for user in users for item in items])))
    served = {(user, row["item"]): row["prediction"] for user in users for row in online.predict(user, items)}
    assert served == pytest.approx(batch, nan_ok=True)
    assert [pair for pair, value in batch.items() if not np.isnan(value)] == [("u4", "i3")]
    assert (online.recommend("u5"), model.recommend(ids=["u5"]).count()) == ([], 0)


def test_a_side_may_be_named_in_capitals_with_histories(spark, ratings):
    model = NeighborRecommender(stages=[CosineSimilarityMeasurer(), NeighborPredictor()]).fit(ratings)
    histories = frame(spark, [("new", "i1", 3.0), ("new", "i2", 5.0)])
    lower, upper = (
        by_pair(model.recommend(2, histories=histories, rankFor=side), "score") for side in ("item", "ITEM")
    )
    assert upper == lower
    assert {user for user, _ in lower} == {"new"}
