"""Accuracy on real ratings, and agreement with Surprise. Rows 0, 5, 10, ... of a file are the test set."""

import numpy as np
import pandas as pd
import pytest
import surprise

from r4tings import (
    CosineSimilarityMeasurer,
    LatentSimilarityMeasurer,
    NeighborClusterer,
    NeighborPredictor,
    NeighborRecommender,
    PearsonSimilarityMeasurer,
    RatingNormalizer,
    spark_session,
)
from r4tings.job.tuning.splitting import Protocol
from r4tings.job.tuning.trial import Trial
from r4tings.stages.support.config import MEASURES, Config
from tests.support import frame, held_out, lists_of, measure, ndcg, rmse, serve

POPULARITY, STEAM_POPULARITY = 0.1654, 0.302


@pytest.fixture(scope="module")
def split(spark, movielens):
    train, test = held_out(movielens)
    return frame(spark, train), frame(spark, test[["user", "item"]]), test


def error(stages, split):
    train, pairs, test = split
    return rmse(NeighborRecommender(stages=stages).fit(train).transform(pairs), test)


def preset(name):
    return Config.load(name).chain().stages[1:]


def popularity(train, test, relevant):
    order, seen = (
        train.item.value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable").index,
        train.groupby("user").item.agg(set),
    )
    head = list(order[:2000])
    return ndcg(
        {
            user: [item for item in head[: 10 + len(seen.get(user, ()))] if item not in seen.get(user, ())]
            for user in test.user.unique()
        },
        test,
        relevant,
    )


def test_the_default_job(movielens, split, record_property):
    train, pairs, test = split
    assert popularity(*held_out(movielens), 4) == pytest.approx(POPULARITY, abs=1e-3)
    model = NeighborRecommender().fit(train)
    scores = rmse(model.transform(pairs), test), ndcg(lists_of(model.recommend(10)), test)
    record_property("rmse, ndcg", str(scores))
    assert scores[0] <= 0.829
    assert scores[1] >= 0.328


def test_the_default_job_on_sparse_ratings(spark, movietweetings):
    train, test = held_out(movietweetings)
    model, pairs = NeighborRecommender().fit(frame(spark, train)), frame(spark, test[["user", "item"]])
    assert ndcg(lists_of(model.recommend(10, pairs)), test, 8) >= 0.140
    assert rmse(model.transform(pairs), test) <= 1.535


@pytest.mark.parametrize(
    ("data", "name", "params", "least"),
    [
        (0, "default", {"strengthCol": "rating"}, 0.400),
        (0, "default", {}, 0.400),
        (1, "default", {"implicit": True}, 0.520),
        (0, "ranking", {}, 0.400),
        (0, "unified", {"strengthCol": "rating"}, 0.400),
        (0, "workbook-item", {"strengthCol": "rating"}, STEAM_POPULARITY),
        (0, "workbook-user", {"strengthCol": "rating"}, STEAM_POPULARITY),
    ],
)
def test_hours_and_purchases(spark, steam, data, name, params, least):
    train, test = held_out(steam[data])
    model = NeighborRecommender.fromConfig(name, **params).fit(frame(spark, train))
    assert ndcg(lists_of(model.recommend(10, frame(spark, test))), test, 0) >= least


def test_tuning_by_time_beats_what_is_trending(cli, real_data, tmp_path):
    given = ["--ratings", real_data / "movietweetings/ratings.dat", "--split=time", "--test-fraction=0.1"]
    trial = Trial(spark_session(), str(given[1]), Config.load(), Protocol("time", 0.1, None, 0, 10, None), timed=True)
    trending = next(score for score in trial.popular_yardsticks()[0] if score.name.startswith("trending")).metrics
    cli("tune", *given, "--grid=predictor.trendWeight=0.3,30", "--grid=predictor.trendHalfLife=3d")
    assert float((tmp_path / "best.toml").read_text().splitlines()[0].split()[-1]) > trending["ndcg"]


def test_the_three_stages_at_their_defaults_beat_popularity(split, record_property):
    table = CosineSimilarityMeasurer().transform(RatingNormalizer().transform(split[0]))
    score = ndcg(lists_of(NeighborPredictor(topN=10).transform(table)), split[2])
    record_property("ndcg", str(score))
    assert score > POPULARITY


