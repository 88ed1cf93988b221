"""Merging new rows into packed ratings, block by block."""

from dataclasses import replace
from operator import methodcaller

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.choices import Repeats
from r4tings.engine.block_matrix import BlockMatrix, stored
from r4tings.engine.shuffle import Inbox, Kind, Messages, shuffle
from r4tings.engine.snapshot import Snapshot
from r4tings.engine.table import NeighborTable
from r4tings.kernels.core.faults import Faults
from r4tings.kernels.core.ids import SIDES, among, common_type, lookup
from r4tings.kernels.core.matrix import SECONDS, Block, rearranged
from r4tings.kernels.core.packing import Piece, assemble
from r4tings.kernels.core.repeats import TIME, UNREADABLE_TIME, merge_repeats
from r4tings.recipe.ratings import PackedRatings
from r4tings.recipe.steps import Cleaning
from r4tings.steps.cleaning import clean, merging_of


def merged(
    ratings: PackedRatings[BlockMatrix], rows: DataFrame, repeats: str | None
) -> tuple[PackedRatings[BlockMatrix], dict[str, int]]:
    """The ratings with these rows cleaned and merged in by the rule `repeats`, and what cleaning them counted.

    A new row is later than an old one, unless the ratings are timed and its time says otherwise.
    """
    columns, old, timed = ratings.columns, ratings.events, ratings.timed
    step = Cleaning(repeats=repeats, min_per_user=1, min_per_item=1, seed=0, num_blocks=old.count)
    packed, counts = clean(rows, columns, step, timed=timed, may_be_empty=True)
    new, merging = packed.with_times if timed else packed, merging_of(columns, repeats)
    given = [(matrix.inventory.row_type, matrix.columns.type) for matrix in (old, new)]
    types = [common_type(given[0][axis], given[1][axis], SIDES[axis]) for axis in (0, 1)]
    sides = [
        (matrix.reader(kind), matrix.columns.cast(types[1]))
        for matrix, kind in ((old, Kind.RATINGS), (new, Kind.PIECE))
    ]

    def merge(inbox: Inbox) -> Messages:
        before, added = (
            Piece((block.ids.cast(types[0]), items), block.entries, block.extra)
            for read, items in sides
            for block in read(inbox)
        )
        # Only the users with new rows have anything to settle.
        touched = among(before.ids[0], added.ids[0])
        changed, same = (before.moved(methodcaller("take", np.flatnonzero(at))).compact() for at in (touched, ~touched))
        ordered = [_in_order(piece, order, timed) for order, piece in enumerate((changed, added)) if piece.entries.size]
        if merging.repeats is not Repeats.LATEST:
            ordered = [piece._replace(extra=piece.extra.select([SECONDS]) if timed else None) for piece in ordered]  # type: ignore[union-attr]
        settled = merge_repeats(assemble(ordered, types), merging, False, Faults()).piece
        settled = settled._replace(extra=settled.extra.select([SECONDS]) if timed and settled.extra else None)
        return stored(
            inbox.partition, assemble([part for part in (same, settled) if part.entries.size], types).compact()
        )

    same_blocks = [[n] for n in range(old.count)]
    sources = [old.records().forwarded(same_blocks, Kind.RATINGS), new.records().forwarded(same_blocks, Kind.PIECE)]
    matrix = BlockMatrix.packed(Snapshot.of(shuffle(sources, old.count).map(merge).frame), old.count)
    packed.unpersist()
    return PackedRatings(columns, matrix, timed=timed), counts


def _in_order(piece: Piece, order: int, timed: bool) -> Piece:
    """The piece with the columns that tell which of a pair's rows is the latest. At one time, the new row is."""
    size, times = piece.entries.size, {SECONDS: piece.extra[SECONDS]} if timed and piece.extra is not None else {}
    moment = np.nan_to_num(times[SECONDS].to_numpy()) + order * 1e-3 if times else np.full(size, float(order))
    return piece._replace(extra=pa.table(times | {TIME: moment, UNREADABLE_TIME: pa.nulls(size, pa.string())}))


def without_gone(table: NeighborTable, ratings: PackedRatings[BlockMatrix]) -> NeighborTable:
    """The table without the members that no longer have an entry, which happens when all was returned."""
    if not ratings.columns.strengths:
        return table
    members, present = table.matrix.columns, ratings.events.comparing(table.axis).columns
    kept = among(members.cast(present.type), present)
    if kept.all():
        return table

    def pruned(block: Block) -> Block:
        own = kept[lookup(block.ids, members)]
        moved = rearranged(
            block.entries, block.extra, lambda rows: rows.filter(own[rows.entry_rows()] & kept[rows.columns])
        )
        return Block(block.number, block.ids, *moved)

    return replace(table, matrix=table.matrix.changed(pruned))
