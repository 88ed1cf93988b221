"""Compressed sparse rows, and the few ways in which they are rearranged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Array, Codes, Floats, Mask, Offsets, codes, offsets
from r4tings.kernels.core.jit import helper, kernel, span, unsigned

NO_SUPPORT: Codes = np.empty(0, np.int32)


class Sparse(NamedTuple):
    """Some rows of a sparse matrix. Row `rows[n]` has the entries `indptr[n]:indptr[n + 1]`.

    `support` is empty, or a second value for each entry of a similarity table.
    """

    rows: Codes
    indptr: Offsets
    columns: Codes
    values: Floats
    support: Codes = NO_SUPPORT

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.columns)

    @property
    def lengths(self) -> Offsets:
        """The number of entries in each row."""
        return np.diff(self.indptr)

    def entry_rows(self) -> Codes:
        """The row of each entry."""
        return np.repeat(self.rows, self.lengths)

    def places(self) -> Codes:
        """Each entry's place in its row, from 0."""
        return codes(np.arange(self.size) - np.repeat(self.indptr[:-1], self.lengths))

    def totals(self, values: Floats) -> Floats:
        """For each row, the sum of these values, one for each entry."""
        totals, used = np.zeros(len(self.rows)), self.lengths > 0
        totals[used] = np.add.reduceat(values, self.indptr[:-1][used])
        return totals

    def places_by(self, keys: Array) -> Codes:
        """Each entry's place in its row, if the row were sorted by these keys, one for each entry."""
        order, places = np.argsort(keys), np.empty(self.size, np.int32)
        own = np.repeat(np.arange(len(self.rows), dtype=np.int32), self.lengths)
        places[from_cells(own[order], order, self.values, len(self.rows)).columns] = self.places()
        return places

    def take(self, positions: Array) -> "Sparse":
        """The rows at these positions, in that order."""
        positions = codes(positions)
        lengths = self.indptr[positions + 1] - self.indptr[positions]
        taken = _blank(self.rows[positions], lengths, len(self.support) > 0)
        _copy_rows(self, positions, taken)
        return taken

    def filter(self, keep: Mask) -> "Sparse":
        """The entries where `keep` is true."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        support = self.support[kept] if len(self.support) else NO_SUPPORT
        indptr = np.searchsorted(kept, self.indptr)
        return Sparse(self.rows, indptr, self.columns[kept], self.values[kept], support)

    def recode(self, rows: Codes | None, columns: Codes | None) -> "Sparse":
        """The same entries with their rows or columns looked up in these tables."""
        recoded = self if rows is None else self._replace(rows=rows[self.rows])
        return recoded if columns is None else recoded._replace(columns=looked_up(self.columns, columns))

    def column_lengths(self, width: int) -> Offsets:
        """The number of entries in each of the `width` columns. Rows with a negative code are left out."""
        lengths = np.zeros(width, np.int64)
        _count_columns(self, lengths)
        return lengths

    def transpose(self, width: int) -> "Sparse":
        """Every one of the `width` columns as a row. Rows with a negative code are left out."""
        turned = _blank(np.arange(width), self.column_lengths(width), len(self.support) > 0)
        _turn(self, turned.indptr[:-1].copy(), turned)
        return turned

    def by_column(self, width: int) -> "Sparse":
        """The transpose, without the rows that would be empty."""
        turned = self.transpose(width)
        used = np.flatnonzero(turned.lengths)
        return turned._replace(rows=codes(used), indptr=np.append(turned.indptr[used], self.size))

    def padded(self, height: int) -> "Sparse":
        """The rows, which must be `range(n)`, followed by empty ones up to `range(height)`."""
        indptr = np.append(self.indptr, np.full(height - len(self.rows), self.size))
        return self._replace(rows=np.arange(height, dtype=np.int32), indptr=indptr)

    def sort_columns(self, height: int, width: int) -> "Sparse":
        """The same entries with each row in column order. The rows must be `range(height)`."""
        return self if _is_sorted(self) else self.transpose(width).transpose(height)


def looked_up(old: Array, table: Array) -> Codes:
    """`table[old]`, without NumPy's copy of the indices in 64 bits."""
    new = np.empty(len(old), np.int32)
    _look_up(codes(old), codes(table), new)
    return new


def from_cells(rows: Array, columns: Array, values: Array, height: int, support: Array = NO_SUPPORT) -> Sparse:
    """Group loose entries into the rows `range(height)`, keeping their order within a row."""
    rows, lengths = codes(rows), np.zeros(height, np.int64)
    loose = Sparse(rows, lengths, codes(columns), np.require(values, np.float64, ["C", "W"]), codes(support))
    if _count_rows(rows, lengths):
        return loose._replace(rows=codes(np.arange(height)), indptr=offsets(lengths))
    grouped = _blank(np.arange(height), lengths, len(support) > 0)
    _group(loose, grouped.indptr[:-1].copy(), grouped)
    return grouped


