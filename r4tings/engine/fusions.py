"""The three estimates of the unified predictor, computed apart and brought together by cell."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.engine import workers
from r4tings.engine.blocks import BlockMatrix, block_count, deal
from r4tings.engine.leases import attach
from r4tings.engine.predictions import Prediction
from r4tings.engine.workers import Addressed, Batches
from r4tings.kernels.arrays import groups
from r4tings.kernels.fusion import Votes, one_sided, two_sided
from r4tings.kernels.links import Links
from r4tings.kernels.lists import best
from r4tings.kernels.sparse import Sparse, stack


def both_groups(main: Prediction, other: BlockMatrix) -> list[Prediction]:
    """The user-based and the item-based prediction, sharing their codes."""
    second = replace(main, table=other, settings=replace(main.settings, axis=1 - main.settings.axis)).including()
    main = replace(second, table=main.table, settings=main.settings).including()
    return sorted([main, second], key=lambda prediction: prediction.settings.axis)


def fuse(
    sides: Sequence[Prediction],
    pairs: BlockMatrix,
    axis: int,
    finish: Callable[[list[Votes]], pa.RecordBatch],
    schema: pa.Schema,
) -> DataFrame:
    """The rows that `finish` makes from all the votes on the cells of some ids of `axis`."""
    count = sides[0].blocks or block_count(pairs.parcels, pairs.size)
    pairs = pairs.widened(sides[0].ratings.ids)

    def dealt(votes: Votes) -> Addressed:
        return (([number], votes.take(at)) for number, at in groups((votes.users, votes.items)[axis] % count))

    def from_one_side(side: Prediction) -> DataFrame:
        delivery, shares = side.shares(pairs)

        def vote(batches: Batches) -> Addressed:
            for share in shares(batches):
                for cells in share.cells():
                    yield from dealt(one_sided(share.hood, *cells))

        return workers.send(delivery, vote, count)

    parcels = [*map(from_one_side, sides), _from_both_sides(sides, pairs, dealt, count)]
    rows = workers.emit(
        workers.exchange(parcels, count),
        lambda batches: (finish(votes) for _, votes in workers.delivered(batches, count)),
        schema,
    )
    return attach(rows, sides, pairs)


def _from_both_sides(
    sides: Sequence[Prediction], pairs: BlockMatrix, dealt: Callable[[Votes], Addressed], count: int
) -> DataFrame:
    """These sums add up over users, so each task takes some users' ratings, and both tables cut to k."""
    ratings, profile, settings = sides[0].ratings, sides[0].profile, sides[0].settings
    tasks, shape = sides[0].blocks or block_count(pairs.parcels, ratings.size, 12_000_000), ratings.shape
    everyone = range(tasks)

    def cut(axis: int) -> Callable[[Sparse], Addressed]:
        return lambda block: [
            (everyone, (axis, best(Links(block, profile.traits[axis].ratings, settings).peers, settings.k)))
        ]

    def vote(batches: Batches) -> Addressed:
        for _, messages in workers.delivered(batches, tasks):
            pieces = defaultdict(list)
            for tag, piece in messages:
                pieces[tag].append(piece)
            tables, own = [stack(pieces[axis], shape[axis]) for axis in (0, 1)], stack(pieces["ratings"], shape[0])
            for cells in pieces["pairs"]:
                yield from dealt(two_sided(tables, own, cells.entry_rows(), cells.columns, profile, settings))

    parcels = [
        *(side.table.send(cut(axis), tasks) for axis, side in enumerate(sides)),
        ratings.send(lambda block: ((to, ("ratings", piece)) for to, piece in deal(block, tasks)), tasks),
        pairs.send(lambda block: [(everyone, ("pairs", block))], tasks),
    ]
    return workers.send(workers.exchange(parcels, tasks), vote, count)
