"""Every measure against its dense formula and against published values, without Spark."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from r4tings import (
    EXAMPLE_RATINGS,
    TEXTBOOK_RATINGS,
    CosineSimilarityMeasurer,
    PearsonSimilarityMeasurer,
    R4tingsError,
    RatingNormalizer,
    SimilarityMeasurer,
)
from r4tings.kernels.similarity import comparison
from r4tings.stages.support.config import MEASURES
from tests import dense
from tests.support import COLUMNS, DATA, by_pair, long, measure, random_ratings, square

seeds = st.integers(0, 10**6)
options = st.fixed_dictionaries(
    {},
    optional={
        "minSupport": st.integers(1, 4),
        "significance": st.sampled_from([2.5, 5]),
        "shrinkage": st.sampled_from([3, 25]),
        "minSimilarity": st.sampled_from([-0.5, 0, 0.5]),
        "maxNeighbors": st.integers(1, 5),
    },
)


def measurer_for(name, **params):
    return (
        PearsonSimilarityMeasurer(means="corated", **params) if name == "corated_pearson" else MEASURES[name](**params)
    )


def sample(name, seed, **shape):
    shape.setdefault("density", (0.55, 0.25, 0.05)[seed % 3])
    return random_ratings(seed, **shape, **({"values": (0.0, 1.0)} if name in ("jaccard", "simple_matching") else {}))


@pytest.mark.parametrize("impute", [False, True])
@pytest.mark.parametrize("name", dense.FORMULAS)
@given(seeds, options, st.sampled_from(["user", "item"]), st.sampled_from([1, 2, 5]))
def test_measure_equals_its_formula_on_the_scalar_and_the_simd_path(name, impute, seed, params, group, blocks):
    r = sample(name, seed)
    expected = dense.similarities(r if group == "user" else r.T, name, impute, **params)
    for pulled in (lambda *_: 0), (lambda _, first, *__: len(first)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(comparison, "_worth_pulling", pulled)
            table = measure(measurer_for(name, group=group, imputeZero=impute, **params), long(r), blocks=blocks)
        assert_allclose(square(table, len(expected)), expected, atol=1e-11)
        assert all(dense.supports(r if group == "user" else r.T)[pair] == n for pair, n in by_pair(table, 3).items())


@pytest.mark.parametrize(
    ("name", "impute", "idf"),
    [("cosine", True, False), ("cosine", False, False), ("corated_pearson", False, True), ("manhattan", True, True)],
)
@given(seeds, options, st.integers(0, 40), st.sampled_from([1, 2]), st.sampled_from([2, 13]))
def test_pulled_tiles_and_segments_give_the_same(name, impute, idf, seed, params, pulled, blocks, segment_bits):
    r = sample(name, seed, users=37)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparison, "_worth_pulling", lambda _, first, *__: min(pulled, len(first)))
        patch.setattr(comparison, "_SEGMENT_BITS", segment_bits)
        patch.setattr(comparison, "_RATINGS_PER_SEGMENT", 1)
        table = measure(measurer_for(name, imputeZero=impute, idf=idf, **params), long(r), blocks=blocks)
    assert_allclose(square(table, len(r)), dense.similarities(r, name, impute, idf, **params), atol=1e-11)


def test_a_cut_table_has_no_row_for_a_pair_with_nothing_in_common(monkeypatch):
    monkeypatch.setattr(comparison, "_worth_pulling", lambda _, first, *__: len(first))
    rows = [(0, 0, 1.0), (0, 1, 1.0), (1, 0, -1.0), (1, 1, -1.0), *((n, n, 1.0) for n in range(2, 40))]
    table = measure(CosineSimilarityMeasurer(maxNeighbors=3), pd.DataFrame(rows, columns=COLUMNS))
    assert by_pair(table) == pytest.approx({(0, 1): -1, (1, 0): -1})


@given(seeds, st.sampled_from(list(dense.FORMULAS)), st.booleans())
def test_tables_are_in_range_and_the_same_from_either_side_and_transposed(seed, name, impute):
    r = sample(name, seed, density=0.55)
    s = square(measure(measurer_for(name, imputeZero=impute), long(r)), len(r))
    # A pair is computed once, from one of its sides. Which side is that follows from the ids and the sizes.
    mirrored = square(measure(measurer_for(name, imputeZero=impute), long(r[::-1])), len(r))
    assert_allclose(mirrored[::-1, ::-1], s, atol=1e-12)
    assert np.nanmax(s) <= 1 + 1e-15
    assert np.nanmin(s) >= (-1 if "cosine" in name or "pearson" in name else 0)
    assert_allclose(
        square(measure(measurer_for(name, imputeZero=impute, group="item"), long(r.T)), len(r)), s, atol=1e-12
    )


@pytest.mark.parametrize(
    "row",
    list(pd.read_csv(DATA / "pairs.csv", dtype={"lhs": str, "rhs": str}).itertuples()),
    ids=lambda row: f"{row.dataset}-{row.measure}-{row.group}-{row.imputeZero}",
)
def test_reference_pairs(row, request):
    table = pd.read_parquet(EXAMPLE_RATINGS) if row.dataset == "workbook" else request.getfixturevalue("movielens")
    # These normalizers look at one member at a time, so the two are all that matters.
    table = table[table[row.group].astype(str).isin([row.lhs, row.rhs])]
    normalizer = RatingNormalizer(method=row.normalization, group=row.group, threshold=3)
    found = measure(MEASURES[row.measure](group=row.group, imputeZero=row.imputeZero), table, normalizer)
    assert list(found.similarity) == pytest.approx([row.similarity] * 2, abs=5e-8)


@pytest.mark.parametrize(
    ("name", "group", "expected"),
    [
        ("cosine", "user", {(1, 3): 0.9561829, (2, 3): 0.9813995}),
        ("pearson", "user", {(1, 3): 0.8944272, (2, 3): 0.9384743}),
        ("adjusted_cosine", "item", {(1, 2): 0.7350832, (1, 3): 0.9116846, (6, 4): 0.8289959, (6, 5): 0.7303363}),
    ],
)
def test_textbook_similarities(name, group, expected):
    found = by_pair(measure(MEASURES[name](group=group), pd.read_csv(TEXTBOOK_RATINGS)))
    assert {pair: found[pair] for pair in expected} == pytest.approx(expected, abs=5e-8)


@pytest.mark.parametrize(
    ("measurer", "normalizer"),
    [
        (PearsonSimilarityMeasurer(), None),
        (PearsonSimilarityMeasurer(means="corated"), None),
        (CosineSimilarityMeasurer(), RatingNormalizer(method="z_score")),
    ],
)
@pytest.mark.parametrize(("flat", "count"), [(0.7, 5), (0.1, 3), (1e6 / 3, 7)])
def test_a_flat_profile_is_undefined(measurer, normalizer, flat, count):
    r = np.array([np.full(count, flat), np.arange(count), np.arange(count) ** 2])
    assert set(by_pair(measure(measurer, long(r), normalizer))) == {(1, 2), (2, 1)}


def test_one_rating_in_common_is_not_a_perfect_match():
    table = pd.DataFrame([("a", "x", 1.0), ("b", "x", 5.0)], columns=COLUMNS)
    assert by_pair(measure(CosineSimilarityMeasurer(), table)) == {("a", "b"): 0, ("b", "a"): 0}


def test_equal_rows_are_at_distance_zero_with_imputed_zeros():
    row = np.random.default_rng(0).random(50) * 100
    assert list(measure(MEASURES["euclidean"](imputeZero=True), long(np.array([row, row]))).similarity) == [1, 1]


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "mean_squared_difference"])
@given(seeds, st.sampled_from([1e7, -1e9]), st.booleans(), st.sampled_from([None, 2]), st.sampled_from([2, 13]))
def test_a_large_shared_value_does_not_swallow_a_small_distance(name, seed, large, simd, keep, segment_bits):
    r = sample(name, seed, users=20) + np.random.default_rng(seed).random()
    r[:-3, 0] = large + 0.1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparison, "_worth_pulling", lambda _, first, *__: len(first) * simd)
        patch.setattr(comparison, "_SEGMENT_BITS", segment_bits)
        patch.setattr(comparison, "_RATINGS_PER_SEGMENT", 1)
        table = measure(measurer_for(name, imputeZero=True, maxNeighbors=keep), long(r), blocks=2)
    found, expected = square(table, 20)[:-3, :-3], dense.similarities(r, name, True, maxNeighbors=keep)[:-3, :-3]
    assert_allclose(found, expected, rtol=1e-9)


def test_the_distance_beside_ten_million():
    r = np.array([[1e7, 5, 3, np.nan], [1e7, 4, np.nan, 2]])
    assert list(measure(MEASURES["euclidean"](imputeZero=True), long(r)).similarity) == pytest.approx(
        [1 / (1 + 14**0.5)] * 2
    )


@pytest.mark.parametrize("simd", [False, True])
def test_a_term_that_is_infinite_at_zero_loses_no_pair(monkeypatch, simd):
    class Ratios(SimilarityMeasurer):
        def terms(self, x, y):
            return x / y + y / x, 1

        def close(self, ratios, n):
            return 2 * n / ratios

    monkeypatch.setattr(comparison, "_worth_pulling", lambda _, first, *__: len(first) * simd)
    monkeypatch.setitem(dense.FORMULAS, "ratios", lambda x, y, w: 2 * len(x) / (x / y + y / x).sum())
    r = random_ratings(0, values=(1, 2, 5))
    assert_allclose(square(measure(Ratios(), long(r)), len(r)), dense.similarities(r, "ratios"))


def test_setting_a_default_changes_nothing_and_the_cut_is_a_param():
    r = random_ratings(1, 30, 12, 0.4)
    plain, zero, uncut = (
        square(measure(CosineSimilarityMeasurer(maxNeighbors=3, **params), long(r)), 30)
        for params in ({}, {"shrinkage": 0}, {"cutShrinkage": 0})
    )
    assert np.array_equal(plain, zero, equal_nan=True)
    assert_allclose(np.nanmax(uncut, 1), np.nanmax(dense.similarities(r), 1))
    assert not np.array_equal(np.isnan(plain), np.isnan(uncut))


@pytest.mark.parametrize("name", ["jaccard", "simple_matching"])
def test_binary_measures_refuse_stars(name):
    with pytest.raises(R4tingsError, match=r"found 5.*binary_threshold"):
        measure(MEASURES[name](), pd.read_parquet(EXAMPLE_RATINGS))


def test_a_lopsided_measure_is_refused():
    class Lopsided(SimilarityMeasurer):
        def terms(self, x, y):
            return x * y, x * x

        def close(self, xy, xx):
            return xy / xx

    with pytest.raises(R4tingsError, match="symmetric"):
        measure(Lopsided(), pd.read_parquet(EXAMPLE_RATINGS))
