"""Pairing blocks of a similarity table with blocks of ratings, to predict, rank and explain.

The table is split by member and the ratings by the other axis, so every cell belongs to one task,
which holds all that the cell needs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.engine import workers
from r4tings.engine.blocks import BlockMatrix, block_count, deal
from r4tings.engine.leases import attach
from r4tings.engine.workers import Addressed, Batches
from r4tings.kernels import ranking
from r4tings.kernels.arrays import Codes, Mask, codes, groups
from r4tings.kernels.explanation import explain
from r4tings.kernels.ids import Ids, common_type, lookup, union
from r4tings.kernels.links import Links
from r4tings.kernels.neighborhood import Cells, Neighborhood
from r4tings.kernels.profile import Profile
from r4tings.kernels.rows import Rows
from r4tings.kernels.settings import Settings
from r4tings.kernels.sparse import Sparse, stack

_ENTRIES_PER_TASK = 12_000_000
_CELLS_AT_A_TIME = 250_000


class Share(NamedTuple):
    """One task's part: which users and items are its own, and the named cells among them."""

    hood: Neighborhood
    owns: Sequence[Mask]
    pairs: Sparse

    def cells(self) -> Iterator[tuple[Codes, Codes]]:
        """(users, items) of the named cells, a bounded number at a time."""
        users, items = self.pairs.entry_rows(), self.pairs.columns
        for start in range(0, len(users), _CELLS_AT_A_TIME):
            yield users[start : start + _CELLS_AT_A_TIME], items[start : start + _CELLS_AT_A_TIME]


