"""A sparse matrix spread over Spark partitions, in blocks of whole rows."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from math import ceil
from typing import NamedTuple, Self

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from r4tings.engine.serialization import Serialized
from r4tings.engine.shuffle import Inbox, Kind, Message, Messages, Records, shuffle
from r4tings.engine.snapshot import Snapshot
from r4tings.engine.workers import Batches
from r4tings.errors import R4tingsError
from r4tings.kernels.core.faults import Faults
from r4tings.kernels.core.ids import Ids, lookup, pool
from r4tings.kernels.core.matrix import SECONDS, Block, Matrix, Result, rearranged
from r4tings.kernels.core.packing import Piece, assemble, split
from r4tings.kernels.core.stats import Summary

ENTRIES_PER_BLOCK = 2_500_000
ENTRIES_PER_TASK = 12_000_000
"""How much of one matrix a task that ranks or predicts may hold."""
_ENTRIES_WORTH_SPLITTING = 40_000
_BLOCKS_PER_TASK = 4
INPUT_CHANGED = (
    "The input changed after it was read: Spark lost some of the packed blocks, and packing them again gave other "
    "data. Fit or measure again. If the input changes during a run, set a checkpoint directory."
)


def block_count(entries: float, limit: float = ENTRIES_PER_BLOCK) -> int:
    """Into how many parts to split this many entries: one if they are few, else an even number of at most `limit`.

    It depends on the data alone. Under dynamic allocation, the cores that are there now say nothing of those to come.
    """
    return 1 if entries < _ENTRIES_WORTH_SPLITTING else 2 * ceil(entries / limit / 2)


class Inventory(NamedTuple):
    """What the driver learns of packed blocks. Only the columns have an entry for each id."""

    columns: Ids
    summary: Summary
    row_type: pa.DataType
    heights: Mapping[int, int]
    fingerprints: Mapping[int, Sequence[str]]
    faults: Faults

    @property
    def fingerprint(self) -> str:
        """A digest of all the blocks' entries."""
        return Serialized.of([self.fingerprints[number][0] for number in sorted(self.fingerprints)]).fingerprint()

    @staticmethod
    def merge(parts: list["Inventory"]) -> "Inventory":
        """The inventory of all these blocks."""
        columns, places = pool([part.columns for part in parts])
        return Inventory(
            columns,
            Summary.merge([part.summary for part in parts], places, len(columns)),
            parts[0].row_type,
            {number: height for part in parts for number, height in part.heights.items()},
            {number: prints for part in parts for number, prints in part.fingerprints.items()},
            Faults.merge([part.faults for part in parts]),
        )


def stored(number: int, piece: Piece, spare: pa.Table | None = None, faults: Faults | None = None) -> Messages:
    """The messages that store an assembled piece as a block: its entries, its other columns, and its inventory."""
    parts = [Serialized.of((number, piece.ids, piece.entries)), Serialized.of((piece.extra, spare))]
    yield from (Message([number], Kind.BLOCK, part) for part in parts)
    prints, summary = [part.fingerprint() for part in parts], Summary.of(piece.entries, len(piece.ids[1]))
    heights = {number: len(piece.ids[0])}
    inventory = Inventory(piece.ids[1], summary, piece.ids[0].type, heights, {number: prints}, faults or Faults())
    yield Message([number], Kind.SUMMARY, inventory)


