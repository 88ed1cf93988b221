"""Learning each member's weights: pairs of batches compute patches of its Gram matrix, and its home block solves it."""

import numpy as np
import pyarrow as pa

from r4tings.engine.block_matrix import BlockMatrix, block_count
from r4tings.engine.planning import Plan
from r4tings.engine.shuffle import Inbox, Kind, Message, Messages, shuffle
from r4tings.engine.similarity import Vectors, dealt, received, table_of
from r4tings.kernels.core.arrays import codes
from r4tings.kernels.core.ids import homes
from r4tings.kernels.core.matrix import Block
from r4tings.kernels.core.sparse import stack
from r4tings.kernels.similarity.regression import patches, places, solve

_PRODUCTS_PER_SOLVER = 16_000_000


def learn_weights(
    ratings: Vectors, candidates: BlockMatrix, plan: Plan, products: float, ridge: float, least: float
) -> BlockMatrix:
    """The table `candidates` with learned values, without those that are not above `least`.

    `plan` pairs all members. The Gram matrices hold about `products` numbers in all.
    """
    members, shape = ratings.members, (len(ratings.members), ratings.width)
    count = max(candidates.count, block_count(products, _PRODUCTS_PER_SOLVER))
    home = homes(members, count)

    def multiply(inbox: Inbox) -> Messages:
        rated, placed = received(inbox, Kind.RATINGS), received(inbox, Kind.PLACES)
        for task in plan.partitions[inbox.partition]:
            for number, patch in patches(plan.members(task, rated), plan.members(task, placed), shape, home):
                yield Message([number], Kind.PATCH, patch)

    def regress(inbox: Inbox) -> Block:
        table = stack(list(inbox.values(Kind.TABLE)), shape[0])
        table = solve(table.take(np.flatnonzero(table.lengths)), list(inbox.values(Kind.PATCH)), ridge)
        table = table.filter(table.values > least)
        local = table._replace(rows=codes(np.arange(len(table.rows))))
        return Block(inbox.partition, members.take(table.rows), local, pa.table({"weight": table.values}))

    placing = Vectors(candidates, members, shape[0], lambda block: places(block.numbered(members), shape[0]))
    inputs = [ratings.distribute(plan, Kind.RATINGS), placing.distribute(plan, Kind.PLACES)]
    sources = [
        shuffle(inputs, len(plan.partitions)).map(multiply),
        candidates.send(lambda block: dealt(block.numbered(members), home, Kind.TABLE)),
    ]
    return table_of(sources, regress, members, count, candidates.size)