@dataclass(frozen=True)
class Prediction:
    """Ratings, a table and a profile. After `including`, they share their codes."""

    ratings: BlockMatrix
    table: BlockMatrix
    profile: Profile
    settings: Settings
    labels: Sequence[str]
    blocks: int | None

    def including(self, users: Sequence[Ids] = (), items: Sequence[Ids] = ()) -> "Prediction":
        """The same, with codes for these ids and the table's too. New ids have no ratings."""
        extra, axis = [list(users), list(items)], self.settings.axis
        extra[axis] += self.table.ids
        ids, traits = list(self.ratings.ids), list(self.profile.traits)
        for side, (known, what) in enumerate(zip(self.ratings.ids, ("user", "item"), strict=True)):
            others = [more for more in extra[side] if len(more) and not more.equals(known)]
            if others:
                kind = known.type
                for more in others:
                    kind = common_type(kind, more.type, what)
                ids[side] = union([more.cast(kind) for more in (known, *others)])
                traits[side] = traits[side].moved(lookup(known, ids[side]), len(ids[side]))
        table = self.table.widened([ids[axis]] * 2)
        return replace(
            self, ratings=self.ratings.widened(ids), table=table, profile=replace(self.profile, traits=traits)
        )

    @property
    def rows(self) -> Rows:
        """The decoder of results."""
        return Rows(self.ratings.ids, self.labels)

    def pairs(self, pairs: BlockMatrix) -> DataFrame:
        """A prediction for each of these cells."""
        rows = self.rows
        return self.emit(
            lambda share: (
                rows.predictions(share.hood.predict(*cells).reported(share.hood.settings)) for cells in share.cells()
            ),
            rows.schema(False),
            pairs,
        )

    def explanations(self, pairs: BlockMatrix, of_score: bool, reveal_peers: bool) -> DataFrame:
        """The parts of each of these cells' prediction or score."""
        rows, axis = self.rows, self.settings.axis

        def work(share: Share) -> Batches:
            for users, items in share.cells():
                yield rows.explanations(users, items, explain(share.hood, users, items, of_score, reveal_peers), axis)

        return self.emit(work, rows.explanation_schema(axis), pairs)

    def unrated(self, wanted: Sequence[Mask]) -> DataFrame:
        """A prediction for each unrated cell of the wanted users and items that has enough peers."""
        rows = self.rows

        def work(share: Share) -> Batches:
            users, items = (own & asked for own, asked in zip(share.owns, wanted, strict=True))
            return map(rows.predictions, ranking.unrated(share.hood, 0, codes(np.flatnonzero(users)), items))

        return self.emit(work, rows.schema(False))

    def top(self, axis: int, wanted: Sequence[Mask], top: int) -> DataFrame:
        """The best `top` of each wanted id of `axis`, among the wanted ids of the other axis."""
        rows, grid = self.rows, self._grid()

        def lists(share: Share) -> Cells:
            mine = [own & asked for own, asked in zip(share.owns, wanted, strict=True)]
            return ranking.recommend(share.hood, axis, codes(np.flatnonzero(mine[axis])), mine[1 - axis], top)

        if grid[1 - axis] == 1:
            return self.emit(lambda share: [rows.predictions(lists(share), axis)], rows.schema(True))
        count = block_count(self.ratings.parcels, float(wanted[axis].sum()) * top * grid[1 - axis])
        delivery, shares = self.shares(None)

        def partial_lists(batches: Batches) -> Addressed:
            for cells in map(lists, shares(batches)):
                yield from (([number], cells.take(at)) for number, at in groups(cells[axis] % count))

        def merge(batches: Batches) -> Batches:
            for _, parts in workers.delivered(batches, count):
                yield rows.predictions(ranking.cut(Cells.join(parts), axis, top), axis)

        merging = workers.exchange([workers.send(delivery, partial_lists, count)], count)
        return attach(workers.emit(merging, merge, rows.schema(True)), self)

    def emit(self, work: Callable[[Share], Batches], schema: pa.Schema, pairs: BlockMatrix | None = None) -> DataFrame:
        """The rows that `work` makes of each task's share."""
        delivery, shares = self.shares(pairs)
        rows = workers.emit(
            delivery, lambda batches: (batch for share in shares(batches) for batch in work(share)), schema
        )
        return attach(rows, self, pairs)

    def _grid(self) -> list[int]:
        """Into how many blocks the users and the items are split."""
        if self.blocks:
            return [self.blocks] * 2
        sizes = (
            [self.table.size, self.ratings.size] if self.settings.axis == 0 else [self.ratings.size, self.table.size]
        )
        items = max(1, ceil(sizes[1] / _ENTRIES_PER_TASK))
        for_cores = block_count(self.ratings.parcels, sum(sizes), 2**62)
        users = max(ceil(sizes[0] / _ENTRIES_PER_TASK), ceil(for_cores / items))
        return [users, items]

    def shares(self, pairs: BlockMatrix | None) -> tuple[DataFrame, Callable[[Batches], Iterator[Share]]]:
        """The parcels of every task, and what a task calls to open its own."""
        grid, shape, profile, settings = self._grid(), self.ratings.shape, self.profile, self.settings
        tasks, axis = np.arange(grid[0] * grid[1]).reshape(grid), settings.axis

        def along(side: int, tag: str, rows: Sparse) -> Addressed:
            for (number,), piece in deal(rows, grid[side]):
                yield np.ravel(tasks.take(number, side)).tolist(), (tag, piece)

        def route_pairs(block: Sparse) -> Addressed:
            for (number,), piece in deal(block, grid[0]):
                for other in range(grid[1]):
                    yield [tasks[number, other]], ("pairs", piece.filter(piece.columns % grid[1] == other))

        def shares(batches: Batches) -> Iterator[Share]:
            for number, messages in workers.delivered(batches, tasks.size):
                pieces: dict[str, list[Any]] = defaultdict(list)
                while messages:
                    tag, piece = messages.pop()
                    pieces[tag].append(piece)
                links = Links(stack(pieces.pop("table", []), shape[axis]), profile.traits[axis].ratings, settings)
                hood = Neighborhood(links, stack(pieces.pop("ratings", []), shape[1 - axis]), profile, settings)
                owns = [
                    np.arange(size) % count == own
                    for size, count, own in zip(shape, grid, divmod(number, grid[1]), strict=True)
                ]
                yield Share(hood, owns, stack(pieces["pairs"], shape[0]))

        def route_ratings(block: Sparse) -> Addressed:
            yield from along(1 - axis, "ratings", block.by(1 - axis, shape[1]))
            # A task with neither ratings nor neighbors still has lists to fill.
            yield tasks.ravel().tolist(), ("start", None)

        parcels = [
            self.ratings.send(route_ratings, tasks.size),
            self.table.send(lambda block: along(axis, "table", block), tasks.size),
        ]
        if pairs is not None:
            parcels.append(pairs.widened(self.ratings.ids).send(route_pairs, tasks.size))
        return workers.exchange(parcels, tasks.size), shares
