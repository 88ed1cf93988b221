"""Sending Python objects from task to task, as rows of a DataFrame.

A task sends *messages*. Each becomes *records*: rows of `partition, kind, sender, number, fragment, body`, where
`partition` is the one that should get it, and the next four identify it. A task gets its records as an `Inbox`.
Nothing in a record is random or depends on the order of arrival, so a task that is run again writes the same rows,
and Spark can recover a lost shuffle.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache, reduce
from itertools import groupby, pairwise
from math import ceil
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from r4tings.engine.failures import naming_causes
from r4tings.engine.serialization import Serialized
from r4tings.engine.workers import CACHE_SIZED, Batches, batch_bytes, map_batches
from r4tings.kernels.core.arrays import codes

_FRAGMENT_BYTES = 8_192
"""At this size, the 10,000 rows that Spark puts in a batch take 80 MB even where nothing limits a batch's bytes."""

_FAN_IN = 8
_LABELS = ("kind", "sender", "number", "fragment")
_SENT = pa.schema({"to": pa.list_(pa.int32()), **dict.fromkeys(_LABELS, pa.int32()), "body": pa.binary()})
SCHEMA = T.StructType(
    [*(T.StructField(name, T.IntegerType()) for name in ("partition", *_LABELS)), T.StructField("body", T.BinaryType())]
)

_QUOTED = [f"`{name}`" for name in SCHEMA.names]


class Kind(IntEnum):
    """What a message holds."""

    START = auto()  # nothing: it makes a partition run even if nobody has anything to send it
    SUMMARY = auto()  # a small result, on its way to the driver
    PIECE = auto()  # part of a block that is being built
    BLOCK = auto()  # a whole block
    RATINGS = auto()
    TABLE = auto()
    OTHER_TABLE = auto()
    PAIRS = auto()
    ASKED = auto()  # the ids that lists are wanted for
    ALLOWED = auto()
    BLOCKED = auto()
    EXCLUDE = auto()
    CANDIDATES = auto()
    USER_SEGMENTS = auto()
    ITEM_SEGMENTS = auto()
    WEIGHTS = auto()
    PLACES = auto()
    PATCH = auto()
    LISTS = auto()
    VOTES = auto()


class Message(NamedTuple):
    """An object, and the partitions that should get it."""

    to: Sequence[int]
    kind: Kind
    value: Any


Messages: TypeAlias = Iterable[Message]


class Inbox:
    """All that was sent to one partition. Each kind can be read once, and is freed as it is read.

    Among the `records`, one may stand for a run of a message's fragments, with their bodies joined.
    """

    def __init__(self, partition: int, records: Iterable[tuple[Any, ...]]) -> None:
        self.partition = partition
        self._fragments: dict[int, list[tuple[Any, ...]]] = defaultdict(list)
        for _, kind, *record in records:
            self._fragments[kind].append(tuple(record))

    def by_sender(self, kind: Kind) -> Iterator[list[Serialized]]:
        """Each sender's messages of this kind, in the order of the senders and then as they were sent."""
        fragments = sorted(self._fragments.pop(kind, []), key=lambda fragment: fragment[:3], reverse=True)
        ordered = (fragments.pop() for _ in range(len(fragments)))
        for _, sent in groupby(ordered, lambda fragment: fragment[0]):
            messages = groupby(sent, lambda fragment: fragment[1])
            yield [Serialized.joined([fragment[3] for fragment in message]) for _, message in messages]

    def values(self, kind: Kind) -> Iterator[Any]:
        """The objects in the messages of this kind, in the same order."""
        return (message.load() for sent in self.by_sender(kind) for message in sent)


