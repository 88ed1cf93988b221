"""Leaving one entry for each cell of an assembled block."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r4tings.kernels.core.arrays import Mask, sums_by
from r4tings.kernels.core.faults import Fault, Faults
from r4tings.kernels.core.packing import Piece

TIME, UNREADABLE_TIME = "r4tings_time", "r4tings_unreadable_time"
"""Extra columns that settle repeats: a number that orders the rows, and the text where none could be read."""


class Merged(NamedTuple):
    """A piece with one usable entry for each cell, and the input rows that it has no entry for.

    `spare` is (row id, column id, entry, extra columns...), where `entry` is the position of the entry that a
    repeated row was merged into, and null for a row with no value.
    """

    piece: Piece
    spare: pa.Table | None


def merge_repeats(piece: Piece, highest: bool, keep_spare: bool, faults: Faults) -> Merged:
    """Drop entries with no value, and merge each cell's repeats into the mean, or the `highest`, of its latest."""
    usable = ~np.isnan(piece.entries.values)
    repeats = piece.repeats() & usable
    if usable.all() and not repeats.any():
        return Merged(piece, None)
    entries, cells = piece.entries, np.cumsum(usable & ~repeats) - 1
    if repeats.any():
        at = int(repeats.argmax())
        row = int(np.searchsorted(entries.indptr, at, side="right")) - 1
        example = piece.ids[0][row].as_py(), piece.ids[1][int(entries.columns[at])].as_py()
        faults.note(Fault.REPEATED, int(repeats.sum()), example)
    chosen = np.flatnonzero(usable & _latest(piece, repeats, faults))
    # Repeats ascend by value, so the last of a cell's chosen entries is the highest.
    kept = np.zeros(entries.size, bool)
    kept[chosen[np.diff(cells[chosen], append=-1) != 0]] = True
    merged = piece.moved(lambda entries: entries.filter(kept))
    if not highest:
        means = sums_by(cells[chosen], entries.values[chosen]) / np.bincount(cells[chosen])
        merged = merged._replace(entries=merged.entries._replace(values=means))
    if not keep_spare:
        return Merged(merged.compact(), None)
    left = np.flatnonzero(~kept)
    spare = {
        "r4tings_row": piece.ids[0].take(entries.entry_rows()[left]),
        "r4tings_column": piece.ids[1].take(entries.columns[left]),
        "r4tings_entry": pa.array(cells[left], mask=~usable[left]),
    }
    if piece.extra is not None:
        spare |= zip(piece.extra.column_names, piece.extra.take(left).columns, strict=True)
    return Merged(merged.compact(), pa.table(spare))


def _latest(piece: Piece, repeats: Mask, faults: Faults) -> Mask:
    """Which entries are as late as any of their cell. A row with no time is earlier than all that have one."""
    latest = np.ones(len(repeats), bool)
    if piece.extra is None or TIME not in piece.extra.column_names or not repeats.any():
        return latest
    at = np.flatnonzero(repeats | np.roll(repeats, -1))
    if len(unreadable := piece.extra[UNREADABLE_TIME].take(at).drop_null()):
        faults.note(Fault.UNREADABLE_TIME, len(unreadable), unreadable[0].as_py())
    times = piece.extra[TIME].take(at).combine_chunks()
    ranks = pc.rank(times, tiebreaker="dense").to_numpy() * times.is_valid().to_numpy(zero_copy_only=False)
    first = ~repeats[at]
    latest[at] = ranks == np.maximum.reduceat(ranks, np.flatnonzero(first))[np.cumsum(first) - 1]
    return latest
