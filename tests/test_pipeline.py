"""The stages on Spark: published values, dense formulas, and the ways in which they chain."""

import numpy as np
import pandas as pd
import pytest
from chispa import assert_approx_df_equality, assert_df_equality
from numpy.testing import assert_allclose
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer, StringIndexer
from pyspark.sql import functions as F

from r4tings import (
    CosineSimilarityMeasurer,
    Group,
    JaccardSimilarityMeasurer,
    NeighborPredictor,
    NeighborRecommender,
    PearsonSimilarityMeasurer,
    R4tingsError,
    RatingCleaner,
    RatingNormalizer,
    TopNEvaluator,
    UnifiedPredictor,
    read_ratings,
    similarity_matrix,
)
from tests import dense
from tests.support import DATA, by_pair, configured, frame, lists_of, long, random_ratings, square

WORKBOOK_PREDICTIONS = {"user": (2.8251491, 1.9600040, 2.1836194), "item": (3.6744673, 3.1968382, 3.3887394)}


def run(stages, ratings):
    return Pipeline(stages=stages).fit(ratings).transform(ratings)


def test_all_500_workbook_cells(ratings):
    cells = pd.read_csv(DATA / "workbook-cosine.csv")
    assert len(cells) == 500
    for (group, method, impute), expected in cells.groupby(["group", "normalization", "imputeZero"]):
        table = run(
            [RatingNormalizer(method=method, group=group), CosineSimilarityMeasurer(group=group, imputeZero=impute)],
            ratings,
        )
        matrix = similarity_matrix(table, ids=list(set(expected.lhs)))
        assert_allclose(
            [matrix.loc[row.lhs, row.rhs] for row in expected.itertuples()], expected.similarity, atol=5.1e-8, rtol=0
        )


@pytest.mark.portable
@pytest.mark.parametrize("group", WORKBOOK_PREDICTIONS)
def test_workbook_predictions(ratings, group):
    setups = [("none", "simple"), ("mean_centering", "mean_centering"), ("z_score", "z_score")]
    for (method, average), expected in zip(setups, WORKBOOK_PREDICTIONS[group], strict=True):
        stages = [
            RatingNormalizer(method=method, group=group),
            CosineSimilarityMeasurer(group=group),
            NeighborPredictor(k=3, weightedAverage=average),
        ]
        assert by_pair(run(stages, ratings))["u4", "i3"] == pytest.approx(expected, abs=5e-8)


@pytest.mark.portable
@pytest.mark.parametrize(("blocks", "group"), [(1, "user"), (2, "item"), (2, "user"), (5, "item")])
def test_any_block_count_gives_the_dense_formulas(spark, blocks, group):
    r, turn = random_ratings(blocks, 23, 17, 0.35), np.transpose if group == "item" else np.asarray
    baseline, ratings = dense.biases(r), frame(spark, long(r).sample(frac=1, random_state=0))
    stages = [
        RatingNormalizer(method="baseline", numBlocks=blocks),
        CosineSimilarityMeasurer(group=group, maxNeighbors=6, numBlocks=blocks),
    ]
    table, s = run(stages, ratings), dense.similarities(turn(r - baseline), maxNeighbors=6)
    assert_allclose(square(table, len(s)), s, atol=1e-11)

    predictor = NeighborPredictor(weightedAverage="baseline", k=3, clip=False, numBlocks=blocks)
    expected = np.where(np.isnan(r), turn(dense.predictions(turn(r), s, turn(baseline), "baseline", k=3)), np.nan)
    assert by_pair(predictor.transform(table)) == pytest.approx(by_pair(long(expected)), abs=1e-10)

    axis = blocks % 2
    scores = np.where(np.isnan(r), turn(dense.evidence(turn(r), s, turn(baseline))), np.nan)
    # Popular fillers follow every score, the most rated first.
    scores = np.where(scores == 0, -1 / (~np.isnan(r)).sum(axis, keepdims=True), scores)
    ranked = {
        (row, other)[:: 1 - 2 * axis]: rank + 1
        for row, line in enumerate(scores.T if axis else scores)
        for rank, other in enumerate(dense.best_first(line)[:9])
    }
    assert by_pair(predictor.setTopN(9).setRankFor(["user", "item"][axis]).transform(table), "rank") == ranked