@dataclass(frozen=True)
class Records:
    """A DataFrame of records, in which those for one partition lie together."""

    frame: DataFrame

    @staticmethod
    def read(frame: DataFrame, work: Callable[[int, Batches], Messages]) -> "Records":
        """The messages that `work` makes of each partition of any DataFrame, given its number and its rows."""

        def task(batches: Batches) -> Batches:
            partition = TaskContext.get().partitionId()  # type: ignore[union-attr]
            return _records(partition, work(partition, batches))

        return _sent(frame, task)

    def map(self, work: Callable[[Inbox], Messages]) -> "Records":
        """The messages that `work` makes of each partition's inbox."""

        def task(batches: Batches) -> Batches:
            for inbox in _inboxes(batches):
                yield from _records(inbox.partition, work(inbox))

        return _sent(self.frame, task)

    def rows(self, work: Callable[[Inbox], Batches], schema: pa.Schema | T.StructType) -> DataFrame:
        """The ordinary rows that `work` makes of each partition's inbox."""
        return map_batches(
            self.frame, lambda batches: (rows for inbox in _inboxes(batches) for rows in work(inbox)), schema
        )

    def only(self, kind: Kind, condition: str = "true") -> "Records":
        """The records of one kind that meet a SQL condition."""
        return Records(self.frame.where(f"kind = {kind:d} AND {condition}"))

    def forwarded(self, destinations: Sequence[Sequence[int]], kind: Kind) -> "Records":
        """The records for partition n, sent on to `destinations[n]` as this kind. It takes no Python task."""
        table = _array(_array(partitions) for partitions in destinations)
        return Records(
            self.frame.selectExpr(f"explode({table}[`partition`]) AS `partition`", f"{kind:d} AS kind", *_QUOTED[2:])
        )

    @naming_causes()
    def gather(self, combine: Callable[[list[Any]], Any], senders: int = 1) -> Any:
        """Combine the summaries on the driver. Those of many `senders` are first combined on workers."""
        records = self.only(Kind.SUMMARY)
        while senders > _FAN_IN:
            fewer = ceil(senders / _FAN_IN)
            grouped = records.forwarded([[n // _FAN_IN] for n in range(senders)], Kind.SUMMARY)
            records = shuffle([grouped], fewer).map(
                lambda inbox: [Message([inbox.partition], Kind.SUMMARY, combine(list(inbox.values(Kind.SUMMARY))))]
            )
            senders = fewer
        with batch_bytes(self.frame.sparkSession, CACHE_SIZED):
            return combine(list(Inbox(0, records.frame.collect()).values(Kind.SUMMARY)))


def shuffle(sources: Sequence[Records], partitions: int) -> Records:
    """Deliver records. Each of the partitions becomes one task, and gets one inbox."""
    starts = sources[0].frame.sparkSession.range(partitions, numPartitions=1)
    frames = [
        source.frame.selectExpr("`partition`", "kind", f"sender * {len(sources)} + {n} AS sender", *_QUOTED[3:])
        for n, source in enumerate(sources)
    ]
    frames.append(starts.selectExpr("int(id)", f"{Kind.START:d}", "0", "0", "0", "X''"))
    keyed = reduce(lambda a, b: a.union(b), frames).selectExpr("*", f"{_array(_keys(partitions))}[`partition`] AS key")
    return Records(keyed.repartition(partitions, "key").drop("key"))


def _sent(frame: DataFrame, task: Callable[[Batches], Batches]) -> Records:
    return Records(map_batches(frame, task, _SENT).selectExpr("explode(`to`) AS `partition`", *_QUOTED[1:]))


def _records(sender: int, messages: Messages) -> Batches:
    for number, (to, kind, value) in enumerate(messages):
        body = (value if isinstance(value, Serialized) else Serialized.of(value)).body
        starts = np.append(np.arange(0, len(body), _FRAGMENT_BYTES), len(body)).astype(np.int32)
        count = len(starts) - 1
        bodies = pa.Array.from_buffers(pa.binary(), count, [None, pa.py_buffer(starts), pa.py_buffer(body)])
        labels = np.empty((len(_LABELS), count), np.int32)
        labels[:-1].T[:], labels[-1] = (kind, sender, number), np.arange(count)
        partitions = pa.ListArray.from_arrays(codes(np.arange(count + 1) * len(to)), np.tile(codes(to), count))
        yield pa.record_batch([partitions, *labels, bodies], schema=_SENT)


def _inboxes(batches: Batches) -> Iterator[Inbox]:
    for partition, own in groupby((run for batch in batches for run in _runs(batch)), lambda run: run[0]):
        yield Inbox(partition, own)


def _runs(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    """A batch's records, with those that follow each other in one message as one."""
    labels, bodies = np.array([column.to_numpy() for column in batch.columns[:-1]]).T, batch.columns[-1]
    _, offsets, content = bodies.buffers()
    width = np.int64 if pa.types.is_large_binary(bodies.type) else np.int32
    firsts = np.flatnonzero((np.diff(labels, axis=0, prepend=-1) != [0, 0, 0, 0, 1]).any(axis=1))
    bounds = np.frombuffer(offsets, width)[bodies.offset :][np.append(firsts, len(batch))].tolist()
    for own, (start, stop) in zip(labels[firsts].tolist(), pairwise(bounds), strict=True):
        yield *own, content[start:stop]


def _array(values: Iterable[Any]) -> str:
    return f"array({', '.join(map(str, values))})"


@cache
def _keys(partitions: int) -> list[int]:
    """For each partition, an integer that Spark's hash (Murmur3, seed 42) sends there.

    Shuffling by the partition numbers as they are would leave some tasks idle and others doubled up.
    """
    word: Any = np.arange(64 * partitions, dtype=np.uint32) * 0xCC9E2D51
    word = 42 ^ (word << 15 | word >> 17) * 0x1B873593
    word = ((word << 13 | word >> 19) * 5 + 0xE6546B64) ^ 4
    word = (word ^ word >> 16) * 0x85EBCA6B
    word = (word ^ word >> 13) * 0xC2B2AE35
    landing = (word ^ word >> 16).view(np.int32) % partitions
    keys: list[int] = np.unique(landing, return_index=True)[1].tolist()
    return keys
