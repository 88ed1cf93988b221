"""Leaving one entry for each cell of an assembled block."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r4tings.choices import Repeats
from r4tings.kernels.core.arrays import Array, Mask, sums_by
from r4tings.kernels.core.faults import Fault, Faults
from r4tings.kernels.core.matrix import SECONDS
from r4tings.kernels.core.packing import Piece

TIME, UNREADABLE_TIME = "r4tings_time", "r4tings_unreadable_time"
"""Extra columns that settle repeats: a number that orders the rows, and the text where none could be read."""


class Merging(NamedTuple):
    """How a cell's repeats become one entry.

    For `words` there is no mean, so the best is taken. A value of `missing` counts only if the cell has no other. With
    `strengths`, a cell whose value comes to 0 is no event. In a timed matrix, an entry gets its latest row's time.
    """

    repeats: Repeats = Repeats.LATEST
    words: bool = False
    missing: float | None = None
    strengths: bool = False


class Merged(NamedTuple):
    """A piece with one usable entry for each cell, and the input rows that it has no entry for.

    `spare` is (row id, column id, entry, extra columns...), where `entry` is the position of the entry that a
    repeated row was merged into, and null for a row with no value.
    """

    piece: Piece
    spare: pa.Table | None


def merge_repeats(piece: Piece, merging: Merging, keep_spare: bool, faults: Faults) -> Merged:
    """Drop entries with no value, and merge each cell's repeats. What that took goes into `faults`."""
    entries, usable = piece.entries, ~np.isnan(piece.entries.values)
    repeats, merged, spare = piece.repeats() & usable, piece, None
    if repeats.any():
        faults.note(Fault.REPEATED, int(repeats.sum()), _cell(piece, int(repeats.argmax())))
    if repeats.any() or not usable.all():
        cells = np.cumsum(usable & ~repeats) - 1
        chosen = np.flatnonzero(_latest(piece, repeats, _given(piece, merging, usable, cells), cells, faults))
        # Repeats ascend by value, so the last of a cell's chosen entries is the highest.
        kept = np.zeros(entries.size, bool)
        kept[chosen[np.diff(cells[chosen], append=-1) != 0]] = True
        merged = piece.moved(lambda entries: entries.filter(kept))
        if merging.repeats is not Repeats.MAX and not merging.words:
            values = sums_by(cells[chosen], entries.values[chosen])
            values = values if merging.repeats is Repeats.SUM else values / np.bincount(cells[chosen])
            if merging.missing is not None:
                values[merged.entries.values == merging.missing] = merging.missing
            merged = merged._replace(entries=merged.entries._replace(values=values))
        if piece.extra is not None and SECONDS in piece.extra.column_names and kept.any():
            latest = np.fmax.reduceat(piece.extra[SECONDS].to_numpy()[usable], np.flatnonzero(~repeats[usable]))
            merged = merged._replace(extra=merged.extra.drop_columns(SECONDS).append_column(SECONDS, [latest]))  # type: ignore[union-attr]
        spare = _spare(piece, np.flatnonzero(~kept), cells, usable) if keep_spare else None
    if merging.strengths and (nothing := merged.entries.values == 0).any():
        faults.note(Fault.NO_STRENGTH, int(nothing.sum()), _cell(merged, int(nothing.argmax())))
        merged = merged.moved(lambda entries: entries.filter(~nothing))
    return Merged(merged if merged is piece else merged.compact(), spare)


def _cell(piece: Piece, at: int) -> tuple[object, object]:
    row = int(np.searchsorted(piece.entries.indptr, at, side="right")) - 1
    return piece.ids[0][row].as_py(), piece.ids[1][int(piece.entries.columns[at])].as_py()


def _given(piece: Piece, merging: Merging, usable: Mask, cells: Array) -> Mask:
    """The usable entries, less those that say "not rated" of a cell that has a rating."""
    if merging.missing is None:
        return usable
    rated = usable & (piece.entries.values != merging.missing)
    has_rating = np.bincount(cells[rated], minlength=cells.max(initial=0) + 1) > 0
    given: Mask = rated | (usable & ~has_rating[cells])
    return given


def _latest(piece: Piece, repeats: Mask, among: Mask, cells: Array, faults: Faults) -> Mask:
    """Of the entries `among`, those as late as any of their cell. A row with no time is earlier than all with one."""
    at = np.flatnonzero((repeats | np.roll(repeats, -1)) & among)
    if piece.extra is None or TIME not in piece.extra.column_names or not len(at):
        return among
    if len(unreadable := piece.extra[UNREADABLE_TIME].take(at).drop_null()):
        faults.note(Fault.UNREADABLE_TIME, len(unreadable), unreadable[0].as_py())
    times, latest = piece.extra[TIME].take(at).combine_chunks(), among.copy()
    ranks = pc.rank(times, tiebreaker="dense").to_numpy() * times.is_valid().to_numpy(zero_copy_only=False)
    first = np.diff(cells[at], prepend=-1) != 0
    latest[at] = ranks == np.maximum.reduceat(ranks, np.flatnonzero(first))[np.cumsum(first) - 1]
    return latest


def _spare(piece: Piece, left: Array, cells: Array, usable: Mask) -> pa.Table:
    spare = {
        "r4tings_row": piece.ids[0].take(piece.entries.entry_rows()[left]),
        "r4tings_column": piece.ids[1].take(piece.entries.columns[left]),
        "r4tings_entry": pa.array(cells[left], mask=~usable[left]),
    }
    if piece.extra is not None:
        spare |= zip(piece.extra.column_names, piece.extra.take(left).columns, strict=True)
    return pa.table(spare)
