"""A matrix whose rows have codes too, for the methods that keep a few dense numbers for the ids of both axes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Self

import numpy as np

from r4tings.kernels.core.arrays import Array, Codes
from r4tings.kernels.core.ids import Ids, pool
from r4tings.kernels.core.matrix import AnyMatrix, Block
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.core.stats import Stats

_Swept = tuple[list[tuple[Codes, Array]], Array]


@dataclass(frozen=True)
class Numbered(Generic[AnyMatrix]):
    """`matrix`, whose rows are the members, with a block's rows numbered by their place in `members`."""

    matrix: AnyMatrix
    members: Ids

    @staticmethod
    def of(matrix: AnyMatrix) -> "Numbered[AnyMatrix]":
        """Gather the row ids, in one pass."""
        return Numbered(matrix, matrix.fold(lambda block: block.ids, lambda parts: pool(parts)[0]))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.members), len(self.matrix.columns)

    @cached_property
    def row_stats(self) -> Stats:
        """The statistics of each member's entries."""
        return Stats(self.sweep(lambda block: (Stats.of(block, 0, 0).table, np.zeros(0)))[0])

    def mapped(self, change: Callable[[Sparse], Sparse]) -> Self:
        """This matrix with every numbered block passed through `change`, which keeps its rows in order."""
        members = self.members

        def changed(block: Block) -> Block:
            return Block(block.number, block.ids, change(block.numbered(members))._replace(rows=block.entries.rows))

        return replace(self, matrix=self.matrix.changed(changed))

    def sweep(self, visit: Callable[[Sparse], tuple[Array, Array]]) -> tuple[Array, Array]:
        """One pass. Each numbered block gives values for its own rows, and its share of a total."""
        members = self.members

        def labeled(block: Block) -> _Swept:
            entries = block.numbered(members)
            per_row, share = visit(entries)
            return [(entries.rows, per_row)], share

        def combine(parts: list[_Swept]) -> _Swept:
            return [run for runs, _ in parts for run in runs], np.sum([share for _, share in parts], axis=0)

        runs, total = self.matrix.fold(labeled, combine)
        per_row = np.zeros((len(members), *runs[0][1].shape[1:]), runs[0][1].dtype)
        for rows, values in runs:
            per_row[rows] = values
        return per_row, total
