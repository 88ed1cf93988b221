"""Prediction, ranking and explanation against dense formulas, through the online model and without Spark."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from r4tings import (
    TEXTBOOK_RATINGS,
    AdjustedCosineSimilarityMeasurer,
    CosineSimilarityMeasurer,
    PearsonSimilarityMeasurer,
    R4tingsError,
    R4tingsWarning,
)
from tests import dense
from tests.support import COLUMNS, long, measure, random_ratings, serve, square

seeds, groups = st.integers(0, 10**6), st.sampled_from(["user", "item"])
averages = st.one_of(
    st.fixed_dictionaries({"weightedAverage": st.sampled_from(["simple", "vote"])}),
    st.fixed_dictionaries(
        {
            "weightedAverage": st.sampled_from(["mean_centering", "z_score", "baseline"]),
            "minSimilarity": st.sampled_from([-1, 0, 0.3]),
        }
    ),
)
weighing = st.fixed_dictionaries(
    {
        "k": st.integers(2, 6),
        "minNeighbors": st.integers(1, 2),
        "amplification": st.sampled_from([1, 2.5]),
        "damping": st.sampled_from([0, 0.4]),
    }
)
ranking = st.fixed_dictionaries(
    {
        "rankBy": st.sampled_from(["evidence", "prediction"]),
        "idf": st.booleans(),
        "coldStartStrategy": st.sampled_from(["fallback", "nan", "drop"]),
    }
)


@pytest.mark.parametrize("group", ["user", "item"])
@pytest.mark.parametrize("density", [0.01, 0.3])
def test_skipping_hopeless_tiers_changes_no_list(group, density):
    random = np.random.default_rng(0)
    r = random_ratings(0, 150, 1500, density * 20 / (random.permutation(1500) + 20) ** 0.9)
    measurer, turn = (
        CosineSimilarityMeasurer(group=group, imputeZero=True, maxNeighbors=30),
        np.transpose if group == "item" else np.asarray,
    )
    s, model = square(measure(measurer, long(r)), len(turn(r))), serve(long(r), measurer, coldStartStrategy="nan")
    scores = turn(dense.evidence(turn(r), s, turn(dense.biases(r))))
    for user, row in enumerate(np.where(np.isnan(r) & (scores > 0), scores, np.nan)):
        assert [cell["item"] for cell in model.recommend(user, 5)] == dense.best_first(row * 1e3)[:5]


def fitted(seed, group, shift=0, **params):
    """The model, the ratings, and a function that gives a dense formula's users x items."""
    r, measurer = random_ratings(seed) + shift, PearsonSimilarityMeasurer(group=group)
    turn = np.transpose if group == "item" else np.asarray
    s = square(measure(measurer, long(r)), len(turn(r)))
    return (
        serve(long(r), measurer, **params),
        r,
        lambda formula, **more: turn(formula(turn(r), s, turn(dense.biases(r)), **more)),
    )


def with_table(rows, similarities, **params):
    table = pd.DataFrame(
        [("u", peer, similarity, 1) for peer, similarity in similarities.items()],
        columns=["lhs", "rhs", "similarity", "support"],
    )
    return serve(pd.DataFrame(rows, columns=COLUMNS), CosineSimilarityMeasurer(), similarities=table, **params)


def predicted(model, user, *items):
    return [row["prediction"] for row in model.predict(user, items)]


@given(seeds, groups, averages, weighing)
def test_predictions_equal_the_formula(seed, group, average, weights):
    model, r, formula = fitted(seed, group, **average, **weights)
    expected = formula(dense.predictions, **average, **weights)
    rows = [model.predict(user, range(r.shape[1])) for user in range(len(r))]
    clipped = np.clip(np.where(np.isnan(expected), dense.biases(r), expected), np.nanmin(r), np.nanmax(r))
    assert_allclose([[cell["prediction"] for cell in row] for row in rows], clipped, atol=1e-10)
    assert [[cell["source"] for cell in row] for row in rows] == np.where(
        np.isnan(expected), "fallback", "neighbors"
    ).tolist()


