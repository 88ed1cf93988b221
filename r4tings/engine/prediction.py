"""Bringing blocks of ratings and blocks of a similarity table together, to predict, rank and explain.

Tasks form a grid. Each takes some blocks of the ratings, which hold whole rows of the side that is not compared,
and some blocks of the table, which hold whole members. So every cell belongs to one task, which has all that the
cell needs. Pairs and asked-for ids are packed by the same hash as the ratings, and go where those go.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.engine.block_matrix import ENTRIES_PER_TASK, BlockMatrix, block_count
from r4tings.engine.rules import PAIR_RULES, Rules, list_rules, offered, under_known
from r4tings.engine.shuffle import Inbox, Kind, Message, Messages, Records, shuffle
from r4tings.engine.workers import Batches
from r4tings.kernels.core.arrays import Codes, Mask, codes, compacted, groups, offsets
from r4tings.kernels.core.ids import Ids, homes, pool
from r4tings.kernels.core.matrix import Block, by_axis
from r4tings.kernels.core.sparse import Sparse, stack
from r4tings.kernels.normalize.preference import times_of
from r4tings.kernels.predict.explanation import explain
from r4tings.kernels.predict.neighborhood import Cells, Neighborhood
from r4tings.kernels.predict.neighbors import Neighbors
from r4tings.kernels.predict.profile import MemberProfile
from r4tings.kernels.predict.settings import Settings
from r4tings.kernels.rank import ranking
from r4tings.kernels.rank.results import Decoder
from r4tings.kernels.rank.rules import ListRules
from r4tings.recipe.selection import Selection

_CELLS_AT_A_TIME = 250_000
_ANSWERED = (Kind.RATINGS, Kind.PAIRS, Kind.ASKED, Kind.CANDIDATES)
"""The matrices whose rows are answered for, even those with no ratings."""


class Share(NamedTuple):
    """One task's part: the users' and the items' `ids`, which of them it answers for, and its named cells."""

    neighborhood: Neighborhood
    ids: Sequence[Ids]
    wanted: Sequence[Mask]
    pairs: Sparse
    rules: ListRules

    def cells(self) -> Iterator[tuple[Codes, Codes]]:
        """(users, items) of the named cells that are this task's, a bounded number at a time."""
        users, items = self.neighborhood.oriented(self.pairs.columns, self.pairs.entry_rows())
        own = self.wanted[0][users] & self.wanted[1][items]
        users, items = users[own], items[own]
        for start in range(0, len(users), _CELLS_AT_A_TIME):
            yield users[start : start + _CELLS_AT_A_TIME], items[start : start + _CELLS_AT_A_TIME]

    def lists(self, axis: int, top: int) -> Iterator[Cells]:
        """The best `top` candidates of this task for each of its ids of `axis`, a bounded number at a time."""
        rows = codes(np.flatnonzero(self.wanted[axis]))
        return self.rules.lists(self.neighborhood, axis, rows, self.wanted[1 - axis], top)


