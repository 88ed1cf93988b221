"""Each item's most similar items, from the blocks of a table of items."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.engine.block_matrix import ENTRIES_PER_TASK, BlockMatrix, block_count
from r4tings.engine.rules import Rules, offered, under_known
from r4tings.engine.shuffle import Inbox, Kind, shuffle
from r4tings.engine.workers import Batches
from r4tings.kernels.core.arrays import Mask
from r4tings.kernels.rank.similar import similar


def similar_items(table: BlockMatrix, top: int, wanted: Mask, allowed: Mask, rules: Rules) -> DataFrame:
    """`item, similar, similarity, rank` for the `wanted` items, among those that `allowed` and the rules leave in."""
    items, read = table.columns, table.reader()
    lists: dict[Kind, BlockMatrix] = {
        kind: matrix for kind, matrix in rules.matrices.items() if kind in (Kind.ALLOWED, Kind.BLOCKED, Kind.ASKED)
    }
    readers = {kind: matrix.reader(kind) for kind, matrix in lists.items()}
    schema = pa.schema({"item": items.type, "similar": items.type, "similarity": pa.float64(), "rank": pa.int32()})

    def rank(inbox: Inbox) -> Batches:
        listed = {kind: under_known(reader(inbox), items) for kind, reader in readers.items()}
        mask = allowed & offered(listed, len(items))
        asked = wanted & (listed[Kind.ASKED].lengths > 0) if Kind.ASKED in listed else wanted
        for block in read(inbox):
            rows = block.numbered(items)
            rows = rows if asked.all() else rows.take(np.flatnonzero(asked[rows.rows]))
            rows = similar(rows if mask.all() else rows.filter(mask[rows.columns]), top)
            columns = [items.take(rows.entry_rows()), items.take(rows.columns), rows.values, rows.places() + 1]
            yield pa.record_batch(columns, schema=schema)

    if not lists:
        return table.bundled().rows(rank, schema)
    tasks = min(table.count, block_count(table.size, ENTRIES_PER_TASK))
    sources = [
        table.records().forwarded([[n % tasks] for n in range(table.count)], Kind.BLOCK),
        *(matrix.records().forwarded([range(tasks)] * matrix.count, kind) for kind, matrix in lists.items()),
    ]
    return shuffle(sources, tasks).rows(rank, schema)
