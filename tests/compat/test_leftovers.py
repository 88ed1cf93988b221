"""What many runs leave cached. This counts all that a JVM holds, so it needs a JVM that no other test has used."""

from pyspark.ml import Pipeline

from r4tings import CosineSimilarityMeasurer, NeighborPredictor, NeighborRecommender, RatingNormalizer
from tests.test_snapshots import collect_garbage, persistent


def test_many_runs_leave_nothing_behind(spark, ratings):
    def state():
        return [table.name for table in spark.catalog.listTables()], sorted(spark.sql("SET").collect())

    stages = [RatingNormalizer(), CosineSimilarityMeasurer(group="item"), NeighborPredictor(topN=1, biasPasses=1)]
    before, cached = state(), persistent(spark).keys()
    for _ in range(8):
        for estimator in Pipeline(stages=stages), NeighborRecommender(stages=stages):
            held = estimator.fit(ratings).transform(ratings)
    assert len(persistent(spark).keys() - cached) > 4
    del held
    # Only the ratings of the last four tables are kept, for a table that is read back from files.
    for _ in range(50):
        collect_garbage(spark)
        if len(persistent(spark).keys() - cached) <= 4:
            break
    assert (len(persistent(spark).keys() - cached), state()) == (4, before)
