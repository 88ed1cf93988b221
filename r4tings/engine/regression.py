"""Giving the rows of a table new values, from the vectors of their members.

Pairs of batches compute patches of each member's system, and the member's home block puts them together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from r4tings.engine.block_matrix import BlockMatrix, block_count
from r4tings.engine.planning import Demand, Plan, Scope
from r4tings.engine.shuffle import Inbox, Kind, Message, Messages, Records, shuffle
from r4tings.engine.similarity import Vectors, dealt, received, table_of, weights_in
from r4tings.engine.snapshot import shuffled_once
from r4tings.kernels.core.arrays import Floats, codes
from r4tings.kernels.core.ids import Ids, homes
from r4tings.kernels.core.matrix import Block
from r4tings.kernels.core.sparse import Sparse, stack
from r4tings.kernels.similarity.comparison import Comparison
from r4tings.kernels.similarity.regression import Patch, patches, places

_VALUES_PER_BLOCK = 16_000_000


Finish: TypeAlias = Callable[[Sparse, Sequence[Patch]], tuple[Sparse, Floats | None]]
"""Makes a block's new rows, and any learned weights, of its candidates and their patches."""


@dataclass(frozen=True)
class Systems:
    """A table of at most `size` candidates with their patches, `delivered` to `count` blocks."""

    delivered: Records
    members: Ids
    count: int
    size: float

    @staticmethod
    def of(
        candidates: BlockMatrix, vectors: Vectors, comparison: Comparison, values: float | None, blocks: int | None
    ) -> "Systems":
        """Compare the candidates' vectors. `values` is about how many numbers the whole systems hold.

        If it is None, only each member's pairs with its own candidates are compared.
        """
        members, width, bounds = vectors.members, vectors.width, vectors.matrix.bounds
        demand = Demand(bounds.row_pairs, 0, values or candidates.size)
        plan = Plan.make(bounds.columns.count, Scope.everyone(len(members)), demand, 1, blocks)
        # Given a number of blocks, the table is split further only as memory demands.
        needed = ceil((values or 0) / _VALUES_PER_BLOCK) if blocks else block_count(values or 0, _VALUES_PER_BLOCK)
        count = max(candidates.count, needed)
        home = homes(members, count)

        def compare(inbox: Inbox) -> Messages:
            rated, placed = received(inbox, Kind.RATINGS), received(inbox, Kind.PLACES)
            weights = weights_in(inbox, width)
            for task in plan.partitions[inbox.partition]:
                batches = [batch._replace(query=False) for batch in plan.members(task, rated)]
                found = patches(comparison, batches, plan.members(task, placed), weights, home, values is not None)
                yield from (Message([number], Kind.PATCH, patch) for number, patch in found)

        placing = Vectors(
            candidates, members, len(members), lambda block: places(block.numbered(members), len(members))
        )
        inputs = [vectors.distribute(plan, Kind.RATINGS), placing.distribute(plan, Kind.PLACES)]
        sources = [
            shuffle(inputs, len(plan.partitions)).map(compare),
            candidates.send(lambda block: dealt(block.numbered(members), home, Kind.TABLE)),
        ]
        return Systems(Records(shuffled_once(shuffle(sources, count).frame)), members, count, candidates.size)

    def table(self, finish: Finish) -> BlockMatrix:
        """The table that `finish` makes of them."""
        members = self.members

        def build(inbox: Inbox) -> Block:
            table = stack(list(inbox.values(Kind.TABLE)), len(members))
            table, learned = finish(table.take(np.flatnonzero(table.lengths)), list(inbox.values(Kind.PATCH)))
            local = table._replace(rows=codes(np.arange(len(table.rows))))
            extra = None if learned is None else pa.table({"weight": learned})
            return Block(inbox.partition, members.take(table.rows), local, extra)

        return table_of(self.delivered, build, members, self.count, self.size)
