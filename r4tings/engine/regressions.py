"""Learning each member's weights: patches from pairs of blocks, then solves by target."""

from math import ceil

from r4tings.engine import workers
from r4tings.engine.blocks import BlockMatrix, block_count, deal, unique
from r4tings.engine.leases import Lease
from r4tings.engine.plans import Plan
from r4tings.engine.searches import distribute, sorted_pieces
from r4tings.engine.workers import Addressed, Batches
from r4tings.kernels.regression import Patch, patches, places, solve
from r4tings.kernels.sparse import stack

_PRODUCTS_PER_SOLVER = 16_000_000


def learn_weights(
    ratings: BlockMatrix, axis: int, candidates: BlockMatrix, plan: Plan, products: float, ridge: float
) -> BlockMatrix:
    """`candidates` with learned values. `plan` pairs all members; the systems hold about `products` numbers."""
    shape = ratings.shape[axis], ratings.shape[1 - axis]
    partitions = len(plan.partitions)
    count = max(candidates.count, block_count(ratings.parcels, ceil(products), _PRODUCTS_PER_SOLVER))

    def multiply(batches: Batches) -> Addressed:
        for number, messages in workers.delivered(batches, partitions):
            pieces = sorted_pieces(messages)
            for task in plan.partitions[number]:
                yield from patches(
                    plan.members(task, pieces, "ratings"), plan.members(task, pieces, "places"), shape, count
                )

    def regress(batches: Batches) -> Addressed:
        for _, messages in workers.delivered(batches, count):
            table = stack([message for message in messages if not isinstance(message, Patch)], shape[0])
            yield (
                [],
                solve(
                    table.take(table.lengths.nonzero()[0]),
                    [message for message in messages if isinstance(message, Patch)],
                    ridge,
                ),
            )

    placed = candidates.mapped(lambda block: places(block, shape[0]))
    delivery = workers.exchange([distribute(ratings, axis, plan), distribute(placed, 0, plan, "places")], partitions)
    systems = workers.exchange(
        [workers.send(delivery, multiply, count), candidates.send(lambda block: deal(block, count), count)], count
    )
    parcels = workers.send(systems, unique(regress))
    return BlockMatrix(
        parcels,
        lambda block: block,
        count,
        candidates.size,
        candidates.ids,
        [*candidates.leases, Lease(parcels, count)],
    )