class BlockMatrix(Matrix):
    """`count` blocks in a snapshot, with at most `size` entries in all. A row is in the block that its id hashes to.

    `open` turns one block's stored messages into a `Block`. `change` is what has been done to the matrix since,
    and is applied whenever a task reads a block.
    """

    inventory: Inventory
    """Only a matrix that was packed, and not one that a search found, has an inventory."""

    def __init__(
        self, snapshot: Snapshot, count: int, size: float, columns: Ids, open: Callable[[list[Serialized]], Block]
    ) -> None:
        self.snapshot, self.count, self.size, self.columns, self.open = snapshot, count, size, columns, open
        self.row_axis, self.reads_extra = 0, False
        self.change: Callable[[Block], Block] = lambda block: block

    @classmethod
    def packed(cls, snapshot: Snapshot, count: int, row_axis: int = 0) -> Self:
        """The matrix whose blocks were `stored` in this snapshot. A block that comes back different is refused."""
        inventory: Inventory = Records(snapshot.frame).gather(Inventory.merge, count)
        columns, fingerprints = inventory.columns, inventory.fingerprints

        def open(parts: list[Serialized]) -> Block:
            number, (row_ids, column_ids), entries = parts[0].load()
            if any(part.fingerprint() != known for part, known in zip(parts, fingerprints[number], strict=False)):
                raise R4tingsError(INPUT_CHANGED)
            entries = entries if len(column_ids) == len(columns) else entries.recode(None, lookup(column_ids, columns))
            return Block(number, row_ids, entries, *(parts[1].load() if parts[1:] else ()))

        matrix = cls(snapshot, count, inventory.summary.size, columns, open)
        matrix.inventory, matrix.row_axis = inventory, row_axis
        matrix.summary = matrix._bounds = inventory.summary
        return matrix

    @property
    def spark(self) -> SparkSession:
        """The session that the blocks are in."""
        return self.snapshot.frame.sparkSession

    def records(self) -> Records:
        """The stored blocks, each addressed to its own number."""
        return Records(self.snapshot.frame).only(Kind.BLOCK, "true" if self.reads_extra else "number = 0")

    def reader(self, kind: Kind = Kind.BLOCK) -> Callable[[Inbox], Iterator[Block]]:
        """What a task calls to open the blocks of this matrix that were sent to it as `kind`."""
        open, change = self.open, self.change
        return lambda inbox: (change(open(parts)) for parts in inbox.by_sender(kind))

    def send(self, route: Callable[[Block], Messages]) -> Records:
        """The messages that `route` makes of each block."""
        read = self.reader()
        return self.bundled().map(lambda inbox: (message for block in read(inbox) for message in route(block)))

    def rows(
        self, decode: Callable[[Block], Batches], schema: pa.Schema | T.StructType, holding: Snapshot | None = None
    ) -> DataFrame:
        """The rows that `decode` makes of each block. Their plan also keeps the snapshot `holding` alive."""
        read, records = self.reader(), self.bundled()
        if holding:
            records = Records(records.frame.union(holding.frame.where("false")))
        return records.rows(lambda inbox: (batch for block in read(inbox) for batch in decode(block)), schema)

    def fold(self, visit: Callable[[Block], Result], combine: Callable[[list[Result]], Result]) -> Result:
        results = self.send(lambda block: [Message([block.number], Kind.SUMMARY, visit(block))])
        combined: Result = results.gather(combine, self.count)
        return combined

    def changed(self, change: Callable[[Block], Block], reads_extra: bool = False) -> Self:
        changed, earlier = copy.copy(self), self.change
        for derived in ("summary", "fitted", "transposed", "with_times"):
            vars(changed).pop(derived, None)
        changed.change, changed.reads_extra = lambda block: change(earlier(block)), self.reads_extra or reads_extra
        return changed

    @cached_property
    def with_times(self) -> Self:
        """This matrix, which was packed with times, with those as its blocks' only extra column."""

        def times_only(block: Block) -> Block:
            return Block(
                block.number, block.ids, block.entries, None if block.extra is None else block.extra.select([SECONDS])
            )

        timed = self.changed(times_only, reads_extra=True)
        timed.timed, timed.summary = True, self.summary
        return timed

    def stored_anew(self) -> Self:
        """This changed matrix in a snapshot of its own, without the ids that have no entry left."""
        columns = self.columns
        blocks = self.send(
            lambda block: stored(block.number, Piece((block.ids, columns), block.entries, block.extra).compact())
        )
        return self.packed(Snapshot.of(blocks.frame), self.count, self.row_axis)

    @cached_property
    def transposed(self) -> Self:
        """It costs a shuffle, and brings the ids that were the rows' to the driver."""
        columns, count, types = self.columns, self.count, (self.columns.type, self.inventory.row_type)

        timed = self.timed

        def turn(block: Block) -> Messages:
            extra = block.extra if timed else None
            turned = Piece(
                (columns, block.ids), *rearranged(block.entries, extra, lambda rows: rows.transpose(len(columns)))
            )
            return (Message([number], Kind.PIECE, piece) for number, piece in split(turned, count))

        blocks = shuffle([self.send(turn)], count).map(
            lambda inbox: stored(inbox.partition, assemble(list(inbox.values(Kind.PIECE)), types))
        )
        turned = self.packed(Snapshot.of(blocks.frame), count, 1 - self.row_axis)
        return turned.with_times if timed else turned

    def unpersist(self) -> None:
        """Free the blocks, and those of the transposes and tables that were made from them and are kept here."""
        self.snapshot.unpersist()
        for made in (*vars(self).values(), *self.fitted.values()):
            if isinstance(made, BlockMatrix):
                made.unpersist()

    def bundled(self) -> Records:
        """The records, several blocks to a task. Starting a task costs as much as a light pass over a block."""
        tasks, records = 2 * ceil(self.count / _BLOCKS_PER_TASK / 2), self.records()
        return Records(records.frame.coalesce(tasks)) if tasks < self.count else records
