"""Clustered and reduced neighborhoods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from r4tings import CosineSimilarityMeasurer, LatentSimilarityMeasurer, NeighborClusterer, R4tingsError
from r4tings.engine.planning import Demand, Plan, Scope
from r4tings.kernels.core.sparse import from_cells, stack
from r4tings.kernels.similarity.comparison import Members
from r4tings.kernels.similarity.dense import DenseSearch
from r4tings.kernels.similarity.reduction import as_rows, top_eigenvectors
from tests import dense
from tests.support import by_pair, frame, long, random_ratings, square

R = random_ratings(2, 25, 18, 0.5)


def cosines(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit @ unit.T + np.diag(np.full(len(unit), np.nan))


def planted(groups=4, members=120, others=80):
    random = np.random.default_rng(0)
    tastes = random.integers(1, 6, (groups, others))[np.arange(members) % groups]
    return np.where(random.random(tastes.shape) < 0.25, tastes + random.normal(0, 0.5, tastes.shape), np.nan)


def test_one_cluster_gives_the_unclustered_table(ratings):
    clustered = CosineSimilarityMeasurer(clusterCol="cluster").transform(
        NeighborClusterer(numClusters=1).transform(ratings)
    )
    assert sorted(clustered.collect()) == sorted(CosineSimilarityMeasurer().transform(ratings).collect())


@pytest.mark.parametrize("group", ["user", "item"])
def test_planted_groups_are_recovered_and_only_probed_clusters_searched(spark, group):
    r = planted()
    ratings = frame(spark, long(r if group == "user" else r.T))
    clustered = NeighborClusterer(group=group, numClusters=4, numProbes=2).transform(ratings)
    probes = dict(clustered.select(group, "cluster_probes").distinct().collect())
    assert (
        len({(member % 4, found[0]) for member, found in probes.items()})
        == len({found[0] for found in probes.values()})
        == 4
    )

    again = NeighborClusterer(group=group, numClusters=4, numProbes=2, numBlocks=3).transform(ratings.repartition(5))
    assert dict(again.select(group, "cluster_probes").distinct().collect()) == probes

    searched = np.array([[probes[b][0] in probes[a] for b in range(len(r))] for a in range(len(r))])
    measurer = CosineSimilarityMeasurer(group=group, clusterCol="cluster")
    for rows in clustered, clustered.where("true"):
        assert_allclose(
            square(measurer.transform(rows), len(r)), np.where(searched, dense.similarities(r), np.nan), atol=1e-12
        )


def test_any_column_can_name_the_clusters(spark):
    table = long(R).assign(country=lambda rows: rows.user.map(lambda user: ["kr", "fr", None][user % 3]))
    found = CosineSimilarityMeasurer(clusterCol="country").transform(frame(spark, table))
    assert set(by_pair(found)) == {(a, b) for a, b in by_pair(long(dense.similarities(R))) if a % 3 == b % 3 < 2}
    with pytest.raises(R4tingsError, match="several values in 'country'"):
        CosineSimilarityMeasurer(clusterCol="country", group="item").transform(frame(spark, table))


def test_empty_clusters_do_no_harm(spark):
    twins = frame(spark, long(np.tile([1.0, 2, 3], (6, 1))))
    assert (
        CosineSimilarityMeasurer(clusterCol="cluster")
        .transform(NeighborClusterer(numClusters=5).transform(twins))
        .count()
        == 30
    )


def test_a_huge_cluster_is_split_into_tasks_by_its_size():
    scope = Scope(np.ones(100_000, bool), (np.arange(100_000) < 10).astype(np.int32)[:, None])
    plan = Plan.make(np.full(100_000, 100.0), scope, Demand(2e11, 1e10), 100, blocks=None)
    assert len(plan.partitions) > 16
    assert max(map(len, plan.batches)) < 20_000


@pytest.mark.parametrize(
    ("method", "fill", "group", "blocks"),
    [
        ("svd", "row", "user", None),
        ("svd", "column", "item", None),
        ("pca", "row", "item", 2),
        ("pca", "column", "user", None),
    ],
)
def test_reduced_similarities_equal_a_dense_decomposition(spark, method, fill, group, blocks):
    r = R if group == "user" else R.T
    filled = np.where(np.isnan(r), np.nanmean(r, int(fill == "row"), keepdims=True), r)
    filled -= filled.mean(0) * (method == "pca")
    expected = cosines(filled @ np.linalg.svd(filled)[2][:4].T)
    measurer = LatentSimilarityMeasurer(method=method, fill=fill, group=group, rank=4, maxNeighbors=7, numBlocks=blocks)
    for row in expected:
        row[dense.best_first(row)[7:]] = np.nan
    assert_allclose(square(measurer.transform(frame(spark, long(R))), len(r)), expected, atol=1e-9)


def test_the_unbiased_variant_equals_its_formula(spark):
    centered, rated = np.nan_to_num(dense.centered(R, 0)), ~np.isnan(R)
    basis = np.linalg.eigh(centered.T @ centered / np.maximum(dense.supports(R.T), 1))[1][:, :-4:-1]
    vectors = (
        LatentSimilarityMeasurer(method="unbiased", rank=3)
        .vectors(frame(spark, long(R)))
        .toPandas()
        .sort_values("user")
    )
    assert_allclose(
        abs(np.stack(vectors.vector)), abs(np.nan_to_num(R) @ basis / rated.sum(1, keepdims=True)), atol=1e-9
    )


def test_mean_filling_misorders_covariances_and_the_unbiased_variant_does_not(spark):
    first = np.array([1.0, 7] * 6)
    # Item 1 follows item 0 exactly but is seldom rated. Item 2 follows it loosely and is always rated.
    r = np.stack(
        [first, np.where(np.arange(12) < 4, first, np.nan), np.array([2, 6, 2, 6, 3, 5, 1, 7, 5, 3, 1, 7.0])], axis=1
    )
    # Three users who rated one item each, the same amount above its mean, read off the first component.
    probes = np.where(np.eye(3), 5.0, np.nan)
    ratings, loadings = frame(spark, long(np.vstack([r, probes]))), {}
    for method in ("unbiased", "pca"):
        vectors = dict(LatentSimilarityMeasurer(method=method, fill="column", rank=1).vectors(ratings).collect())
        loadings[method] = [abs(vectors[user][0]) for user in (13, 14)]
    assert loadings["unbiased"][0] > loadings["unbiased"][1]
    assert loadings["pca"][0] < loadings["pca"][1]


def test_the_tiled_search_finds_the_exact_neighbors():
    vectors = np.random.default_rng(0).normal(size=(700, 5))
    vectors[3] = 0
    rows = np.arange(700, dtype=np.int32)
    search = DenseSearch(5, 1e-9, -2, 4)
    a, b = (
        Members(part, part, [as_rows(from_cells([], [], [], 700).take(part), vectors[part])], True)
        for part in (rows[:400], rows[400:])
    )
    found = search.merge(stack([lists for task in ([a], [b], [a, b]) for lists in search(task, np.ones(5))], 700))
    with np.errstate(invalid="ignore"):
        assert found.columns.tolist() == [other for row in cosines(vectors) for other in dense.best_first(row)[:4]]


def test_subspace_iteration_converges_where_it_is_not_exact():
    spectrum = 1 / np.arange(1, 3001) ** 2
    values, vectors = top_eigenvectors(lambda basis: spectrum[:, None] * basis, 3000, 3000, 3, 8, seed=0)
    assert_allclose(values, spectrum[:3], rtol=1e-9)
    assert_allclose(abs(vectors[:3]), np.eye(3), atol=1e-7)


def test_more_clusters_or_dimensions_than_the_data_has(ratings):
    with pytest.raises(R4tingsError, match="numClusters is 6, but there are only 5 users"):
        NeighborClusterer(numClusters=6).transform(ratings)
    with pytest.raises(R4tingsError, match=r"rank is 30, but 5 users .* Lower rank"):
        LatentSimilarityMeasurer().transform(ratings)