@given(seeds, groups, ranking, st.sampled_from([0, -2]))
def test_lists_equal_the_formula(seed, group, params, shift):
    model, r, formula = fitted(seed, group, shift, **params)
    counts, warm, likes = (~np.isnan(r)).sum(0), formula(dense.predictions), (r >= 0).sum(0)
    scores = (
        warm
        if params["rankBy"] == "prediction"
        else np.where(formula(dense.evidence) > 0, formula(dense.evidence), np.nan)
    )
    scores = np.where(np.isnan(r) & ~(np.isnan(warm) & (params["coldStartStrategy"] == "drop")), scores, np.nan)
    scores *= np.log(len(r) / counts) if params["idf"] else 1
    for user, row in enumerate(scores):
        ranked = dense.best_first(row)[:3]
        popular = [
            item
            for item in dense.best_first(np.where(np.isnan(r[user]) & (likes > 0), likes, np.nan))
            if item not in ranked
        ]
        filled = popular[: 3 - len(ranked)] if params["coldStartStrategy"] == "fallback" else []
        found = model.recommend(user, 3)
        assert [cell["item"] for cell in found] == ranked + filled
        assert [cell["rank"] for cell in found] == list(range(1, len(found) + 1))
        assert [cell["source"] == "popular" for cell in found] == [False] * len(ranked) + [True] * len(filled)
        assert_allclose([cell["score"] for cell in found], [*row[ranked], *[0] * len(filled)], atol=1e-11)


@given(seeds, groups, st.sampled_from([0, 7]), st.sampled_from([0, 1]))
def test_the_constants_of_trust_are_params(seed, group, shrinkage, exponent):
    trust = {"trustShrinkage": shrinkage, "trustExponent": exponent}
    model, _, formula = fitted(seed, group, **trust)
    for row in model.recommend(0, 3):
        assert row["score"] == pytest.approx(formula(dense.evidence, **trust)[0, row["item"]])


@given(seeds, groups, ranking)
def test_a_top_2_is_the_start_of_the_top_5(seed, group, params):
    model, r, _ = fitted(seed, group, **params)
    for user in range(len(r)):
        assert [row["item"] for row in model.recommend(user, 2)] == [
            row["item"] for row in model.recommend(user, 5)[:2]
        ]


@given(seeds, groups, averages, weighing, ranking, st.booleans())
def test_an_explanation_adds_up(seed, group, average, weights, params, reveal):
    model, r, _ = fitted(seed, group, -1, **average, **weights, **params)
    for user in range(4):
        for of, rows in ("score", model.recommend(user, 4)), ("prediction", model.predict(user, range(r.shape[1]))):
            for row in rows:
                parts = model.explain(user, row["item"], of=of, reveal_peers=reveal)
                assert sum(part["contribution"] for part in parts) == pytest.approx(np.nan_to_num(row[of]), abs=1e-10)
                named = [part["neighbor"] is not None for part in parts if part["part"] == "neighbor"]
                assert set(named) <= {reveal or group == "item"}


@given(seeds, st.sampled_from(["simple", "mean_centering", "z_score", "vote"]))
def test_item_based_is_user_based_transposed(seed, average):
    r = random_ratings(seed)
    users, items = (
        serve(long(m), CosineSimilarityMeasurer(group=g), weightedAverage=average, coldStartStrategy="nan")
        for m, g in ((r, "user"), (r.T, "item"))
    )
    assert_allclose(
        [predicted(users, u, *range(r.shape[1])) for u in range(len(r))],
        np.transpose([predicted(items, i, *range(len(r))) for i in range(r.shape[1])]),
        atol=1e-12,
    )


@pytest.mark.parametrize(
    ("measurer", "params", "expected"),
    [
        (PearsonSimilarityMeasurer(), {"weightedAverage": "simple"}, [6.4879843, 4]),
        (PearsonSimilarityMeasurer(), {"clip": False}, [3.3463953, 0.8584110]),
        (PearsonSimilarityMeasurer(), {}, [3.3463953, 1]),
        (AdjustedCosineSimilarityMeasurer(group="item"), {"weightedAverage": "simple"}, [3, 1]),
    ],
)
def test_textbook_predictions(measurer, params, expected):
    assert predicted(serve(pd.read_csv(TEXTBOOK_RATINGS), measurer, k=2, **params), 3, 1, 6) == pytest.approx(
        expected, abs=5e-8
    )


