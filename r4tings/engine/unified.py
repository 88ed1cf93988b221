"""The three estimates of the unified predictor, computed apart and brought together by cell.

It compares users as well as items, so the ids of both axes are known everywhere.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.engine.block_matrix import ENTRIES_PER_TASK, block_count
from r4tings.engine.prediction import Prediction
from r4tings.engine.rules import offered, under_known
from r4tings.engine.shuffle import Inbox, Kind, Message, Messages, Records, shuffle
from r4tings.engine.workers import Batches
from r4tings.kernels.core.arrays import Codes, groups
from r4tings.kernels.core.ids import Ids, lookup, pool
from r4tings.kernels.core.matrix import Block
from r4tings.kernels.core.sparse import Sparse, stack
from r4tings.kernels.core.top_k import best
from r4tings.kernels.predict.fusion import Blend, Votes, one_sided, two_sided
from r4tings.kernels.predict.neighborhood import Source
from r4tings.kernels.predict.neighbors import Neighbors
from r4tings.kernels.rank import ranking
from r4tings.kernels.rank.results import Decoder

_Route = Callable[[Votes], Messages]


@dataclass(frozen=True)
class Fusion:
    """The user-based and the item-based prediction of the same named cells, and the three estimates' shares."""

    sides: Sequence[Prediction]
    shares: tuple[float, float, float]

    @cached_property
    def ids(self) -> list[Ids]:
        """All users and all items, ascending. Votes are under these codes."""
        return [pool([side.ratings.columns])[0] for side in self.sides]

    def predictions(self, axis: int, top: int | None = None) -> DataFrame:
        """A prediction for each named cell, or with `top` the best of them for each id of `axis`."""
        decoder, blend = Decoder(self.ids), self._blend()

        def finish(votes: list[Votes]) -> Batches:
            cells, _ = blend(votes)
            if top is None:
                return decoder.predictions(cells.reported(blend.settings))
            scored = ranking.weighted(cells.take(cells.source == Source.NEIGHBORS), blend.profile, blend.settings)
            return decoder.predictions(ranking.cut(scored, axis, top), axis)

        return self._rows(axis, finish, decoder.schema(top is not None))

    def explanations(self, group: int, of_score: bool) -> DataFrame:
        """Each named cell as the user's mean and the three estimates, in the columns of the group on this axis."""
        decoder, blend = Decoder(self.ids), self._blend()

        def finish(votes: list[Votes]) -> Batches:
            cells, added = blend(votes)
            return [decoder.explanations(cells.users, cells.items, blend.parts(cells, added, of_score), group)]

        return self._rows(0, finish, decoder.explanation_schema(group))

    def _places(self, axis: int) -> Codes:
        return lookup(self.sides[axis].ratings.columns, self.ids[axis])

    def _blend(self) -> Blend:
        traits = [side.profile.members.moved(self._places(n), len(self.ids[n])) for n, side in enumerate(self.sides)]
        return Blend(self.shares, self.sides[1].profile.with_traits(traits), self.sides[0].settings)

    def _rows(self, axis: int, finish: Callable[[list[Votes]], Batches], schema: pa.Schema) -> DataFrame:
        """The rows that `finish` makes of all the votes on the cells of some ids of `axis`."""
        pairs = self.sides[1].pairs
        assert pairs is not None
        count = self.sides[1].blocks or block_count(pairs.size)

        def route(votes: Votes) -> Messages:
            for number, at in groups((votes.users, votes.items)[axis] % count):
                yield Message([number], Kind.VOTES, votes.take(at))

        sources = [*(self._from_one_side(side, route) for side in self.sides), self._from_both_sides(route)]
        return shuffle(sources, count).rows(
            lambda inbox: finish(votes) if (votes := list(inbox.values(Kind.VOTES))) else (), schema
        )

    def _from_one_side(self, side: Prediction, route: _Route) -> Records:
        (delivered, open), ids = side.shares(), self.ids

        def vote(inbox: Inbox) -> Messages:
            share = open(inbox)
            users, items = (lookup(own, known) for own, known in zip(share.ids, ids, strict=True))
            for cells in share.cells():
                votes = one_sided(share.neighborhood, *cells)
                yield from route(votes._replace(users=users[votes.users], items=items[votes.items]))

        return delivered.map(vote)

    def _from_both_sides(self, route: _Route) -> Records:
        """These sums add up over users, so each task takes some users' ratings, and both tables cut to k."""
        by_user, ids, profile = self.sides[1], self.ids, self._blend().profile
        fitted = [side.profile for side in self.sides]
        ratings, settings, selection = by_user.ratings.under(ids[1]), by_user.settings, by_user.selection
        tasks = min(ratings.count, by_user.blocks or block_count(ratings.size, ENTRIES_PER_TASK))
        assert by_user.pairs is not None
        pairs, kinds = by_user.pairs.under(ids[1]), (Kind.TABLE, Kind.OTHER_TABLE)
        read_ratings, read_pairs = ratings.reader(Kind.RATINGS), pairs.reader(Kind.PAIRS)

        lists = {kind: rule for kind, rule in by_user.rules.matrices.items() if kind in (Kind.ALLOWED, Kind.BLOCKED)}
        read_lists = {kind: rule.reader(kind) for kind, rule in lists.items()}
        missing = by_user.profile.fitting.valuing.missing

        def cut(axis: int) -> Callable[[Block], Messages]:
            def nearest(block: Block) -> Messages:
                peers = Neighbors.of([block], ids[axis], fitted[axis], settings).peers
                return [Message(range(tasks), kinds[axis], best(peers, settings.k))]

            return nearest

        def vote(inbox: Inbox) -> Messages:
            tables = [stack(list(inbox.values(kind)), len(known)) for kind, known in zip(kinds, ids, strict=True)]
            own = stack([block.numbered(ids[0]) for block in read_ratings(inbox)], len(ids[0]))
            own = own if missing is None else own.filter(own.values != missing)
            wanted = [selection.mask(axis, known) for axis, known in enumerate(ids)]
            wanted[1] &= offered(
                {kind: under_known(read(inbox), ids[1]) for kind, read in read_lists.items()}, len(ids[1])
            )
            for block in read_pairs(inbox):
                cells: Sparse = block.numbered(ids[0])
                cells = cells.filter(wanted[0][cells.entry_rows()] & wanted[1][cells.columns])
                yield from route(two_sided(tables, own, cells.entry_rows(), cells.columns, profile, settings))

        sources = [
            *(side.table.under(ids[axis]).send(cut(axis)) for axis, side in enumerate(self.sides)),
            ratings.records().forwarded([[n % tasks] for n in range(ratings.count)], Kind.RATINGS),
            pairs.records().forwarded([range(tasks)] * pairs.count, Kind.PAIRS),
            *(rule.records().forwarded([range(tasks)] * rule.count, kind) for kind, rule in lists.items()),
        ]
        return shuffle(sources, tasks).map(vote)
