"""A rating matrix as the fitting code sees it, wherever its blocks are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from r4tings.kernels.arrays import Array, Codes
from r4tings.kernels.ids import Ids
from r4tings.kernels.sparse import Sparse
from r4tings.kernels.stats import Stats

Part = TypeVar("Part")
_Swept = tuple[list[tuple[Codes, Array]], Array]
_Tallied = tuple[list[tuple[Array, Stats]], Stats]


class Matrix(ABC):
    """Blocks of whole rows, with the ids and statistics of both axes held in memory."""

    def __init__(self, ids: Sequence[Ids], stats: Sequence[Stats] | None = None) -> None:
        self.ids = tuple(ids)
        self.shape = len(ids[0]), len(ids[1])
        self._stats = stats
        self.counts = [side.count for side in stats or ()]
        """Each row's and each column's number of entries before any change: a free upper bound."""
        self.blank = False
        """Whether centering is known to have left only zeros."""
        self.fitted: dict[Any, Any] = {}
        """What has been fitted to this matrix, by its settings, so that stages share the work."""

    @abstractmethod
    def fold(self, visit: Callable[[Sparse], Part], combine: Callable[[list[Part]], Part]) -> Part:
        """Visit every block, and combine the results."""

    @abstractmethod
    def mapped(self, change: Callable[[Sparse], Sparse]) -> Self:
        """This matrix with every block changed."""

    def sweep(self, visit: Callable[[Sparse], tuple[Array, Array]]) -> tuple[Array, Array]:
        """One pass. Each block gives values for its own rows, and its share of a total."""

        def labeled(block: Sparse) -> _Swept:
            per_row, share = visit(block)
            return [(block.rows, per_row)], share

        def combine(parts: list[_Swept]) -> _Swept:
            return [run for runs, _ in parts for run in runs], np.sum([s for _, s in parts], axis=0)

        runs, total = self.fold(labeled, combine)
        per_row = np.zeros((self.shape[0], *runs[0][1].shape[1:]), runs[0][1].dtype)
        for rows, values in runs:
            per_row[rows] = values
        return per_row, total

    @property
    def stats(self) -> Sequence[Stats]:
        """The statistics of the rows and of the columns. A changed matrix costs one pass."""
        height, width = self.shape

        def visit(block: Sparse) -> _Tallied:
            return [(block.rows, Stats.of(block, 0, width))], Stats.of(block, 1, width)

        def combine(parts: list[_Tallied]) -> _Tallied:
            columns = Stats.merge([(np.arange(width), part) for _, part in parts], width)
            return [run for runs, _ in parts for run in runs], columns

        if self._stats is None:
            runs, columns = self.fold(visit, combine)
            self._stats = Stats.merge(runs, height), columns
        return self._stats


class MemoryMatrix(Matrix):
    """A matrix that is one block in this process."""

    def __init__(self, block: Sparse, ids: Sequence[Ids], stats: Sequence[Stats] | None = None) -> None:
        super().__init__(ids, stats)
        self.block = block

    def fold(self, visit: Callable[[Sparse], Part], combine: Callable[[list[Part]], Part]) -> Part:
        return combine([visit(self.block)])

    def mapped(self, change: Callable[[Sparse], Sparse]) -> Self:
        changed = type(self)(change(self.block), self.ids)
        changed.counts = self.counts
        return changed