def test_many_good_ratings_outrank_two_perfect_ones():
    rows = [(f"fan{n}", item, 5.0) for n in range(2) for item in ("a", "b", "obscure")]
    rows += [
        (f"viewer{n}", item, rating) for n in range(50) for item, rating in (("a", 5.0), ("b", 4.0), ("solid", 4.5))
    ]
    table = pd.DataFrame([*rows, ("u", "a", 5.0), ("u", "b", 4.5)], columns=COLUMNS)
    for group in ("user", "item"):
        assert [row["item"] for row in serve(table, CosineSimilarityMeasurer(group=group)).recommend("u", 2)] == [
            "solid",
            "obscure",
        ]


def test_a_list_is_as_long_as_the_unseen_items_allow():
    table = pd.DataFrame(
        [("u", "x", 4.0), ("u", "y", 2.0), ("v", "x", 5.0), ("v", "y", 1.0), ("v", "z", 3.0)], columns=COLUMNS
    )
    assert [row["item"] for row in serve(table, CosineSimilarityMeasurer()).recommend("u", 3)] == ["z"]


@pytest.mark.parametrize("group", ["user", "item"])
def test_a_rating_is_not_its_own_evidence(group):
    r = np.array([[1.0, 4, 4], [4, 4, 4], [4, 4, 4]])
    assert predicted(
        serve(long(r), CosineSimilarityMeasurer(group=group), weightedAverage="simple"), 0, 0
    ) == pytest.approx([4])


def test_a_peer_without_the_item_takes_no_weight():
    rows = [("u", "a", 1.0), ("u", "b", 3.0), ("v", "a", 1.0), ("v", "x", 5.0), ("w", "a", 2.0)]
    assert predicted(with_table(rows, {"v": 0.5, "w": 0.5}, minNeighbors=1), "u", "x") == [2 + 2]


def test_negative_peers_divide_by_the_absolute_sum():
    rows = [("u", "a", 3.0), ("v", "a", 3.0), ("v", "x", 5.0), ("w", "a", 5.0), ("w", "x", 1.0)]
    assert predicted(with_table(rows, {"v": 0.5, "w": -0.5}, minSimilarity=-1), "u", "x") == [
        3 + (0.5 * 1 + 0.5 * 2) / 1
    ]
    with pytest.raises(R4tingsError, match="'simple' has no center"):
        with_table(rows, {"v": 0.5}, minSimilarity=-1, weightedAverage="simple")


def test_allowed_and_blocked_items_apply_before_the_cut():
    model, _, _ = fitted(3, "item")
    full = [row["item"] for row in model.recommend(0, 5)]
    assert [row["item"] for row in model.recommend(0, 2, blocked=full[:1])] == full[1:3]
    assert [row["item"] for row in model.recommend(0, 2, allowed=full[2:])] == full[2:4]


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ({0: float("nan")}, "not a finite number"),
        ({"0": 3}, "bigint in the ratings but string"),
        ([0], "must be a dict"),
    ],
)
def test_a_bad_history_is_refused(history, message):
    with pytest.raises(R4tingsError, match=message):
        fitted(0, "item")[0].recommend(history=history)


@pytest.mark.parametrize("group", ["user", "item"])
def test_an_unknown_user_or_an_empty_history_gets_popular_items(group):
    model, r, _ = fitted(0, group)
    for rows in model.recommend(999, 3), model.recommend(history={}, n=3):
        assert [(row["item"], row["source"]) for row in rows] == [
            (item, "popular") for item in dense.best_first((~np.isnan(r)).sum(0) * 1.0)[:3]
        ]
    assert predicted(model, 999, 999) == pytest.approx([np.nanmean(r)])


def test_a_string_is_one_id_and_an_unknown_block_list_is_pointed_out():
    table = long(random_ratings(3, items=14)).astype({"item": str})
    model = serve(table, CosineSimilarityMeasurer(group="item"))
    assert [row["item"] for row in model.predict(0, "12")] == ["12"]
    assert [row["item"] for row in model.recommend(history={"1": 5}, allowed="12")] == ["12"]
    with pytest.warns(R4tingsWarning, match="blockedItems"):
        serve(table, CosineSimilarityMeasurer(), blockedItems=["1,2"])
