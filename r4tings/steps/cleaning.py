"""Packing a DataFrame of ratings: refusing its faulty rows, or cleaning them out."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from r4tings.choices import Repeats
from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.columns import check_ratings, column
from r4tings.engine.packing import pack
from r4tings.errors import R4tingsError
from r4tings.io.times import UNREADABLE, epoch_seconds, time_and_text
from r4tings.kernels.core.arrays import Mask
from r4tings.kernels.core.faults import Fault, Faults
from r4tings.kernels.core.matrix import SECONDS, Block, rearranged
from r4tings.kernels.core.repeats import TIME, UNREADABLE_TIME, Merging
from r4tings.kernels.core.sparse import Sparse
from r4tings.recipe.steps import Cleaning, RatingColumns
from r4tings.steps.values import with_event_weights, with_numbers

log = logging.getLogger("r4tings")
_DRAW = "r4tings_draw"
_CLEAN = "RatingCleaner removes such rows, and counts them."
_COMPLAINTS = {
    Fault.NULL_ID: "{count} with a null id, such as {row}. " + _CLEAN,
    Fault.NOT_FINITE: "{count} with a rating that is NaN or infinite, such as {row}. " + _CLEAN,
    Fault.NOT_A_LABEL: "{count} with a word that is not in labels, such as {row}. Add it, or correct the rows.",
    Fault.REPEATED: "{count} repeating a user and item, such as {row}. Put RatingCleaner first, to merge them.",
}
_DROPPED = {
    "null_id": Fault.NULL_ID,
    "empty_rating": Fault.EMPTY,
    "not_finite": Fault.NOT_FINITE,
    "repeated": Fault.REPEATED,
}


def pack_strictly(
    frame: DataFrame,
    columns: RatingColumns,
    blocks: int | None,
    carried: Sequence[str] = (),
    keep_spare: bool = False,
    timed: bool = False,
) -> BlockMatrix:
    """The ratings, with the `carried` columns beside them. It is an error if there are none, or a row is faulty.

    A null rating is a missing one. With `keep_spare`, such rows are kept apart, to be given back later.
    Clicks and strengths may repeat. If the matrix is to be `timed`, each entry's time is packed too.
    """
    frame = with_event_weights(frame, columns)
    check_ratings(frame, columns)
    matrix, faults = pack(
        frame,
        [*map(column, columns.names)],
        extra=_extra(frame, columns, carried, timed),
        labels=columns.labels,
        blocks=blocks,
        merging=merging_of(columns, None),
        keep_spare=keep_spare and not columns.strengths,
    )
    if not columns.rated:
        del faults.counts[Fault.REPEATED]
    refuse(faults, "ratings", _COMPLAINTS)
    if not matrix.size:
        raise R4tingsError(
            "There are no ratings: the input is empty, or every rating is null. Check its path and filters."
        )
    return matrix


def refuse(faults: Faults, what: str, complaints: Mapping[Fault, str]) -> None:
    """Raise for the first of these faults that occurred."""
    for fault, complaint in complaints.items():
        if count := faults.counts[fault]:
            details = complaint.format(count=f"{count:,} row{'s' * (count > 1)}", row=faults.examples[fault])
            raise R4tingsError(f"The {what} have {details}")


def clean(
    frame: DataFrame,
    columns: RatingColumns,
    step: Cleaning,
    carried: Sequence[str] = (),
    timed: bool = False,
    may_be_empty: bool = False,
) -> tuple[BlockMatrix, dict[str, int]]:
    """The clean ratings with the `carried` columns, and the number of rows read, kept, and lost for each reason."""
    frame = with_event_weights(with_numbers(frame, columns), columns)
    check_ratings(frame, columns)
    extra, merging = _extra(frame, columns, carried, timed), merging_of(columns, step.repeats)
    if step.max_per_user:
        extra[_DRAW] = F.xxhash64(F.lit(step.seed), *(column(name).cast("string") for name in columns.ids))
    cells = [*map(column, columns.names)]
    packed = partial(pack, frame, cells, labels=columns.labels, blocks=step.num_blocks, merging=merging)
    matrix, faults = packed(extra=extra)
    if faults.counts[Fault.REPEATED] and merging.repeats is Repeats.LATEST and (times := _times(frame, columns)):
        # Few inputs repeat a rating, so times are read only when they have something to settle.
        matrix.unpersist()
        matrix, faults = packed(extra=extra | times)
        if faults.counts[Fault.UNREADABLE_TIME]:
            raise R4tingsError(UNREADABLE.format(faults.examples[Fault.UNREADABLE_TIME]))
    refuse(faults, "ratings", {Fault.NOT_A_LABEL: _COMPLAINTS[Fault.NOT_A_LABEL]})
    counts = {reason: faults.counts[fault] for reason, fault in _DROPPED.items()}
    counts |= {"no_strength": faults.counts[Fault.NO_STRENGTH]} if columns.strengths else {}
    counts = {"read": int(matrix.size) + sum(counts.values()), **counts}
    if not (matrix.size or may_be_empty):
        raise R4tingsError(f"There are no ratings: of {counts['read']:,} rows, none has a user, an item and a rating.")
    for reason, thin in ("over_cap", _capped), ("too_rare", _without_rare):
        before, matrix = matrix, thin(matrix, step)
        counts[reason] = int(before.size - matrix.size)
        if matrix is not before:
            before.unpersist()
    counts["kept"] = int(matrix.size)
    log.info("Rows: " + ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items() if count))
    return matrix, counts


def merging_of(columns: RatingColumns, repeats: str | None) -> Merging:
    """How this kind of input merges its repeats, unless `repeats` says otherwise."""
    usual = Repeats.SUM if columns.strengths else Repeats.MAX if columns.implicit else Repeats.LATEST
    rule = Repeats(repeats or usual)
    if (columns.implicit and rule is Repeats.SUM) or (columns.labels and rule in (Repeats.SUM, Repeats.MEAN)):
        raise R4tingsError(f"repeats={rule} needs numbers. To count clicks, give a column of ones as strengthCol.")
    return Merging(usual if columns.implicit else rule, bool(columns.labels), columns.missing, columns.strengths)


def _extra(frame: DataFrame, columns: RatingColumns, carried: Sequence[str], timed: bool) -> dict[str, Column]:
    return {name: column(name) for name in carried} | (
        {SECONDS: epoch_seconds(frame, columns.time, columns.timeFormat)} if timed else {}
    )


def _times(frame: DataFrame, columns: RatingColumns) -> dict[str, Column]:
    if not (columns.timestampCol or columns.time in frame.columns):
        return {}
    return dict(zip((TIME, UNREADABLE_TIME), time_and_text(frame, columns.time, columns.timeFormat), strict=True))


def _capped(matrix: BlockMatrix, step: Cleaning) -> BlockMatrix:
    """The matrix with only each user's ratings of the lowest draws."""
    cap = step.max_per_user
    if not cap or matrix.bounds.longest_row <= cap:
        return matrix

    def sample(block: Block) -> Block:
        if block.extra is None:
            return block
        return block.filter(block.entries.places_by(block.extra[_DRAW].to_numpy()) < cap)

    return matrix.changed(sample, reads_extra=True).stored_anew()


def _without_rare(matrix: BlockMatrix, step: Cleaning) -> BlockMatrix:
    """The matrix without users and items that have too few ratings, once each other's are gone.

    Only the items that are still in have to be known: a block can then tell which of its users are.
    """
    if step.min_per_user == step.min_per_item == 1:
        return matrix

    def among(items: Mask, entries: Sparse) -> Sparse:
        entries = entries.filter(items[entries.columns])
        return entries.filter(np.repeat(entries.lengths >= step.min_per_user, entries.lengths))

    items, width = matrix.summary.columns.count >= step.min_per_item, len(matrix.columns)
    while True:
        counts = matrix.mapped(partial(among, items)).total(lambda entries: entries.column_lengths(width))
        if np.array_equal(counts >= step.min_per_item, counts > 0):
            break
        items = counts >= step.min_per_item
    if not counts.any():
        raise R4tingsError("No ratings are left. Lower minPerUser or minPerItem.")
    if counts.sum() == matrix.size:
        return matrix
    return matrix.changed(
        lambda block: Block(block.number, block.ids, *rearranged(block.entries, block.extra, partial(among, items))),
        reads_extra=True,
    ).stored_anew()
