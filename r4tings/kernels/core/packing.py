"""From Arrow columns to blocks of whole rows.

A chunk of input rows is *encoded*, then *split* by a hash of the row id, and each block's pieces are *assembled*.
The result of each step depends on which rows it was given, never on their order.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import Array, Codes, Floats, Mask, codes, compacted, groups, offsets
from r4tings.kernels.core.faults import Fault, Faults
from r4tings.kernels.core.ids import Ids, ascending, hashes, homes, inverse, pool
from r4tings.kernels.core.matrix import Block, MemoryMatrix, rearranged
from r4tings.kernels.core.sparse import Sparse, from_cells, looked_up, stack

LARGEST = 1e50
"""The largest size of a value. A measure multiplies sums of squares, which must not overflow."""


class Piece(NamedTuple):
    """Entries that carry their own ids: row n is `ids[0][n]` and column m is `ids[1][m]`.

    A cell may repeat, and a value of NaN marks a row with no usable value. `extra` has a row for each entry.
    """

    ids: Sequence[Ids]
    entries: Sparse
    extra: pa.Table | None = None

    def moved(self, move: Callable[[Sparse], Sparse]) -> "Piece":
        """The piece after `move` has reordered or dropped entries."""
        return Piece(self.ids, *rearranged(self.entries, self.extra, move))

    def compact(self) -> "Piece":
        """The piece without the ids that have no entry. Its rows are numbered anew, from 0."""
        filled = np.flatnonzero(self.entries.lengths)
        used, columns = compacted(self.entries.columns, len(self.ids[1]))
        entries = self.entries.recode(None, None if used.all() else columns)
        ids = self.ids[0].take(entries.rows[filled]), self.ids[1].filter(used)
        indptr = np.append(entries.indptr[filled], entries.size)
        return Piece(ids, entries._replace(rows=codes(np.arange(len(filled))), indptr=indptr), self.extra)

    def repeats(self) -> Mask:
        """Which entries are of the same cell as the entry before. Each row's columns must ascend."""
        columns, same = self.entries.columns, np.zeros(self.entries.size + 1, bool)
        np.equal(columns[1:], columns[:-1], out=same[1:-1])
        same[self.entries.indptr] = False
        return same[:-1]


class Encoding(NamedTuple):
    """How to read a table of (row id, column id, value, extra columns...).

    Without `valued` there is no value column and every value is 1. With `labels` values are words, counted from 1.
    """

    types: Sequence[pa.DataType]
    valued: bool = True
    labels: Sequence[str] = ()


def numbers(column: Any, labels: Sequence[str]) -> Any:
    """An Arrow column of ratings as doubles. Words count from 1; an unknown word is null."""
    if not labels:
        return column.cast(pa.float64(), safe=False)
    return pc.add(pc.index_in(column.cast(pa.string()), value_set=pa.array(labels)).cast(pa.float64()), 1.0)


def encode(chunk: pa.Table, encoding: Encoding, faults: Faults) -> Piece:
    """A chunk of input rows as a piece, in the order of its row ids' hashes. What is wrong goes into `faults`."""
    for axis in (0, 1):
        if pa.types.is_floating(chunk.column(axis).type):
            chunk = chunk.set_column(axis, chunk.column_names[axis], _whole(chunk.column(axis)))
    if chunk.column(0).null_count or chunk.column(1).null_count:
        nameless = pc.or_(chunk.column(0).is_null(), chunk.column(1).is_null())
        faults.note_rows(Fault.NULL_ID, chunk.select(range(2 + encoding.valued)).filter(nameless))
        chunk = chunk.filter(pc.invert(nameless))
    row_ids, rows = _coded(chunk.column(0), encoding.types[0], lambda ids: codes(np.argsort(hashes(ids))))
    column_ids, columns = _coded(chunk.column(1), encoding.types[1], ascending)
    values = _values(chunk, encoding.labels, faults) if encoding.valued else np.ones(len(chunk))
    extra = chunk.select(range(2 + encoding.valued, chunk.num_columns))
    # Until they are grouped by row, the entries are loose: `rows` has one code for each.
    piece = Piece((row_ids, column_ids), Sparse(rows, rows, columns, values), extra if extra.num_columns else None)  # type: ignore[arg-type]
    return _ordered(piece.moved(lambda loose: from_cells(rows, columns, values, len(row_ids), loose.support)))


def split(piece: Piece, blocks: int) -> Iterator[tuple[int, Piece]]:
    """For each block that some of the piece's rows belong to: its number, and those rows."""
    for block, rows in groups(homes(piece.ids[0], blocks)):
        yield block, piece.moved(lambda entries: entries.take(rows)).compact()  # noqa: B023