@pytest.mark.parametrize(
    ("params", "formula"),
    [
        ({"method": "z_score", "group": "item"}, lambda r: dense.centered(r, 0) / dense.deviation(r, 0)),
        ({"method": "mean_centering", "group": "overall"}, lambda r: r - np.nanmean(r)),
        ({"method": "baseline", "biasPasses": 3, "biasDamping": 1}, lambda r: r - dense.biases(r, 1, 3)),
        (
            {"method": "min_max", "lower": 1, "upper": 3},
            lambda r: 1 + 2 * (r - np.nanmin(r, 1)[:, None]) / (np.nanmax(r, 1) - np.nanmin(r, 1))[:, None],
        ),
        ({"method": "decimal_scaling"}, lambda r: r / 10 ** np.ceil(np.log10(np.nanmax(abs(r), 1)))[:, None]),
        ({"method": "binary_threshold", "threshold": 3}, lambda r: np.where(np.isnan(r), np.nan, r >= 3)),
    ],
)
def test_normalizers_keep_every_row_and_equal_their_formula(spark, params, formula):
    r = random_ratings(1, density=0.2, values=(-20, 0.5, 1, 3, 10))
    rows = pd.DataFrame(
        [(*cell, r[cell], "kept") for cell in np.ndindex(r.shape)], columns=["user", "item", "rating", "note.d"]
    )
    result = RatingNormalizer(**params).transform(frame(spark, rows))
    assert result.columns == [*rows.columns, "normalized_rating"]
    with np.errstate(all="ignore"):
        expected = formula(r)
    assert by_pair(result, 4) == {
        cell: None if np.isnan(expected[cell]) else pytest.approx(expected[cell]) for cell in np.ndindex(r.shape)
    }


def test_a_pipeline_saves_and_loads_and_names_its_columns_once(spark, ratings, tmp_path):
    odd = ratings.toDF("the.user`s id", "rank", "lhs - x")
    stages = [
        RatingNormalizer(userCol="the.user`s id", itemCol="rank", ratingCol="lhs - x"),
        CosineSimilarityMeasurer().setGroup(Group.ITEM),
        NeighborPredictor(topN=np.int64(2)),
    ]
    Pipeline(stages=stages).fit(odd).save(str(tmp_path / "saved"))
    result = PipelineModel.load(str(tmp_path / "saved")).transform(odd)
    assert result.columns == ["the.user`s id", "rank", "prediction", "neighbors", "source", "score", "rank_"]
    plain = run([RatingNormalizer(), CosineSimilarityMeasurer(group="item"), NeighborPredictor(topN=2)], ratings)
    assert_df_equality(result.toDF(*plain.columns), plain, ignore_row_order=True)


def test_other_stages_and_parquet_may_come_between(spark, ratings, tmp_path):
    keep = [SQLTransformer(statement="SELECT * FROM __THIS__ WHERE true") for _ in range(2)]
    normalizer, measurer, predictor = (
        RatingNormalizer(method="z_score"),
        CosineSimilarityMeasurer(group="item"),
        NeighborPredictor(topN=2),
    )
    table = run([normalizer, measurer], ratings)
    expected = predictor.transform(table)
    assert_df_equality(
        run([normalizer, keep[0], measurer, keep[1], predictor], ratings), expected, ignore_row_order=True
    )
    table.write.parquet(str(tmp_path / "table"))
    assert_df_equality(
        predictor.copy().setRatings(ratings).transform(spark.read.parquet(str(tmp_path / "table"))),
        expected,
        ignore_row_order=True,
    )

    foreign = frame(spark, pd.concat([table.toPandas(), pd.DataFrame([("i1", "i1", 1.0, 3)], columns=table.columns)]))
    with pytest.raises(R4tingsError, match=r"setRatings.*setGroup"):
        predictor.transform(foreign)
    assert_approx_df_equality(
        predictor.setRatings(ratings).setGroup("item").transform(foreign), expected, 1e-12, ignore_row_order=True
    )


