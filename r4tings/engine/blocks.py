"""A sparse matrix spread over Spark partitions, in blocks of whole rows."""

import copy
import uuid
from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import Any, Self

import numpy as np
from pyspark.sql import DataFrame

from r4tings.engine import workers
from r4tings.engine.leases import Lease
from r4tings.engine.workers import Addressed, Batches
from r4tings.kernels.arrays import Codes, codes, groups
from r4tings.kernels.ids import Ids, homes, lookup
from r4tings.kernels.matrix import Matrix, Part
from r4tings.kernels.sparse import Sparse, stack
from r4tings.kernels.stats import Stats

ENTRIES_PER_BLOCK = 2_500_000
_BLOCKS_PER_TASK = 4
_ENTRIES_WORTH_A_CORE = 20_000


def block_count(frame: DataFrame, entries: float, limit: int = ENTRIES_PER_BLOCK) -> int:
    """How many blocks keep each under `limit` entries, and every core busy that is worth it."""
    if entries < 2 * _ENTRIES_WORTH_A_CORE:
        return 1
    cores = min(workers.cores(frame.sparkSession), int(entries // _ENTRIES_WORTH_A_CORE))
    return cores * ceil(entries / limit / cores)


def unique(work: Callable[[Batches], Addressed]) -> Callable[[Batches], Addressed]:
    """`work` with a mark of its own. Spark caches by plan, so equal plans would share a lease."""
    mark = uuid.uuid4().hex
    return lambda batches: work(batches) if mark else ()


class BlockMatrix(Matrix):
    """`count` parcels that `open` turns into blocks, with at most `size` entries in all."""

    def __init__(
        self,
        parcels: DataFrame,
        open: Callable[[Any], Sparse],
        count: int,
        size: float,
        ids: Sequence[Ids],
        leases: Sequence[Lease],
        stats: Sequence[Stats] | None = None,
    ) -> None:
        super().__init__(ids, stats)
        self.parcels, self.open, self.count, self.size, self.leases = parcels, open, count, size, leases

    @classmethod
    def from_pieces(
        cls,
        pieces: DataFrame,
        count: int,
        size: float,
        ids: Sequence[Ids],
        leases: Sequence[Lease],
        finish: Callable[[Sparse], Sparse] = lambda block: block,
    ) -> Self:
        """Join pieces into cached blocks. Row r must have been sent to partition r % count."""
        height = len(ids[0])

        def join(batches: Batches) -> Addressed:
            for number, parts in workers.delivered(batches, count):
                rows = np.arange(number, height, count, dtype=np.int32)
                parts.sort(key=lambda part: tuple(part.columns[:1]))
                block = stack([part._replace(rows=part.rows // count) for part in parts], len(rows))
                yield [], finish(block._replace(rows=rows))

        parcels = workers.send(workers.exchange([pieces], count), unique(join))
        return cls(parcels, lambda block: block, count, size, ids, [*leases, Lease(parcels, count)])

    @property
    def cores(self) -> int:
        """The cores to plan for. One block is too little to share, which spares asking Spark."""
        return workers.cores(self.parcels.sparkSession) if self.count > 1 else 1

    def blocks(self) -> Callable[[Batches], Iterator[Sparse]]:
        """What a task calls to read its blocks."""
        open = self.open
        return lambda batches: map(open, workers.each(batches))

    def send(self, route: Callable[[Sparse], Addressed], partitions: int = 1) -> DataFrame:
        """Parcels made from each block."""
        blocks = self.blocks()
        return workers.send(
            self._bundled()[0],
            lambda batches: (parcel for block in blocks(batches) for parcel in route(block)),
            partitions,
        )

    def fold(self, visit: Callable[[Sparse], Part], combine: Callable[[list[Part]], Part]) -> Part:
        (parcels, tasks), blocks = self._bundled(), self.blocks()

        def work(batches: Batches) -> Addressed:
            if parts := [visit(block) for block in blocks(batches)]:
                yield [], combine(parts)

        result: Part = workers.gather(workers.send(parcels, work), tasks, combine)
        return result

    def _bundled(self) -> tuple[DataFrame, int]:
        """The parcels and their number of tasks. Starting a task costs as much as a light pass over a block."""
        tasks = min(self.cores * ceil(self.count / _BLOCKS_PER_TASK / self.cores), self.count)
        return self.parcels.coalesce(tasks) if tasks < self.count else self.parcels, tasks

    def mapped(self, change: Callable[[Sparse], Sparse]) -> Self:
        changed, open = copy.copy(self), self.open
        changed.open, changed._stats, changed.fitted = lambda parcel: change(open(parcel)), None, {}
        return changed

    def widened(self, ids: Sequence[Ids]) -> Self:
        """The same entries under the codes of `ids`, which must hold all of this matrix's."""
        moves = [None if own.equals(wider) else lookup(own, wider) for own, wider in zip(self.ids, ids, strict=True)]
        rows, columns = moves
        if rows is None and columns is None:
            return self
        wider = self.mapped(lambda block: block.recode(rows, columns))
        wider.ids, wider.shape = tuple(ids), (len(ids[0]), len(ids[1]))
        return wider

    def renumbered(self) -> tuple[Self, Codes]:
        """The matrix with its rows numbered block by block, and the old code of each.

        Pieces of its columns then take fewer bytes, and join end to end instead of interleaving.
        """
        order = codes(np.argsort(homes(self.ids[0], self.count), kind="stable"))
        places = codes(np.argsort(order))

        def renumber(block: Sparse) -> Sparse:
            moved = block.recode(places, None)
            return moved if (np.diff(moved.rows) > 0).all() else moved.take(np.argsort(moved.rows))

        matrix = self.mapped(renumber)
        matrix.ids, matrix.counts = (self.ids[0].take(order), self.ids[1]), [self.counts[0][order], self.counts[1]]
        return matrix, order

    def by(self, axis: int) -> Self:
        """The matrix with `axis` as its rows. Transposing costs an exchange."""
        if axis == 0:
            return self
        count, width = self.count, self.shape[1]
        pieces = self.send(lambda block: deal(block.by(1, width), count), count)
        turned = self.from_pieces(pieces, count, self.size, self.ids[::-1], self.leases)
        turned.counts, turned._stats = self.counts[::-1], self._stats and self._stats[::-1]
        return turned


def deal(block: Sparse, count: int) -> Iterator[tuple[list[int], Sparse]]:
    """The block's rows in pieces: row r is for partition r % count."""
    if count == 1:
        yield [0], block
        return
    for number, positions in groups(block.rows % count):
        yield [number], block.take(positions)
