"""Turning a DataFrame into a cached `BlockMatrix`, in one pass and one exchange of packed pieces."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_type

from r4tings.engine import workers
from r4tings.engine.blocks import BlockMatrix, block_count, unique
from r4tings.engine.leases import Lease
from r4tings.engine.scans import scan
from r4tings.engine.workers import Addressed, Batches
from r4tings.kernels.ids import homes
from r4tings.kernels.packing import Faults, Summary, assemble, split


def pack(
    frame: DataFrame, names: Sequence[str], labels: Sequence[str] = (), blocks: int | None = None
) -> tuple[BlockMatrix, Faults]:
    """Pack the columns (row id, column id[, value[, support]]). Rows with a fault are left out."""
    types: list[pa.DataType] = [to_arrow_type(frame.schema[name].dataType) for name in names[:2]]
    source, chunks, rows = scan(frame, names)
    count = blocks or block_count(frame, rows)

    def deal(batches: Batches) -> Addressed:
        faults = Faults()
        for chunk in chunks(batches):
            for block, piece in split(chunk, types, labels, count, faults):
                yield [block], piece
        yield [0], faults

    def join(batches: Batches) -> Addressed:
        faults, pieces = Faults(), []
        for message in workers.each(batches):
            if isinstance(message, Faults):
                faults.add(message)
            else:
                pieces.append(message)
        block, summary = assemble(pieces, types, faults)
        yield [], block
        yield [0], summary

    parcels = workers.send(workers.exchange([workers.send(source, deal, count)], count), unique(join))
    lease = Lease(parcels, count)
    ids, stats, faults = workers.gather(parcels.where("size(to) = 1"), count, Summary.merge)
    size, row_homes = float(stats[0].count.sum()), homes(ids[0], count)
    matrix = BlockMatrix(
        parcels.where("size(to) = 0"),
        lambda block: block.placed(ids, row_homes, count),
        count,
        size,
        ids,
        [lease],
        stats,
    )
    return matrix, faults
