"""Rows out of files, blocks between tasks, and rows into files."""

import os
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark import TaskContext

from r4tings import CosineSimilarityMeasurer, NeighborPredictor
from r4tings.engine import scans, workers
from r4tings.engine.sinks import write
from r4tings.kernels import wire
from tests import dense
from tests.support import frame as frame_of
from tests.support import long, random_ratings, square

CODEC = "spark.sql.parquet.compression.codec"


@given(st.sampled_from([np.int32, np.int64]), st.data())
def test_integers_survive_narrowing(kind, data):
    bounds = np.iinfo(kind)
    least = data.draw(st.integers(bounds.min, bounds.max))
    most = min(least + data.draw(st.sampled_from([0, 255, 256, 65_535, 65_536, 2**32 - 1, 2**32, 2**64])), bounds.max)
    numbers = np.tile(np.array([least, most, (least + most) // 2], kind), 2000)
    (loaded,) = wire.loads(wire.dumps(numbers))
    np.testing.assert_array_equal(loaded, numbers, strict=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("odd", [0.5, 64.0, 0.25, 0.1, -1e200, np.inf, np.nan])
def test_floats_survive_narrowing_quietly(odd):
    numbers = np.append(np.full(5000, 3.5), odd)
    np.testing.assert_array_equal(next(wire.loads(wire.dumps(numbers))), numbers, strict=True)


def test_fragments_join_in_any_order_and_a_lost_one_is_noticed():
    messages = [bytes([n]) * size for n, size in enumerate((1, 450_000, 700_000))]
    fragments = [fragment for message in messages for fragment in wire.dumps(message)]
    random.Random(0).shuffle(fragments)
    assert sorted(wire.loads(fragments)) == messages
    with pytest.raises(RuntimeError, match="lost"):
        list(wire.loads(wire.dumps(messages[1])[1:]))


def test_a_large_block_crosses_in_small_rows(spark):
    block = np.random.default_rng(0).random(300_000)
    parcels = workers.exchange([workers.send(spark.range(2, numPartitions=2), lambda _: [([0, 2], block)], 3)], 3)
    assert parcels.selectExpr("max(length(body))").first()[0] < 2**18

    def check(batches):
        for number, blocks in workers.delivered(batches, 3):
            yield [], [(number, [np.array_equal(copy, block) for copy in blocks])]

    found = workers.gather(workers.send(parcels, check), 3, lambda parts: sorted(part[0] for part in parts))
    assert found == [(0, [True, True]), (2, [True, True])]


def test_users_keep_their_weights_when_numbered_block_by_block(spark):
    r = random_ratings(4, 23, 17, 0.35)
    table = CosineSimilarityMeasurer(group="item", idf=True, numBlocks=3).transform(frame_of(spark, long(r)))
    np.testing.assert_allclose(square(table, 17), dense.similarities(r.T, "cosine", False, True), atol=1e-11)


@pytest.mark.parametrize("form", ["{}", "{}/", "file:{}", "file://{}/a.parquet", "{relative}", "./{relative}/"])
def test_workers_read_plain_files_however_their_path_is_written(spark, tmp_path, monkeypatch, form):
    monkeypatch.setattr(scans, "_BYTES_WORTH_TRYING", 0)
    pq.write_table(pa.table({"n": [1, 2, 3]}), tmp_path / "a.parquet")
    frame = spark.read.parquet(form.format(tmp_path, relative=os.path.relpath(tmp_path)))
    assert scans.scan(frame, ["n"]).frame.inputFiles() == []
    assert scans.scan(frame.where("n > 1"), ["n"]).rows == 2


@pytest.mark.parametrize("kind", ["string", "smallint", "decimal(20,0)"])
def test_workers_write_what_spark_would(spark, ratings, tmp_path, kind):
    ids = (f"cast(substr({name}, 2) as {kind}) as `{name}.id`" for name in ("user", "item"))
    names = {"userCol": "user.id", "itemCol": "item.id", "numBlocks": 2}
    table = CosineSimilarityMeasurer(outputCol="w", **names).transform(ratings.selectExpr(*ids, "rating"))
    lists, nothing = (NeighborPredictor(topN=3, ids=only).transform(table) for only in (None, []))
    for name, frame in {"table": table, "lists": lists, "nothing": nothing}.items():
        tallies = ("source", ["neighbors", "popular"]) if frame is not table else ()
        ours, sparks = tmp_path / name, tmp_path / f"{name}-by-spark"
        assert write(frame, f"file:{ours}", *tallies) == write(frame.select("*"), f"file:{sparks}", *tallies)
        assert "parquet-cpp" in pq.read_metadata(next(ours.glob("part-*"))).created_by
        found, expected = (spark.read.parquet(str(folder)) for folder in (ours, sparks))
        assert (found.schema, sorted(found.collect())) == (expected.schema, sorted(expected.collect()))
        assert pq.read_table(ours).num_rows == expected.count()


@pytest.mark.parametrize("codec", ["zstd", "uncompressed"])
def test_the_users_codec_is_kept(spark, ratings, tmp_path, codec):
    spark.conf.set(CODEC, codec)
    try:
        write(CosineSimilarityMeasurer().transform(ratings), f"file:{tmp_path}/table")
    finally:
        spark.conf.unset(CODEC)
    assert pq.read_metadata(next(tmp_path.glob("table/part-*"))).row_group(0).column(0).compression == codec.upper()


def test_files_of_failed_attempts_are_not_kept(spark, tmp_path):
    def rows(_):
        (tmp_path / "out/_temporary/half-written").write_bytes(b"PAR1")
        yield pa.record_batch({"n": [TaskContext.get().partitionId()]})

    frame = workers.emit(spark.range(2, numPartitions=2), rows, pa.schema({"n": pa.int64()}))
    assert write(frame, f"file:{tmp_path}/out") == {"rows": 2}
    assert sorted(name[:10] for name in os.listdir(tmp_path / "out")) == ["_SUCCESS", "part-00000", "part-00001"]
    assert pq.read_table(tmp_path / "out")["n"].to_pylist() == [0, 1]
