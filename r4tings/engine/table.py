"""A similarity table in blocks, and the same table as rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.snapshot import Snapshot
from r4tings.engine.workers import Batches
from r4tings.kernels.core.arrays import batch_slices
from r4tings.kernels.core.matrix import Block


@dataclass(frozen=True)
class NeighborTable:
    """A row of `matrix` is a member, and its entries are that member's neighbors, most similar first.

    `axis` says whether the members are users or items. A `learned` table has a weight beside each similarity.
    If the two differ, the weights were learned `on_preferences`, and not on the ratings as they are.
    `ids` are the only members that it was measured for, or None if it was for all.
    """

    matrix: BlockMatrix
    axis: int
    learned: bool = False
    ids: Sequence[Any] | None = None
    on_preferences: bool = False

    def rows(self, holding: Snapshot | None = None) -> DataFrame:
        """`lhs, rhs, similarity, support`, and `weight` if it is learned. Support is null if it was not counted."""
        members, learned = self.matrix.columns, self.learned
        fields = {"lhs": members.type, "rhs": members.type, "similarity": pa.float64(), "support": pa.int32()}
        schema = pa.schema(fields | ({"weight": pa.float64()} if learned else {}))

        def decode(block: Block) -> Batches:
            entries, rows, ids = block.entries, block.entries.entry_rows(), block.ids.cast(members.type)
            for at in batch_slices(entries.size):
                counts = entries.support[at] if len(entries.support) else np.full(len(rows[at]), -1, np.int32)
                support = pa.array(counts, mask=counts < 0)
                columns = [ids.take(rows[at]), members.take(entries.columns[at]), entries.values[at], support]
                weights = [np.asarray(block.extra["weight"][at])] if learned and block.extra is not None else []
                yield pa.record_batch([*columns, *weights], schema=schema)

        return self.matrix.rows(decode, schema, holding)

    def unpersist(self) -> None:
        """Free the blocks."""
        self.matrix.unpersist()