@dataclass(frozen=True)
class Prediction:
    """Everything that answers are made from. The columns of all its matrices are the same members.

    `types` are those of the users' and the items' ids in the result. `pairs` are the named cells. If there is a
    matrix `asked`, only the ids of its rows get lists, whether they have ratings or not. The `rules` on pairs have the
    members as their columns too.
    """

    ratings: BlockMatrix
    table: BlockMatrix
    profile: MemberProfile
    settings: Settings
    selection: Selection
    types: Sequence[pa.DataType]
    labels: Sequence[str]
    blocks: int | None
    pairs: BlockMatrix | None = None
    asked: BlockMatrix | None = None
    rules: Rules = field(default_factory=Rules)

    @property
    def axis(self) -> int:
        """The members' axis."""
        return 1 - self.profile.row_axis

    @property
    def blank(self) -> Decoder:
        """A decoder that knows the results' columns, but no ids."""
        return Decoder([pa.array([], kind) for kind in self.types], self.labels)

    def predictions(self) -> DataFrame:
        """A prediction for each of the named cells."""
        labels = self.labels

        def work(share: Share) -> Batches:
            for cells in share.cells():
                predicted = share.neighborhood.predict(*cells).reported(share.neighborhood.settings)
                yield from Decoder(share.ids, labels).predictions(predicted)

        return self._rows(work, self.blank.schema(False))

    def explanations(self, of_score: bool, reveal_peers: bool) -> DataFrame:
        """The parts of each named cell's prediction or score."""

        def work(share: Share) -> Batches:
            for users, items in share.cells():
                parts = explain(share.neighborhood, users, items, of_score, reveal_peers)
                yield Decoder(share.ids).explanations(users, items, parts, share.neighborhood.axis)

        return self._rows(work, self.blank.explanation_schema(self.axis))

    def unrated(self) -> DataFrame:
        """A prediction for each wanted, unrated cell that has enough peers."""
        labels = self.labels

        def work(share: Share) -> Batches:
            users, seen = codes(np.flatnonzero(share.wanted[0])), share.neighborhood.seen(0)
            for cells in ranking.unrated(share.neighborhood, 0, users, share.wanted[1], seen):
                yield from Decoder(share.ids, labels).predictions(cells)

        return self._rows(work, self.blank.schema(False))

    def top(self, axis: int, top: int, lists: float) -> DataFrame:
        """The best `top` candidates for each wanted id of `axis`, of which there are about `lists`."""
        labels, schema, parts = self.labels, self.blank.schema(True), self._grid(axis)[1 - axis]

        def whole_lists(share: Share) -> Batches:
            for cells in share.lists(axis, top):
                yield from Decoder(share.ids, labels).predictions(cells, axis)

        if parts == 1:
            return self._rows(whole_lists, schema, axis)
        (delivered, open), count = self.shares(axis), block_count(lists * top * parts)

        def partial_lists(inbox: Inbox) -> Messages:
            share = open(inbox)
            home = homes(share.ids[axis], count)
            for cells in share.lists(axis, top):
                for number, at in groups(home[(cells.users, cells.items)[axis]]):
                    yield Message([number], Kind.LISTS, _with_ids(cells.take(at), share.ids))

        def merge(inbox: Inbox) -> Batches:
            if found := list(inbox.values(Kind.LISTS)):
                cells, ids = _joined(found)
                yield from Decoder(ids, labels).predictions(ranking.cut(cells, axis, top), axis)

        return shuffle([delivered.map(partial_lists)], count).rows(merge, schema)

    def shares(self, lists_for: int = 0) -> tuple[Records, Callable[[Inbox], Share]]:
        """The records of every task, and what a task calls to open its own. Lists are for the axis `lists_for`."""
        row_axis, count, table_count = self.profile.row_axis, self.ratings.count, self.table.count
        members, profile, settings, selection = self.ratings.columns, self.profile, self.settings, self.selection
        grid, row_type, timed = self._grid(lists_for), self.types[row_axis], self.ratings.timed
        tasks = np.arange(grid[0] * grid[1]).reshape(grid[row_axis], grid[1 - row_axis])
        given = {Kind.RATINGS: self.ratings, Kind.PAIRS: self.pairs, Kind.ASKED: self.asked, **self.rules.matrices}
        sent, exclude_seen = {kind: matrix for kind, matrix in given.items() if matrix}, self.rules.exclude_seen
        # A rule whose rows are members goes to every task.
        everywhere = {kind for kind, matrix in sent.items() if matrix.row_axis != row_axis}
        readers = {kind: matrix.reader(kind) for kind, matrix in sent.items()}
        read_table = self.table.reader(Kind.TABLE)
        segments = len(sent[Kind.USER_SEGMENTS].columns) if Kind.USER_SEGMENTS in sent else 0

        def open(inbox: Inbox) -> Share:
            down, across = divmod(inbox.partition, tasks.shape[1])
            blocks = {kind: list(read(inbox)) for kind, read in readers.items()}
            answered = {kind: blocks.pop(kind) for kind in _ANSWERED if kind in blocks}
            named = selection.named[row_axis].cast(row_type)
            named = named.filter(homes(named, count) % len(tasks) == down)
            ids, rows = _numbered(answered, named, ordered=lists_for != row_axis)
            stacked = {kind: stack(parts, len(ids)) for kind, parts in rows.items()}
            stacked |= {
                kind: under_known(some, members if kind in everywhere else ids) for kind, some in blocks.items()
            }
            own = homes(members, table_count) % tasks.shape[1] == across
            wanted = list(by_axis(row_axis, selection.mask(row_axis, ids), selection.mask(1 - row_axis, members) & own))
            wanted[1] &= offered(stacked, len(wanted[1]))
            if Kind.ASKED in stacked:
                wanted[row_axis] &= stacked[Kind.ASKED].lengths > 0
            times = None
            if timed:
                dated = zip(rows[Kind.RATINGS], map(times_of, answered[Kind.RATINGS]), strict=True)
                times = stack([part._replace(values=own) for part, own in dated if own is not None], len(ids)).values
            neighbors = Neighbors.of(list(read_table(inbox)), members, profile, settings)
            neighborhood = Neighborhood(neighbors, stacked[Kind.RATINGS], times, profile, settings)
            if lists_for != row_axis:
                stacked |= {kind: stacked[kind].transpose(len(members)) for kind in PAIR_RULES if kind in stacked}
            rules, pairs = list_rules(stacked, lists_for, segments, exclude_seen), stacked.get(Kind.PAIRS, stack([], 0))
            return Share(neighborhood, by_axis(row_axis, ids, members), wanted, pairs, rules)

        by_block = [tasks[n % len(tasks)].tolist() for n in range(count)]
        sources = [
            matrix.records().forwarded([range(tasks.size)] * count if kind in everywhere else by_block, kind)
            for kind, matrix in sent.items()
        ]
        destinations = [tasks[:, n % tasks.shape[1]].tolist() for n in range(table_count)]
        return shuffle([*sources, self.table.records().forwarded(destinations, Kind.TABLE)], tasks.size), open

    def _rows(self, work: Callable[[Share], Batches], schema: pa.Schema, lists_for: int = 0) -> DataFrame:
        delivered, open = self.shares(lists_for)
        return delivered.rows(lambda inbox: work(open(inbox)), schema)

    def _grid(self, lists_for: int) -> list[int]:
        """Into how many parts the users and the items are split.

        Splitting the candidates leaves partial lists to merge, so they are split only as far as memory demands.
        """
        by_rows = (self.ratings, self.pairs, self.rules.matrices.get(Kind.CANDIDATES))
        matrices = by_axis(self.profile.row_axis, self.ratings, self.table)
        sizes = by_axis(self.profile.row_axis, sum(matrix.size for matrix in by_rows if matrix), self.table.size)
        grid = [self.blocks or max(1, ceil(size / ENTRIES_PER_TASK)) for size in sizes]
        if not self.blocks and grid[1 - lists_for] == 1:
            grid[lists_for] = max(block_count(sizes[lists_for], ENTRIES_PER_TASK), min(2, block_count(sum(sizes))))
        return [min(parts, matrix.count) for parts, matrix in zip(grid, matrices, strict=True)]