def test_ids_narrow_the_table_and_the_answers(ratings, capsys):
    full = CosineSimilarityMeasurer().transform(ratings)
    some = CosineSimilarityMeasurer().setIds("u4", "u5").setVerbose(True).setGroupCol("user").transform(ratings)
    assert "u4  0.947899  0.828849  0.824568  1.000000  0.996473" in capsys.readouterr().out
    assert by_pair(some) == {pair: value for pair, value in by_pair(full).items() if pair[0] in ("u4", "u5")}
    lists = lists_of(NeighborPredictor(topN=3).transform(full))
    assert lists_of(NeighborPredictor(topN=3).transform(some)) == {user: lists[user] for user in ("u4", "u5")}
    narrowed = (
        NeighborPredictor(topN=2)
        .setIds("u5", "new")
        .setBlockedItems(lists["u5"][0], "i2")
        .setAllowedItems([*lists["u5"], "i2"])
    )
    found = lists_of(narrowed.transform(full))
    assert found["u5"] == lists["u5"][1:]
    assert set(found) == {"u5", "new"}


def test_cold_start_strategies(spark, ratings):
    table, pairs = (
        CosineSimilarityMeasurer().transform(ratings),
        frame(spark, [("u4", "i3"), ("u1", "i8"), ("new", "new"), ("u4", "i3")]),
    )
    answers = {
        strategy: by_pair(NeighborPredictor(pairs=pairs, coldStartStrategy=strategy).transform(table))
        for strategy in ("fallback", "nan", "drop")
    }
    assert answers["fallback"]["new", "new"] == pytest.approx(ratings.toPandas().rating.mean())
    assert {pair for pair, value in answers["nan"].items() if np.isnan(value)} == {("u1", "i8"), ("new", "new")}
    assert list(answers["drop"]) == [("u4", "i3")]


@pytest.mark.portable
@pytest.mark.parametrize(
    ("users", "kind"),
    [
        (["007", "7", "123e4567-e89b-12d3-a456-426614174000", "평점"], "string"),
        ([2**53, 2**53 + 1, -5, -(2**63)], "bigint"),
        ([-1, 0, 1, 2**31 - 1], "int"),
    ],
)
def test_ids_stay_distinct_and_keep_their_type(spark, users, kind):
    rows = [
        (user, item, float(1 + (n + m) % 3)) for n, user in enumerate(users) for m, item in enumerate(users) if n != m
    ]
    ratings = spark.createDataFrame(rows, f"user {kind}, item {kind}, rating double")
    assert RatingNormalizer(method="none").transform(ratings).where("normalized_rating = rating").count() == 12
    result = run([RatingNormalizer(), CosineSimilarityMeasurer(), NeighborPredictor(topN=1)], ratings)
    assert result.dtypes[:2] == [("user", kind), ("item", kind)]
    assert set(by_pair(result)) == {(user, user) for user in users}


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_zero_is_a_rating(spark, ansi):
    with configured(spark, {"spark.sql.ansi.enabled": ansi}):
        ratings = frame(spark, [("a", "x", 0), ("a", "y", 0), ("b", "x", 1), ("b", "y", 0)])
        table = CosineSimilarityMeasurer().transform(ratings)
        assert table.collect() == []
        assert by_pair(NeighborPredictor(pairs=ratings, biasDamping=1e9, force=True).transform(table))[
            "a", "x"
        ] == pytest.approx(0.25)


