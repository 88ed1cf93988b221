"""Running a neighbor search over pairs of batches, and storing the table that it gives."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from r4tings.engine.block_matrix import BlockMatrix, block_count
from r4tings.engine.planning import Plan
from r4tings.engine.shuffle import Inbox, Kind, Message, Messages, Records, shuffle
from r4tings.engine.snapshot import Snapshot
from r4tings.kernels.core.arrays import Array, Floats, codes, groups, offsets
from r4tings.kernels.core.ids import Ids, homes
from r4tings.kernels.core.matrix import Block
from r4tings.kernels.core.sparse import Sparse, stack
from r4tings.kernels.similarity.comparison import Search


class Vectors(NamedTuple):
    """What a search compares: a sparse vector of length `width` for each of the `members`.

    `of_block` gives the part of those vectors that a block of `matrix` holds, with a row for each member. If the
    coordinates count unequally, `weights` gives the weights of those that a block holds.
    """

    matrix: BlockMatrix
    members: Ids
    width: int
    of_block: Callable[[Block], Sparse]
    weights: Callable[[Sparse], Floats] | None = None

    @staticmethod
    def columns_of(matrix: BlockMatrix, weights: Callable[[Sparse], Floats] | None = None) -> "Vectors":
        """The columns of a matrix. Its rows become coordinates, numbered block by block, so they need no ids."""
        starts = offsets(np.array([matrix.inventory.heights[number] for number in range(matrix.count)]))
        members = len(matrix.columns)

        def turned(block: Block) -> Sparse:
            return block.entries._replace(rows=codes(block.entries.rows + starts[block.number])).by_column(members)

        return Vectors(matrix, matrix.columns, int(starts[-1]), turned, weights)

    def distribute(self, plan: Plan, kind: Kind) -> Records:
        """Messages of (batch, piece) that bring each batch's vectors to the partitions that compare it."""
        layers, destinations, everyone = plan.memberships(), plan.destinations(), range(len(plan.partitions))
        of_block, weights = self.of_block, self.weights

        def route(block: Block) -> Messages:
            rows = of_block(block)
            for layer in layers:
                for batch, positions in groups(layer[rows.rows]):
                    yield Message(destinations[batch], kind, (batch, rows.take(positions)))
            if weights:
                yield Message(everyone, Kind.WEIGHTS, weights(block.entries))

        return self.matrix.send(route)


def received(inbox: Inbox, kind: Kind) -> dict[int, list[Sparse]]:
    """The pieces of each batch that `Vectors.distribute` sent to this partition."""
    pieces = defaultdict(list)
    for batch, piece in inbox.values(kind):
        pieces[batch].append(piece)
    return pieces


def weights_in(inbox: Inbox, width: int) -> Floats:
    """The weight of each coordinate: as `Vectors.distribute` sent them, or else 1."""
    weights = list(inbox.values(Kind.WEIGHTS))
    return np.concatenate(weights) if weights else np.ones(width)


def find_neighbors(vectors: Vectors, plan: Plan, search: Search, rows: float, blocks: int | None) -> BlockMatrix:
    """The similarity table, of at most `rows` rows: each member's neighbors, most similar first."""
    members, width, count = vectors.members, vectors.width, blocks or block_count(rows)
    home = homes(members, count)

    def compare(inbox: Inbox) -> Messages:
        pieces, coordinates = received(inbox, Kind.RATINGS), weights_in(inbox, width)
        for task in plan.partitions[inbox.partition]:
            for found in search(plan.members(task, pieces), coordinates):
                yield from dealt(found, home, Kind.PIECE) if found.size else ()

    def merge(inbox: Inbox) -> Block:
        own = np.flatnonzero(home == inbox.partition)
        place = np.cumsum(home == inbox.partition, dtype=np.int32) - 1
        found = stack([piece.recode(place, None) for piece in inbox.values(Kind.PIECE)], len(own))
        return Block(inbox.partition, members.take(own), search.merge(found))

    partial_lists = shuffle([vectors.distribute(plan, Kind.RATINGS)], len(plan.partitions)).map(compare)
    return table_of(shuffle([partial_lists], count), merge, members, count, rows)


def dealt(rows: Sparse, home: Array, kind: Kind) -> Iterable[Message]:
    """Messages that send each row to the partition `home[row]`."""
    return (Message([number], kind, rows.take(positions)) for number, positions in groups(home[rows.rows]))


def table_of(delivered: Records, build: Callable[[Inbox], Block], members: Ids, count: int, rows: float) -> BlockMatrix:
    """The table whose `count` blocks `build` makes of the records that were delivered to them."""
    blocks = delivered.map(lambda inbox: [Message([inbox.partition], Kind.BLOCK, build(inbox))])
    return BlockMatrix(Snapshot.of(blocks.frame), count, rows, members, lambda parts: parts[0].load())