def assemble(pieces: Sequence[Piece], types: Sequence[pa.DataType]) -> Piece:
    """Pieces joined into one, with the ids of both axes ascending."""
    (row_ids, rows), (column_ids, columns) = (
        pool([*(piece.ids[axis] for piece in pieces), pa.array([], kind)]) for axis, kind in enumerate(types)
    )
    coded = [piece.entries.recode(*recodings) for piece, *recodings in zip(pieces, rows, columns, strict=False)]
    if not pieces or pieces[0].extra is None:
        return _ordered(Piece((row_ids, column_ids), stack(coded, len(row_ids))))
    places = np.split(np.arange(sum(part.size for part in coded)), offsets(np.array([part.size for part in coded]))[1:])
    entries = stack([part._replace(support=codes(at)) for part, at in zip(coded, places, strict=False)], len(row_ids))
    extra = pa.concat_tables([piece.extra for piece in pieces]).take(entries.support)
    return _ordered(Piece((row_ids, column_ids), Sparse(*entries[:4]), extra))


def in_memory(rows: pa.Table, labels: Sequence[str] = ()) -> MemoryMatrix:
    """Clean rows of (row id, column id[, value[, extra columns...]]) as a matrix in this process."""
    faults, types = Faults(), [id_type(kind) for kind in rows.schema.types[:2]]
    piece = assemble([encode(rows, Encoding(types, rows.num_columns > 2, labels), faults)], types)
    if faults.counts or piece.repeats().any():
        raise R4tingsError("Some rows repeat a pair, or lack an id or a finite value.")
    return MemoryMatrix(Block(0, piece.ids[0], piece.entries, piece.extra), piece.ids[1])


def id_type(kind: pa.DataType) -> pa.DataType:
    """The type in which ids of this type are held. Floats must be whole numbers, as `StringIndexer`'s are."""
    return pa.int64() if pa.types.is_floating(kind) else kind


def _whole(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of float ids as integers. NaN is no id."""
    column = pc.if_else(pc.is_nan(column), None, column)
    exact = 2**24 if pa.types.is_float32(column.type) else 2**53
    wrong = column.filter(
        pc.or_(pc.not_equal(pc.floor(column), column), pc.greater_equal(pc.abs(column), float(exact)))
    )
    if len(wrong):
        raise R4tingsError(
            f"The id {wrong[0].as_py()!r} is a float that is not a whole number, or may have lost digits. "
            "Give ids as integers or strings."
        )
    return column.cast(pa.int64(), safe=False)


def _coded(column: pa.ChunkedArray, kind: pa.DataType, order_of: Callable[[Ids], Codes]) -> tuple[Ids, Codes]:
    """A column's distinct ids in the given order, and the code of each row's id among them."""
    encoded = pc.dictionary_encode(column).combine_chunks()
    distinct = encoded.dictionary.cast(kind)
    order = order_of(distinct)
    return distinct.take(order), looked_up(encoded.indices.to_numpy(), inverse(order))


def _values(chunk: pa.Table, labels: Sequence[str], faults: Faults) -> Floats:
    """The third column as doubles, with NaN wherever it is unusable."""
    values: Floats = numbers(chunk.column(2), labels).to_numpy()
    finite = np.isfinite(values)
    if (largest := max(values.max(initial=0, where=finite), -values.min(initial=0, where=finite))) > LARGEST:
        raise R4tingsError(
            f"A value of size {largest:g} is past the limit of {LARGEST:g}. Correct it, or scale the column."
        )
    if finite.all():
        return values
    unusable = chunk.select(range(3)).filter(~finite)
    faults.note_rows(Fault.EMPTY, unusable.filter(unusable.column(2).is_null()))
    faults.note_rows(Fault.NOT_A_LABEL if labels else Fault.NOT_FINITE, unusable.filter(unusable.column(2).is_valid()))
    return np.where(finite, values, np.nan)


def _ordered(piece: Piece) -> Piece:
    """The piece with each row in column order, and a cell's repeats in the order of their value and extra columns."""
    piece = piece.moved(lambda entries: entries.sort_columns(len(piece.ids[0]), len(piece.ids[1])))
    repeats, values = piece.repeats(), piece.entries.values
    if not repeats.any() or (piece.extra is None and (values[repeats] == values[np.roll(repeats, -1)]).all()):
        return piece
    at = np.flatnonzero(repeats | np.roll(repeats, -1))
    keys: list[Array] = [np.cumsum(~repeats[at]), values[at]]
    for column in piece.extra.take(at).columns if piece.extra is not None else ():
        keys += [column] * (not pa.types.is_nested(column.type) and not pa.types.is_null(column.type))
    names, order = list(map(str, range(len(keys)))), np.arange(len(values))
    order[at] = at[pc.sort_indices(pa.table(keys, names), [(name, "ascending") for name in names]).to_numpy()]
    extra = None if piece.extra is None else piece.extra.take(order)
    return Piece(piece.ids, piece.entries._replace(values=values[order]), extra)
