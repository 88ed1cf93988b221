"""A sparse matrix in blocks of whole rows, whether those are on a cluster or in this process.

Only the columns' ids and statistics are known everywhere. A row's id, and all that is derived from
the row, stay inside its block, so the number of rows has no limit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from r4tings.kernels.core.arrays import Array, Mask
from r4tings.kernels.core.ids import Ids, lookup
from r4tings.kernels.core.sparse import NO_SUPPORT, Sparse
from r4tings.kernels.core.stats import Summary

Result = TypeVar("Result")
SECONDS = "r4tings_seconds"
"""The extra column of a timed matrix: seconds since 1970."""


class Block(NamedTuple):
    """Some whole rows of a matrix. Row n of `entries` has the id `ids[n]`; its columns are the matrix's codes.

    `extra` has a row for each entry, with the input's other columns. `spare` has the input rows that gave
    no entry of their own. Both are None unless they were packed and asked for.
    """

    number: int
    ids: Ids
    entries: Sparse
    extra: pa.Table | None = None
    spare: pa.Table | None = None

    def numbered(self, row_ids: Ids) -> Sparse:
        """The entries, with each row under the code that its id has in `row_ids`."""
        return self.entries.recode(lookup(self.ids, row_ids), None)

    def filter(self, keep: Mask) -> "Block":
        """The entries where `keep` is true, with their rows of `extra`."""
        return Block(self.number, self.ids, *rearranged(self.entries, self.extra, lambda rows: rows.filter(keep)))


def rearranged(
    entries: Sparse, extra: pa.Table | None, move: Callable[[Sparse], Sparse]
) -> tuple[Sparse, pa.Table | None]:
    """Apply `move`, which reorders or drops entries, and keep each entry's row of `extra` beside it."""
    if extra is None:
        return move(entries), None
    moved = move(entries._replace(support=np.arange(entries.size, dtype=np.int32)))
    support = entries.support[moved.support] if len(entries.support) else NO_SUPPORT
    return moved._replace(support=support), extra.take(moved.support)


class Matrix(ABC):
    """What fitting needs of a matrix: a pass over its blocks, and a lazily changed copy."""

    columns: Ids
    """The id of each column code."""
    row_axis: int
    """0 if the rows are users, 1 if they are items."""
    _bounds: Summary | None = None
    timed = False
    """Whether its blocks come with each entry's time, as an extra column."""
    blank = False
    """Whether centering is known to have left only zeros."""

    @abstractmethod
    def fold(self, visit: Callable[[Block], Result], combine: Callable[[list[Result]], Result]) -> Result:
        """One pass: visit every block, and combine the results."""

    @abstractmethod
    def changed(self, change: Callable[[Block], Block], reads_extra: bool = False) -> Self:
        """This matrix with every block passed through `change`, which keeps its rows and its column codes."""

    @property
    @abstractmethod
    def transposed(self) -> Self:
        """The same entries, with the columns as rows."""

    @property
    def with_times(self) -> Self:
        """This matrix, which was packed with times, with those in its blocks."""
        return self

    def unpersist(self) -> None:  # noqa: B027
        """Free the blocks, if a cluster holds them."""

    def mapped(self, change: Callable[[Sparse], Sparse]) -> Self:
        """This matrix with every block's entries passed through `change`."""
        mapped = self.changed(lambda block: Block(block.number, block.ids, change(block.entries)))
        mapped.timed = False
        return mapped

    def under(self, columns: Ids) -> Self:
        """The same entries under the codes of `columns`, which must hold all of this matrix's."""
        places = lookup(self.columns, columns)
        moves = None if (places == np.arange(len(places))).all() else places
        if (places < 0).any():
            raise ValueError("A column of the matrix is not among those given.")
        wider = self.changed(lambda block: block._replace(entries=block.entries.recode(None, moves)))
        wider.columns, wider._bounds = columns, None
        return wider

    def comparing(self, axis: int) -> Self:
        """This matrix or its transpose, whichever has `axis` as its columns."""
        return self.transposed if axis == self.row_axis else self

    def total(self, visit: Callable[[Sparse], Array]) -> Array:
        """One pass: the sum of what `visit` gives for each block's entries."""
        return self.fold(lambda block: visit(block.entries), lambda parts: np.sum(parts, axis=0))

    @cached_property
    def summary(self) -> Summary:
        """The statistics of the entries. For a changed matrix they cost one pass."""
        width = len(self.columns)
        return self.fold(lambda block: Summary.of(block.entries, width), Summary.merge)

    @property
    def bounds(self) -> Summary:
        """The summary of the matrix as it was packed. Changes only drop entries, so its counts are upper bounds."""
        return self._bounds or self.summary

    @cached_property
    def fitted(self) -> dict[Any, Any]:
        """What has been fitted to this matrix, by its settings, so that steps share the work."""
        return {}


AnyMatrix = TypeVar("AnyMatrix", bound=Matrix)


class MemoryMatrix(Matrix):
    """A matrix that is one block in this process."""

    def __init__(self, block: Block, columns: Ids, row_axis: int = 0, bounds: Summary | None = None) -> None:
        self.block, self.columns, self.row_axis, self._bounds = block, columns, row_axis, bounds
        self.timed = block.extra is not None and SECONDS in block.extra.column_names

    def fold(self, visit: Callable[[Block], Result], combine: Callable[[list[Result]], Result]) -> Result:
        return combine([visit(self.block)])

    def changed(self, change: Callable[[Block], Block], reads_extra: bool = False) -> Self:
        return type(self)(change(self.block), self.columns, self.row_axis, self._bounds or vars(self).get("summary"))

    @cached_property
    def transposed(self) -> Self:
        turned = rearranged(self.block.entries, self.block.extra, lambda entries: entries.transpose(len(self.columns)))
        block = Block(0, self.columns, *turned)
        return type(self)(block, self.block.ids, 1 - self.row_axis)


def by_axis(row_axis: int, rows: Result, columns: Result) -> Sequence[Result]:
    """Something of the rows and something of the columns, as (the users', the items')."""
    return (columns, rows) if row_axis else (rows, columns)