def test_a_tie_goes_to_the_smaller_id_in_any_order(spark):
    rows = [(user, item, rating) for user in "uab" for item, rating in (("p", 0.1), ("q", 0.7))] + [
        ("a", "x", 1.0),
        ("b", "x", 5.0),
    ]
    for order, partitions in (rows, 1), (rows[::-1], 3):
        stages = [CosineSimilarityMeasurer(numBlocks=partitions), NeighborPredictor(k=1, weightedAverage="simple")]
        assert by_pair(run(stages, frame(spark, order).repartition(partitions))) == {("u", "x"): 1}


def test_work_follows_the_overlaps(spark):
    pairs = spark.range(100_000).selectExpr(
        "id div 2 AS user", "id div 4 * 2 + id % 2 AS item", "1.0D + id % 3 AS rating"
    )
    table = CosineSimilarityMeasurer().transform(pairs)
    assert tuple(table.agg(F.count("*"), F.max(F.abs(F.col("lhs") - F.col("rhs")))).first()) == (50_000, 1)
    sparse = spark.range(30_000).selectExpr(
        "id div 3 AS user", "(id div 3 + id % 3 * 7) % 10000 AS item", "1.0D + id % 5 AS rating"
    )
    assert run([CosineSimilarityMeasurer(), NeighborPredictor(topN=10)], sparse).count() == 100_000


def test_equal_ratings_are_ranked_with_or_without_a_normalizer(ratings):
    clicks = ratings.select("user", "item")
    with pytest.raises(R4tingsError, match="implicit=True"):
        CosineSimilarityMeasurer().transform(clicks)
    lists = run(
        [JaccardSimilarityMeasurer(implicit=True, imputeZero=True), NeighborPredictor(topN=2)], clicks.union(clicks)
    ).toPandas()
    assert len(lists) == 10
    assert (lists.score > 0).all()
    ones = clicks.withColumn("rating", F.lit(1))
    expected = by_pair(CosineSimilarityMeasurer(imputeZero=True).transform(ones))
    for normalized in (
        RatingNormalizer().transform(ones),
        RatingNormalizer(method="z_score").transform(ones).select("*"),
    ):
        assert by_pair(CosineSimilarityMeasurer(imputeZero=True).transform(normalized)) == expected
    with pytest.raises(R4tingsError, match="Centering left nothing"):
        PearsonSimilarityMeasurer().transform(ones)


def test_a_pipeline_is_not_mistaken_for_a_model(ratings):
    train, test = ratings.where("item < 'i4'"), ratings.where("item >= 'i4'")
    pipeline = Pipeline(stages=[RatingNormalizer(), CosineSimilarityMeasurer(), NeighborPredictor(pairs=test)])
    with pytest.raises(R4tingsError, match="NeighborRecommender"):
        pipeline.fit(train).transform(test)
    assert pipeline.fit(train).transform(train).count() == test.count()


def test_whole_doubles_from_a_string_indexer_are_ids(spark, ratings):
    indexer = StringIndexer(inputCols=["user", "item"], outputCols=["u", "i"], stringOrderType="alphabetAsc")
    stages = [RatingNormalizer(userCol="u", itemCol="i"), CosineSimilarityMeasurer(), NeighborPredictor(k=3)]
    cell = frame(spark, [("u4", "i3")])
    model = Pipeline(stages=[indexer, NeighborRecommender(stages=stages)]).fit(ratings)
    assert model.transform(cell).first()["prediction"] == pytest.approx(1.9600040, abs=5e-8)
    assert by_pair(run([indexer, *stages], ratings))[3, 3] == pytest.approx(1.9600040, abs=5e-8)


