"""The default job's table and scores against their dense formulas, in batch and online."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyspark.ml import Pipeline

from r4tings import (
    LearnedSimilarityMeasurer,
    NeighborModel,
    NeighborPredictor,
    NeighborRecommender,
    OnlineModel,
    R4tingsError,
    RatingNormalizer,
)
from r4tings.kernels.core.histogram import Histogram
from tests import dense
from tests.support import by_pair, frame, long, random_ratings, square

DAY = 86_400
KINDS = {
    "stars": ((0.5, 1, 3, 4, 5), {}),
    "thumbs": ((-1, 1, 1, 2), {}),
    "hours": (tuple(np.geomspace(0.1, 1e4, 40)), {"strengthCol": "rating"}),
    "clicks": ((1,), {"implicit": True}),
}


@given(st.integers(0, 10**6), st.sampled_from([5, 20_000]), st.integers(1, 7))
def test_percentiles_do_not_depend_on_the_blocks(seed, distinct, blocks):
    random = np.random.default_rng(seed)
    values = random.choice(random.lognormal(0, 3, distinct) - 1, 9000)
    found = Histogram.merge([*map(Histogram.of, np.array_split(values, blocks))]).percentiles(values)
    assert np.array_equal(found, Histogram.of(values).percentiles(values))
    assert_allclose(found, (pd.Series(values).rank() - 0.5) / len(values), atol=1e-12 if distinct == 5 else 0.02)


def expected_lists(r, v, weights, trend, top):
    scores = np.where(np.isnan(r), v @ np.nan_to_num(weights).T + trend, np.nan)
    return {
        (user, item): row[item]
        for user, row in enumerate(scores)
        for item in dense.best_first(np.where(row > 0, row, np.nan))[:top]
    }


@pytest.mark.parametrize(
    ("kind", "blocks", "shape", "half_life"),
    [
        ("stars", 3, (90, 45), None),
        ("thumbs", None, (40, 25), None),
        ("hours", 2, (40, 25), 20),
        ("clicks", 1, (25, 60), None),
    ],
)
def test_the_table_and_its_lists_equal_the_formulas(spark, tmp_path, kind, blocks, shape, half_life):
    (values, columns), params = KINDS[kind], {"maxNeighbors": 7, "regParam": 2, "dropout": 0.2}
    r = random_ratings(3, *shape, 3 / np.arange(3, 3 + shape[1]) ** 0.9, values)
    ages = np.random.default_rng(0).integers(0, 90, shape)
    ages -= ages[~np.isnan(r)].min()
    rows = long(r).assign(timestamp=1000 * (1_700_000_000 - DAY * ages[~np.isnan(r)]))
    v = votes = dense.preferences(r)
    if half_life:
        decayed, votes = v * 2.0 ** (-ages / half_life), v * 2.0 ** (-ages / 3)
        v = decayed * np.linalg.norm(v) / np.linalg.norm(decayed)
    decay = [{"halfLife": f"{half_life}d"}, {"trendHalfLife": "3d"}] if half_life else [{}, {}]
    stages = [
        RatingNormalizer(method="baseline", numBlocks=blocks, **columns),
        LearnedSimilarityMeasurer(numBlocks=blocks, **params, **decay[0]),
        NeighborPredictor(trendWeight=0.3, topN=4, **decay[1]),
    ]
    model, weights = NeighborRecommender(stages=stages).fit(frame(spark, rows)), dense.learned(r, v, **params)
    assert_allclose(square(model.similarities, shape[1], "weight"), weights, atol=1e-12)
    if not columns:
        residuals = np.nan_to_num(dense.similarities((r - dense.biases(r)).T, imputeZero=True, shrinkage=25))
        assert_allclose(square(model.similarities, shape[1]), residuals + 0 * weights, atol=1e-12)

    expected = expected_lists(r, v, weights, 0.3 * votes.sum(0) / votes.sum(), 4)
    model.save(str(tmp_path / "model"))
    loaded, online = NeighborModel.load(str(tmp_path / "model")), OnlineModel.load(tmp_path / "model")
    served = pd.DataFrame([{"user": user, **row} for user in range(len(r)) for row in online.recommend(user, 4)])
    piped = Pipeline(stages=stages).fit(frame(spark, rows)).transform(frame(spark, rows))
    for lists in piped.toPandas(), loaded.recommend(4).toPandas(), served:
        assert by_pair(lists[lists.score > 0], 5) == pytest.approx(expected)
    pairs = frame(spark, list(expected))
    assert by_pair(loaded.explain(pairs, "score").groupBy("user", "item").sum("contribution")) == pytest.approx(
        expected
    )
    if columns:
        assert by_pair(loaded.transform(pairs)) == pytest.approx(expected)
        assert by_pair(served, 2) == by_pair(served, 5)
    if not half_life:
        history = {item: value for item, value in enumerate(r[0]) if not np.isnan(value)}
        assert online.recommend(history=history, n=4) == online.recommend(0, 4)


def test_a_table_of_the_default_job_through_pandas_gives_the_same_lists(spark, ratings):
    table, predictor = LearnedSimilarityMeasurer(regParam=1).transform(ratings), NeighborPredictor(topN=3)
    expected = by_pair(predictor.transform(table), "score")
    assert expected != by_pair(predictor.copy().setPercentiles(False).transform(table), "score")
    assert (
        by_pair(predictor.setRatings(ratings).setGroup("item").transform(frame(spark, table.toPandas())), "score")
        == expected
    )


def test_a_half_life_needs_its_unit_and_dates(ratings):
    with pytest.raises(R4tingsError, match="such as 30d"):
        NeighborPredictor(halfLife=30)
    recommender = NeighborRecommender(stages=[LearnedSimilarityMeasurer(), NeighborPredictor(halfLife="30d")])
    with pytest.raises(R4tingsError, match="no column 'timestamp'"):
        recommender.fit(ratings)
    with pytest.raises(R4tingsError, match="needs dates"):
        recommender.fit(ratings.selectExpr("*", "20240131 AS timestamp"))
    with pytest.raises(R4tingsError, match="Cannot read the time 'soon'"):
        recommender.fit(ratings.selectExpr("*", "'soon' AS timestamp"))