@pytest.mark.parametrize("group", ["user", "item"])
@pytest.mark.parametrize("name", MEASURES)
def test_every_measurer_beats_popularity(split, name, group, record_property):
    train = (
        RatingNormalizer(method="binary_threshold", threshold=3).transform(split[0])
        if name in ("jaccard", "simple_matching")
        else split[0]
    )
    score = ndcg(
        lists_of(NeighborPredictor(topN=10, biasPasses=1).transform(MEASURES[name](group=group).transform(train))),
        split[2],
    )
    record_property("ndcg", str(score))
    assert score > POPULARITY


def test_the_unified_predictor_beats_its_parts(split, record_property):
    train, pairs, test = split
    model = NeighborRecommender(stages=preset("unified")).fit(train)
    predictor = model.stages[-1]
    shares = [{}, *({predictor.userShare: share, predictor.jointShare: 0} for share in (1, 0))]
    unified, *parts = (rmse(model.transform(pairs, params), test) for params in shares)
    record_property("rmse, users only, items only", str((unified, parts)))
    assert unified < min(parts)


def test_reduced_and_clustered_search_stay_near_exact(split, record_property):
    def pearson(**params):
        return [PearsonSimilarityMeasurer(significance=50, **params), NeighborPredictor(k=40)]

    exact = error(pearson(), split)
    reduced = error(
        [RatingNormalizer(), LatentSimilarityMeasurer(rank=30, maxNeighbors=610), NeighborPredictor(k=40)], split
    )
    probing, plain = (
        error([RatingNormalizer(), NeighborClusterer(numClusters=8, **params), *pearson()], split)
        for params in ({}, {"numProbes": 1})
    )
    record_property("exact, svd, 8 clusters, with one probe", str((exact, reduced, probing, plain)))
    assert reduced < exact + 0.01
    assert probing < plain - 0.01


@pytest.mark.parametrize(
    ("name", "measurer"),
    [
        ("cosine", CosineSimilarityMeasurer(minSupport=1)),
        ("msd", MEASURES["mean_squared_difference"](minSupport=1)),
        ("pearson", PearsonSimilarityMeasurer(means="corated", minSupport=1)),
    ],
)
@pytest.mark.parametrize("group", ["user", "item"])
def test_agreement_with_surprise(movielens, name, measurer, group):
    train, test = held_out(movielens if group == "user" else movielens[movielens.item < 1000])
    known = surprise.Dataset.load_from_df(train, surprise.Reader(rating_scale=(0.5, 5))).build_full_trainset()
    inner = pd.Series(known._raw2inner_id_users if group == "user" else known._raw2inner_id_items)
    measurer = measurer.copy().setGroup(group)
    table = measure(measurer, train)
    ours = np.eye(len(inner))
    ours[inner[table.lhs], inner[table.rhs]] = table.similarity
    for algorithm, average in (surprise.KNNBasic, "simple"), (surprise.KNNWithMeans, "mean_centering"):
        theirs = algorithm(k=20, sim_options={"name": name, "user_based": group == "user"}, verbose=False).fit(known)
        np.testing.assert_allclose(ours, theirs.sim, atol=1e-9, rtol=0)
        model, compared = serve(train, measurer, similarities=table, weightedAverage=average, minNeighbors=1), 0
        for user, item, _ in (
            test[test.user.isin(train.user) & test.item.isin(train.item)].iloc[::15].itertuples(index=False)
        ):
            u, i = known.to_inner_uid(user), known.to_inner_iid(item)
            member, raters = (u, known.ir[i]) if group == "user" else (i, known.ur[u])
            near = sorted((theirs.sim[member, other] for other, _ in raters), reverse=True)
            if near[0] > 1e-9 and (len(near) <= 20 or near[19] - near[20] > 1e-9):
                compared += 1
                assert model.predict(user, [item])[0]["prediction"] == pytest.approx(
                    theirs.predict(user, item).est, abs=1e-9
                )
        assert compared > 100