def _numbered(blocks: dict[Kind, list[Block]], named: Ids, ordered: bool) -> tuple[Ids, dict[Kind, list[Sparse]]]:
    """The distinct row ids of a task's blocks and of `named`, and each block's entries under their codes.

    Ties between candidates go to the smaller code, so if the rows are candidates, their ids must be `ordered`.
    """
    arrays = [block.ids.cast(named.type) for some in blocks.values() for block in some]
    if ordered or len(named) or len(blocks) > 1:
        ids, places = pool([*arrays, named])
    else:
        ids = pa.concat_arrays(arrays)
        places = np.split(np.arange(len(ids), dtype=np.int32), offsets(np.array([*map(len, arrays)]))[1:-1])
    rows = iter(places)
    return ids, {kind: [block.entries.recode(next(rows), None) for block in some] for kind, some in blocks.items()}


def _with_ids(cells: Cells, ids: Sequence[Ids]) -> tuple[Cells, list[Ids]]:
    """The cells under codes of their own, and the ids that those stand for, to send to another task."""
    (users, user_codes), (items, item_codes) = (compacted(cells[axis], len(ids[axis])) for axis in (0, 1))
    recoded = cells._replace(users=user_codes[cells.users], items=item_codes[cells.items])
    return recoded, [ids[0].filter(users), ids[1].filter(items)]


def _joined(parts: Sequence[tuple[Cells, list[Ids]]]) -> tuple[Cells, list[Ids]]:
    """Cells from several tasks under shared codes, which are in the order of the ids."""
    (users, user_codes), (items, item_codes) = (pool([ids[axis] for _, ids in parts]) for axis in (0, 1))
    recoded = [
        cells._replace(users=to_user[cells.users], items=to_item[cells.items])
        for (cells, _), to_user, to_item in zip(parts, user_codes, item_codes, strict=True)
    ]
    return Cells.join(recoded), [users, items]