def stack(pieces: Sequence[Sparse], height: int, segments: int = 1, shift: int = 31) -> Sparse:
    """Join pieces into the rows `range(height)`. A row may be spread over several pieces.

    With several segments the result holds `range(height)` that many times: an entry lands in the
    copy numbered `column >> shift`.
    """
    lengths = np.zeros(segments * height, np.int64)
    for piece in pieces:
        _count_runs(piece, height, shift, lengths)
    supported = any(len(piece.support) for piece in pieces)
    whole = _blank(np.tile(np.arange(height), segments), lengths, supported)
    cursor = whole.indptr[:-1].copy()
    for piece in pieces:
        _place_runs(piece, height, shift, cursor, whole)
    return whole


def _blank(rows: Array, lengths: Array, supported: bool) -> Sparse:
    indptr = offsets(lengths)
    size = indptr[-1]
    support = np.empty(size, np.int32) if supported else NO_SUPPORT
    return Sparse(codes(rows), indptr, np.empty(size, np.int32), np.empty(size), support)


@helper
def mark(matrix: Sparse, row: int, marks: Mask, value: bool) -> None:
    """For kernels: set `marks` to `value` at the columns of one row."""
    for at in span(matrix.indptr, row):
        marks[unsigned(matrix.columns[at])] = value


@helper
def _put(source: Sparse, at: int, column: int, target: Sparse, to: int) -> None:
    target.columns[to] = column
    target.values[to] = source.values[at]
    if len(source.support):
        target.support[to] = source.support[at]


@helper
def _copy(source: Sparse, start: int, stop: int, target: Sparse, to: int) -> None:
    start, to = np.uint64(start), np.uint64(to)  # type: ignore[assignment]
    for n in range(np.uint64(stop) - start):
        _put(source, start + n, source.columns[start + n], target, to + n)


@kernel
def _copy_rows(source: Sparse, positions: Codes, target: Sparse) -> None:
    for n, row in enumerate(positions):
        _copy(source, source.indptr[row], source.indptr[row + 1], target, target.indptr[n])


@kernel
def _look_up(old: Codes, table: Codes, new: Codes) -> None:
    for at, code in enumerate(old):
        new[at] = table[unsigned(code)]


@kernel
def _count_columns(source: Sparse, lengths: Offsets) -> None:
    for n, row in enumerate(source.rows):
        if row >= 0:
            for at in span(source.indptr, n):
                lengths[unsigned(source.columns[at])] += 1


@kernel
def _turn(source: Sparse, cursor: Offsets, target: Sparse) -> None:
    for n, row in enumerate(source.rows):
        if row >= 0:
            for at in span(source.indptr, n):
                column = unsigned(source.columns[at])
                _put(source, at, row, target, cursor[column])
                cursor[column] += 1


@kernel
def _count_rows(rows: Codes, lengths: Offsets) -> bool:
    """Count each row's entries, and say whether they already come in row order."""
    ordered, previous = True, 0
    for row in rows:
        lengths[unsigned(row)] += 1
        ordered &= row >= previous
        previous = row
    return ordered


@kernel
def _group(loose: Sparse, cursor: Offsets, target: Sparse) -> None:
    for at, row in enumerate(loose.rows):
        _put(loose, at, loose.columns[at], target, cursor[row])
        cursor[row] += 1


@helper
def _run_end(columns: Codes, start: int, stop: int, shift: int) -> int:
    """Where the entries of the segment at `start` end. With segments, columns must ascend."""
    segment = columns[start] >> shift
    if columns[stop - 1] >> shift == segment:
        return stop
    while columns[start] >> shift == segment:
        start += 1
    return start


@kernel
def _count_runs(piece: Sparse, height: int, shift: int, lengths: Offsets) -> None:
    for n, row in enumerate(piece.rows):
        start, stop = piece.indptr[n], piece.indptr[n + 1]
        while start < stop:
            end = _run_end(piece.columns, start, stop, shift)
            lengths[(piece.columns[start] >> shift) * height + row] += end - start
            start = end


@kernel
def _place_runs(piece: Sparse, height: int, shift: int, cursor: Offsets, whole: Sparse) -> None:
    for n, row in enumerate(piece.rows):
        start, stop = piece.indptr[n], piece.indptr[n + 1]
        while start < stop:
            end = _run_end(piece.columns, start, stop, shift)
            slot = (piece.columns[start] >> shift) * height + row
            _copy(piece, start, end, whole, cursor[slot])
            cursor[slot] += end - start
            start = end


@kernel
def _is_sorted(matrix: Sparse) -> bool:
    for n in range(len(matrix.rows)):
        previous = -1
        for at in span(matrix.indptr, n):
            if matrix.columns[at] < previous:
                return False
            previous = matrix.columns[at]
    return True
