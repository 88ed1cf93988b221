"""A result is that of the data as first read, and nothing outlives what needs it."""

import contextlib
import gc
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark import TaskContext

from r4tings import (
    CosineSimilarityMeasurer,
    NeighborModel,
    NeighborPredictor,
    NeighborRecommender,
    RatingCleaner,
    RatingNormalizer,
    read_ratings,
)
from tests.support import SCRATCH, by_pair, frame, long, random_ratings

OLD = long(random_ratings(3, 30, 12, 0.6))
NEW = OLD.assign(rating=OLD.rating[::-1].to_numpy())
"""Other ratings for the same cells."""


def write(table, path):
    """Uncompressed and without statistics, so that a file of the same cells has the same size."""
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.Table.from_pandas(table, preserve_index=False), path, **plain)
    return str(path)


def measured(ratings):
    return CosineSimilarityMeasurer(group="item").transform(ratings)


def scores(lists):
    return by_pair(lists, "score")


@pytest.fixture
def source(tmp_path):
    return write(OLD, tmp_path / "ratings.parquet")


@pytest.fixture(scope="module")
def old_lists(spark):
    fitted = [scores(NeighborRecommender().fit(frame(spark, table)).recommend(3)) for table in (OLD, NEW)]
    assert fitted[0] != fitted[1]
    return fitted[0]


def persistent(spark):
    return dict(spark.sparkContext._jsc.getPersistentRDDs().items())


def delete_shuffles(folder, since):
    for file in Path(folder).rglob("shuffle_*"):
        with contextlib.suppress(FileNotFoundError):
            if file.stat().st_mtime >= since:
                file.unlink()


@pytest.mark.portable
def test_a_kept_result_does_not_answer_for_a_new_read(spark, source):
    lonely = {"user": 99, "item": 0, "rating": 1.0}
    cleaner = RatingCleaner(minPerUser=2)
    kept = cleaner.transform(
        spark.read.parquet(write(OLD._append(lonely, ignore_index=True).astype(OLD.dtypes), source))
    )
    write(NEW._append(lonely, ignore_index=True).astype(NEW.dtypes), source)
    cleaned, counts = cleaner.clean(spark.read.parquet(source))
    assert (counts["too_rare"], counts["kept"]) == (1, len(NEW))
    assert by_pair(measured(cleaned)) == by_pair(measured(frame(spark, NEW)))
    assert by_pair(kept) == by_pair(OLD)


@pytest.mark.portable
def test_a_filter_between_stages_never_goes_back_to_the_source(spark, source):
    normalized = RatingNormalizer().transform(spark.read.parquet(write(OLD.assign(note="x"), source)))
    table, predictor = measured(normalized), NeighborPredictor(topN=3)
    expected = scores(predictor.transform(table))
    write(NEW.assign(note="y"), source)
    assert scores(predictor.transform(table.where("support > 0"))) == expected
    assert scores(predictor.transform(measured(normalized.where("note = 'x'")).select("*"))) == expected


@pytest.mark.portable
def test_a_model_outlasts_its_source_the_cache_and_itself(spark, source, old_lists):
    model = NeighborRecommender().fit(spark.read.parquet(source))
    write(NEW, source)
    spark.catalog.clearCache()
    assert scores(model.recommend(3)) == old_lists
    lists = model.recommend(3).where("rank > 0")
    del model
    gc.collect()
    assert scores(lists) == old_lists


@pytest.mark.portable
def test_writing_to_the_source_through_spark_changes_no_model(spark, tmp_path, old_lists):
    folder, newcomer = str(tmp_path / "folder"), frame(spark, [(77, 1, 5.0), (0, 77, 1.0)])
    frame(spark, OLD).write.parquet(folder)
    frame(spark, OLD).write.option("path", str(tmp_path / "table")).mode("overwrite").saveAsTable("snapshot_source")
    sources = spark.read.parquet(folder).where("rating >= 0"), spark.table("snapshot_source")
    models = [NeighborRecommender().fit(ratings) for ratings in sources]
    newcomer.write.mode("append").parquet(folder)
    spark.sql("INSERT INTO snapshot_source VALUES (77, 1, 5.0), (0, 77, 1.0)")
    assert [scores(model.recommend(3)) for model in models] == [old_lists] * 2
    spark.sql("DROP TABLE snapshot_source")