def test_reserved_keywords_may_be_enforced(spark, tmp_path):
    (tmp_path / "r.csv").write_text('user,item,rating,timestamp\na,x,1,1\na,x,"2",2\na,y,3,1\nb,x,4,1\n')
    settings = {"spark.sql.ansi.enabled": "true", "spark.sql.ansi.enforceReservedKeywords": "true"}
    with configured(spark, settings):
        clean = RatingCleaner().transform(read_ratings(spark, tmp_path / "r.csv"))
        model = NeighborRecommender(rankDepth=1).fit(clean)
        assert (by_pair(clean)["a", "x"], list(by_pair(model.recommend(1)))) == (2, [("b", "y")])
        assert model.recommendForAllUsers(1).count() == 1
        assert TopNEvaluator().evaluate(model.transform(frame(spark, [("b", "y")]))) == 1


def test_voting_on_words(spark):
    labels = ["poor", "fair", "good", "excellent"]
    rows = [(user, item, word) for user in "uabc" for item, word in (("p", "poor"), ("q", "good"))]
    ratings = frame(spark, [*rows, ("a", "x", "excellent"), ("b", "x", "fair"), ("c", "x", "fair")])
    assert by_pair(
        run(
            [RatingNormalizer(labels=labels), CosineSimilarityMeasurer(), NeighborPredictor(weightedAverage="vote")],
            ratings,
        )
    ) == {("u", "x"): "fair"}
    with pytest.raises(R4tingsError, match=r"not in labels.*excellent"):
        CosineSimilarityMeasurer(labels=labels[:3]).transform(ratings)


@pytest.mark.parametrize(("blocks", "main"), [(None, 0), (2, 1)])
def test_the_unified_predictor_equals_its_formula(spark, blocks, main):
    r = random_ratings(5, density=0.4)
    ratings, mean = frame(spark, long(r)), np.nanmean(r, 1, keepdims=True)
    tables = [PearsonSimilarityMeasurer(group=group).transform(ratings) for group in ("user", "item")]
    su, si = (square(table, size) for table, size in zip(tables, r.shape, strict=True))
    by_users = dense.predictions(r - mean, su, None, "simple", k=3, minNeighbors=1)
    by_items = dense.predictions((r - mean).T, si, None, "simple", k=3, minNeighbors=1).T
    expected = dense.biases(r)
    for u, i in np.ndindex(r.shape):
        near = [[v for v in dense.best_first(row) if row[v] > 0][:3] for row in (su[u], si[i])]
        cells = [
            (1 / np.hypot(1 / su[u, v], 1 / si[i, j]), r[v, j] - mean[v, 0])
            for v in near[0]
            for j in near[1]
            if not np.isnan(r[v, j])
        ]
        both = np.average([x for _, x in cells], weights=[w for w, _ in cells]) if cells else np.nan
        estimates = np.ma.masked_invalid([by_users[u, i], by_items[u, i], both])
        if estimates.count():
            expected[u, i] = mean[u, 0] + np.ma.average(estimates, weights=[0.7 * 0.6, 0.7 * 0.4, 0.3])
    expected = by_pair(long(expected.clip(0, 5)))
    predictor = UnifiedPredictor(
        k=3, minNeighbors=1, userShare=0.6, jointShare=0.3, otherSimilarities=tables[1 - main], numBlocks=blocks
    )
    pairs = frame(spark, list(expected))
    assert by_pair(predictor.copy().setPairs(pairs).transform(tables[main])) == pytest.approx(expected)
    parts = predictor.explain(tables[main], pairs).groupBy("user", "item").sum("contribution")
    assert by_pair(parts) == pytest.approx(expected)
    lists = by_pair(predictor.setTopN(2).setRankBy(["evidence", "prediction"][main]).transform(tables[main]))
    assert len(lists) > len(r)
    assert lists == pytest.approx({pair: expected[pair] for pair in lists})


def test_a_predictor_may_read_another_column_than_the_measurer(ratings):
    table = CosineSimilarityMeasurer(implicit=True, imputeZero=True).transform(ratings)
    expected = NeighborPredictor(implicit=False, ratings=ratings).transform(table)
    assert by_pair(NeighborPredictor(implicit=False).transform(table)) == by_pair(expected)
    assert len(set(by_pair(expected).values())) > 1
