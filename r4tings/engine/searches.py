"""Running a neighbor search over pairs of blocks, and the table that it gives."""

from collections import defaultdict

import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.engine import workers
from r4tings.engine.blocks import BlockMatrix, block_count, deal
from r4tings.engine.plans import Plan
from r4tings.engine.workers import Addressed, Batches
from r4tings.kernels.arrays import groups
from r4tings.kernels.comparison import Search
from r4tings.kernels.sparse import Sparse


def distribute(matrix: BlockMatrix, axis: int, plan: Plan, tag: str = "ratings") -> DataFrame:
    """Parcels of (block, tag, piece) that bring each block's rows of `axis` to its partitions."""
    layers, destinations, width = plan.memberships(), plan.destinations(), matrix.shape[1]

    def route(stored: Sparse) -> Addressed:
        rows = stored.by(axis, width)
        for layer in layers:
            for block, positions in groups(layer[rows.rows]):
                yield destinations[block], (block, tag, rows.take(positions))

    return matrix.send(route, max(len(plan.partitions), 1))


def sorted_pieces(messages: list[tuple[int, str, Sparse]]) -> dict[tuple[int, str], list[Sparse]]:
    """The pieces of each block and tag, in an order that does not depend on their arrival."""
    pieces = defaultdict(list)
    for block, tag, piece in sorted(messages, key=lambda message: (*message[2].rows[:1], *message[2].columns[:1])):
        pieces[block, tag].append(piece)
    return pieces


def find_neighbors(
    matrix: BlockMatrix, axis: int, plan: Plan, search: Search, rows: float, blocks: int | None
) -> BlockMatrix:
    """The similarity table, of at most `rows` rows: each member's neighbors, most similar first."""
    partitions, count = max(len(plan.partitions), 1), blocks or block_count(matrix.parcels, rows)

    def compare(batches: Batches) -> Addressed:
        for number, messages in workers.delivered(batches, partitions):
            pieces = sorted_pieces(messages)
            for task in plan.partitions[number]:
                for lists in search(plan.members(task, pieces, "ratings")):
                    yield from deal(lists, count) if lists.size else ()

    found = workers.send(workers.exchange([distribute(matrix, axis, plan)], partitions), compare, count)
    return BlockMatrix.from_pieces(found, count, rows, [matrix.ids[axis]] * 2, matrix.leases, search.merge)


def table_rows(table: BlockMatrix, counted: bool) -> DataFrame:
    """`lhs, rhs, similarity, support`. Support is null unless it was `counted`."""
    ids, blocks = table.ids[0], table.blocks()
    schema = pa.schema({"lhs": ids.type, "rhs": ids.type, "similarity": pa.float64(), "support": pa.int32()})

    def decode(batches: Batches) -> Batches:
        for block in blocks(batches):
            support = block.support if counted else pa.nulls(block.size, pa.int32())
            yield pa.record_batch(
                [ids.take(block.entry_rows()), ids.take(block.columns), block.values, support], schema=schema
            )

    return workers.emit(table.parcels, decode, schema)