@pytest.mark.portable
def test_rows_that_the_user_cached_are_the_ones_read(spark, source):
    cached = read_ratings(spark, source).cache()
    cached.count()
    write(NEW, source)
    assert by_pair(measured(cached)) == by_pair(measured(frame(spark, OLD)))
    cached.unpersist()


@pytest.mark.portable
def test_a_loaded_model_no_longer_needs_its_files(spark, tmp_path, old_lists):
    path = str(tmp_path / "model")
    NeighborRecommender().fit(frame(spark, OLD)).save(path)
    loaded = NeighborModel.load(path)
    loaded.write().overwrite().save(path)
    spark.catalog.clearCache()
    assert scores(loaded.recommend(3)) == old_lists


def test_a_lost_shuffle_is_recovered_after_a_result_task_has_finished(spark, tmp_path, old_lists):
    started, before, folder, done = time.time() - 1, persistent(spark), SCRATCH, tmp_path / "done"
    stages = [stage.setNumBlocks(6) for stage in NeighborRecommender().getStages()]
    stages[1].setNumBlocks(1)
    # The source's rows come in another order on every attempt, as they do after a shuffle.
    ratings = frame(spark, OLD).repartition(2, "item")
    ratings = ratings.mapInArrow(
        lambda rows: (b.take(np.random.default_rng().permutation(len(b))) for b in rows), ratings.schema
    )
    lists = NeighborRecommender(stages=stages).fit(ratings).recommend(3)

    def losing_shuffles(batches):
        yield from batches
        if TaskContext.get().partitionId() == 2 and not done.exists():
            done.touch()
            delete_shuffles(folder, started)

    for number, rdd in persistent(spark).items():
        if number not in before:
            rdd.unpersist(True)
    assert scores(lists.mapInArrow(losing_shuffles, lists.schema)) == pytest.approx(old_lists)
    assert done.exists()


@pytest.mark.parametrize("checkpointed", [False, True])
def test_lost_blocks_are_rebuilt_and_a_changed_source_is_then_named(spark, source, tmp_path, old_lists, checkpointed):
    started, before, context = time.time() - 1, persistent(spark), spark.sparkContext
    if checkpointed:
        context.setCheckpointDir(str(tmp_path / "checkpoints"))
    try:
        model = NeighborRecommender().fit(spark.read.parquet(source))
    finally:
        context._jsc.sc().setCheckpointDir(None)

    def lists_after_a_loss():
        for number, rdd in persistent(spark).items():
            if number not in before:
                rdd.unpersist(True)
        delete_shuffles(SCRATCH, started)
        return scores(model.recommend(3))

    assert lists_after_a_loss() == old_lists
    write(NEW, source)
    if checkpointed:
        assert lists_after_a_loss() == old_lists
    else:
        with pytest.raises(Exception, match="The input changed after it was read"):
            lists_after_a_loss()


def collect_garbage(spark):
    gc.collect()
    time.sleep(0.2)  # py4j releases Java's objects from a thread of its own
    spark._jvm.System.gc()


def test_a_derived_table_keeps_its_ratings_however_many_others_are_measured(spark, ratings):
    expected = by_pair(NeighborPredictor().transform(measured(ratings)))
    table = measured(ratings).where("true")
    for _ in range(5):
        measured(ratings.where("user != 'u1'"))
    collect_garbage(spark)
    assert by_pair(NeighborPredictor().transform(table)) == expected


def test_unpersist_frees_a_model_at_once(spark, ratings):
    before = persistent(spark).keys()
    model = NeighborRecommender(stages=[CosineSimilarityMeasurer(), NeighborPredictor()]).fit(ratings)
    assert len(persistent(spark).keys() - before) == 3  # by user, by item, and the table
    model.unpersist()
    assert not persistent(spark).keys() - before
