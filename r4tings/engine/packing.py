"""Turning a DataFrame into a `BlockMatrix`. The DataFrame is read once."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from r4tings.engine.block_matrix import BlockMatrix, block_count, stored
from r4tings.engine.failures import naming_causes
from r4tings.engine.shuffle import Inbox, Kind, Message, Messages, Records, shuffle
from r4tings.engine.snapshot import Snapshot
from r4tings.engine.workers import CACHE_SIZED, UNMEASURED, Batches, batch_bytes
from r4tings.kernels.core.faults import Faults
from r4tings.kernels.core.packing import Encoding, assemble, encode, id_type, split
from r4tings.kernels.core.repeats import Merging, merge_repeats

# A chunk gives the same piece in whatever order its rows come, and a partition that Spark shuffled fits in one.
_ROWS_PER_CHUNK = 8_000_000
_BYTES_PER_CHUNK = 400_000_000


@naming_causes()
def pack(
    frame: DataFrame,
    cells: Sequence[Column],
    *,
    extra: Mapping[str, Column] | None = None,
    labels: Sequence[str] = (),
    blocks: int | None = None,
    merging: Merging = Merging(),  # noqa: B008
    row_axis: int = 0,
    keep_spare: bool = False,
) -> tuple[BlockMatrix, Faults]:
    """Pack `cells`, the columns (row id, column id[, value]), and tell what was wrong with the rows.

    A row with a null id or no usable value gives no entry, and a cell's repeats are merged. The `extra` columns are
    kept beside the entries. With `keep_spare`, so are the rows that have both ids but gave no entry of their own.
    """
    names = [*(f"r4tings_{n}" for n in range(len(cells))), *(extra or {})]
    selected = frame.select(*(value.alias(f"c{n}") for n, value in enumerate([*cells, *(extra or {}).values()])))
    types = [id_type(to_arrow_type(field.dataType)) for field in selected.schema.fields[:2]]
    encoding = Encoding(types, len(cells) > 2, labels)

    def read(partition: int, batches: Batches) -> Messages:
        faults, size = Faults(), 0
        for chunk in _chunks(batches):
            size += len(chunk)
            piece = encode(chunk.rename_columns(names), encoding, faults)
            del chunk
            yield Message([partition], Kind.PIECE, piece)
        yield Message([partition], Kind.SUMMARY, (size, faults))

    # Ids and numbers make small rows. A carried column of text or of arrays may not.
    small = all(isinstance(field.dataType, T.NumericType) for field in selected.schema.fields[len(cells) :])
    with batch_bytes(frame.sparkSession, UNMEASURED if small else CACHE_SIZED):
        chunks = Snapshot.of(Records.read(selected, read).frame, lasting=False)
        tallies = Records(chunks.frame).gather(list)
    count = blocks or block_count(sum(size for size, _ in tallies))

    def deal(inbox: Inbox) -> Messages:
        for chunk in inbox.values(Kind.PIECE):
            yield from (Message([number], Kind.PIECE, piece) for number, piece in split(chunk, count))

    def build(inbox: Inbox) -> Messages:
        faults, whole = Faults(), assemble(list(inbox.values(Kind.PIECE)), types)
        return stored(inbox.partition, *merge_repeats(whole, merging, keep_spare, faults), faults)

    built = shuffle([Records(chunks.frame).only(Kind.PIECE).map(deal)], count).map(build)
    matrix = BlockMatrix.packed(Snapshot.of(built.frame), count, row_axis)
    chunks.unpersist()
    return matrix, Faults.merge([*(faults for _, faults in tallies), matrix.inventory.faults])


def _chunks(batches: Batches) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = size = 0

    def emptied() -> pa.Table:
        chunk = pa.Table.from_batches(held)
        held.clear()
        return chunk

    for batch in batches:
        held.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= _ROWS_PER_CHUNK or size >= _BYTES_PER_CHUNK:
            yield emptied()
            rows = size = 0
    if rows:
        yield emptied()
