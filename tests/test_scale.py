"""In the item group, nothing that the driver holds or sends grows with the users."""

import pickle

import pytest
from pyspark import cloudpickle
from pyspark.sql import functions as F

from r4tings import (
    CosineSimilarityMeasurer,
    NeighborModel,
    NeighborPredictor,
    NeighborRecommender,
    PearsonSimilarityMeasurer,
    RatingCleaner,
    RatingEvaluator,
    RatingNormalizer,
    RegressionSimilarityMeasurer,
    TopNEvaluator,
)
from r4tings.engine.block_matrix import block_count


def everything(spark, users, folder):
    # Twelve kinds of user, since the histogram of values does grow with the distinct values, up to its own bound.
    rows = spark.range(4 * users, numPartitions=2).selectExpr(
        "md5(string(id div 4)) AS user",
        "int(pmod(hash(id % 48), 12)) AS item",
        "1.0D + pmod(hash(id % 48, 1), 5) AS rating",
        "id AS timestamp",
    )
    stages = [
        RatingCleaner(minPerUser=3, maxPerUser=3, numBlocks=2),
        RatingNormalizer(method="baseline"),
        PearsonSimilarityMeasurer(group="item", idf=True, numBlocks=2),
        NeighborPredictor(numBlocks=2),
    ]
    NeighborRecommender(stages=stages).fit(rows).save(folder)
    model, others = (
        NeighborModel.load(folder),
        rows.withColumn("user", F.reverse("user")).dropDuplicates(["user", "item"]),
    )
    RatingEvaluator().evaluate(model.transform(others))
    TopNEvaluator(test=rows).evaluate(model.recommend(2, ids=rows))
    table = CosineSimilarityMeasurer(group="item").transform(
        RatingNormalizer(method="z_score").transform(others).where("true")
    )
    learned = RegressionSimilarityMeasurer(maxNeighbors=3).transform(others)
    for result in (
        model.recommend(2, histories=others),
        model.recommend(2, rankFor="item"),
        model.explain(others),
        NeighborPredictor(topN=2).transform(table.where("true")),
        learned,
    ):
        assert result.count()


@pytest.mark.portable
def test_closures_plans_and_collected_rows_do_not_grow_with_the_users(spark, tmp_path, monkeypatch):
    kind, sizes = type(spark.range(1)), {}
    map_in_arrow, collect = kind.mapInArrow, kind.collect

    def mapping(frame, function, schema):
        mapped = map_in_arrow(frame, function, schema)
        sizes["closures"] += len(cloudpickle.dumps(function))
        if "_plan" in vars(mapped):  # Spark Connect sends the whole plan with each request
            sizes["plans"] += mapped._plan.to_proto(spark.client).ByteSize()
        return mapped

    def collecting(frame):
        rows = collect(frame)
        sizes["collected"] += len(pickle.dumps([tuple(row) for row in rows]))
        return rows

    monkeypatch.setattr(kind, "mapInArrow", mapping)
    monkeypatch.setattr(kind, "collect", collecting)
    found = []
    for users in 300, 8_300:
        sizes.update(closures=0, plans=0, collected=0)
        everything(spark, users, str(tmp_path / str(users)))
        found.append(dict(sizes))
    assert found[0]["closures"] > 0 < found[0]["collected"]
    # A single bit for each of the added users would be 1,000 bytes. A second block and wider counts add a little less.
    assert found[1] == pytest.approx(found[0], abs=990)


def test_the_number_of_blocks_follows_the_size():
    assert [block_count(entries) for entries in (30, 1e6, 2e7, 1e9)] == [1, 2, 8, 400]
