"""Blocks between tasks."""

import gc

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from r4tings import CosineSimilarityMeasurer
from r4tings.engine.serialization import Serialized
from r4tings.engine.shuffle import Kind, Message, Records, shuffle
from r4tings.engine.workers import UNMEASURED, batch_bytes, map_batches
from r4tings.kernels.core.faults import Faults
from r4tings.kernels.core.ids import homes, lookup
from r4tings.kernels.core.packing import Encoding, encode, split
from tests import dense
from tests.support import frame as frame_of
from tests.support import long, random_ratings, square


@given(st.sampled_from([np.int32, np.int64]), st.data())
def test_integers_survive_narrowing(kind, data):
    bounds = np.iinfo(kind)
    least = data.draw(st.integers(bounds.min, bounds.max))
    most = min(least + data.draw(st.sampled_from([0, 255, 256, 65_535, 65_536, 2**32 - 1, 2**32, 2**64])), bounds.max)
    numbers = np.tile(np.array([least, most, (least + most) // 2], kind), 2000)
    loaded = Serialized.of(numbers).load()
    np.testing.assert_array_equal(loaded, numbers, strict=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("odd", [0.5, 64.0, 0.25, 0.1, -1e200, np.inf, np.nan])
def test_floats_survive_narrowing_quietly(odd):
    numbers = np.append(np.full(5000, 3.5), odd)
    np.testing.assert_array_equal(Serialized.of(numbers).load(), numbers, strict=True)


@given(st.integers(0, 10**6), st.sampled_from([1, 255, 256, 9000]), st.sampled_from([0, 0.2, 0.6, 1]))
def test_few_distinct_values_and_many_zeros_keep_every_bit(seed, distinct, zeros):
    random = np.random.default_rng(seed)
    numbers = random.choice(np.append(random.normal(size=distinct), [-0.0, np.nan])[-distinct:], 9001)
    numbers[random.random(9001) < zeros] = 0
    sent = Serialized.of(numbers)
    assert sent.load().tobytes() == numbers.tobytes()
    assert len(sent.body) < 0.6 * numbers.nbytes or (distinct > 255 and zeros < 0.6)


@given(st.lists(st.integers(0, 60), max_size=30), st.permutations(range(10, 50)), st.sampled_from([int, str]))
def test_ids_are_looked_up_whichever_side_is_larger(wanted, known, kind):
    ids = pa.array(map(kind, known))
    found = lookup(pa.array(map(kind, wanted), ids.type), ids)
    assert found.tolist() == [known.index(one) if one in known else -1 for one in wanted]


def test_the_users_own_workers_and_settings_are_left_alone(spark):
    def frozen(batches):
        list(batches)
        yield pa.record_batch({"objects": [gc.get_freeze_count()]})

    rows, before = spark.range(2, numPartitions=2), sorted(spark.sql("SET").collect())
    with batch_bytes(spark, UNMEASURED):
        ours = map_batches(rows, frozen, pa.schema({"objects": pa.int64()})).collect()
    assert (
        min(row[0] for row in ours) > 30_000 > max(row[0] for row in rows.mapInArrow(frozen, "objects long").collect())
    )
    assert sorted(spark.sql("SET").collect()) == before
    assert spark.sparkContext.getLocalProperty("spark.sql.execution.arrow.maxBytesPerBatch") is None


@given(st.integers(0, 10**6), st.sampled_from([pa.int64(), pa.string()]), st.booleans())
def test_pieces_are_the_same_bytes_in_whatever_order_their_rows_come(seed, kind, noted):
    random = np.random.default_rng(seed)
    ids = [pa.array(random.integers(0, size, 300)).cast(kind) for size in (40, 9)]
    rating, note = (pa.array(random.integers(0, 3, 300), mask=random.random(300) < 0.1) for _ in range(2))
    rows = pa.table([*ids, rating, *[note.cast(pa.string())] * noted], names=list("uirn"[: 3 + noted]))

    def sent(rows):
        return [bytes(Serialized.of(part).body) for part in split(encode(rows, Encoding([kind] * 2), Faults()), 3)]

    assert sent(rows) == sent(rows.take(random.permutation(300)))
    assert sent(rows) != sent(rows[1:])


def test_a_number_has_one_home_whatever_its_type():
    numbers = pa.array([-128, -1, 0, 7, 127, *range(8, 100)])
    expected = homes(numbers, 7).tolist()
    assert set(expected) == set(range(7))
    for kind in pa.int8(), pa.int32(), pa.decimal128(20, 0), pa.decimal128(25, 2):
        assert homes(numbers.cast(kind)[1:], 7).tolist() == expected[1:]


def test_a_large_block_crosses_in_small_rows_and_every_partition_runs(spark):
    block = np.random.default_rng(0).random(300_000)
    sent = Records.read(spark.range(2, numPartitions=2), lambda n, _: [Message([0, 9], Kind.PIECE, block + n)])
    delivered = shuffle([sent], 10)
    assert delivered.frame.selectExpr("max(length(body))").first()[0] <= 8192

    def check(inbox):
        found = [np.array_equal(copy, block + n) for n, copy in enumerate(inbox.values(Kind.PIECE))]
        return [Message([inbox.partition], Kind.SUMMARY, [found])]

    found = delivered.map(check).gather(lambda parts: [one for part in parts for one in part], senders=10)
    assert found == [[True, True], *[[]] * 8, [True, True]]


def test_users_keep_their_weights_when_numbered_block_by_block(spark):
    r = random_ratings(4, 23, 17, 0.35)
    table = CosineSimilarityMeasurer(group="item", idf=True, numBlocks=3).transform(frame_of(spark, long(r)))
    np.testing.assert_allclose(square(table, 17), dense.similarities(r.T, "cosine", False, True), atol=1e-11)
