"""Answering from packed ratings and tables: named cells, all unrated cells, top-N lists and explanations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from r4tings.choices import RankBy, WeightedAverage
from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.columns import beside, check_id, check_ids, column
from r4tings.engine.packing import pack
from r4tings.engine.prediction import Prediction
from r4tings.engine.rules import PAIR_RULES, Rules, among_columns
from r4tings.engine.shuffle import Kind
from r4tings.engine.similar_items import similar_items
from r4tings.engine.snapshot import Snapshot
from r4tings.engine.table import NeighborTable
from r4tings.engine.unified import Fusion
from r4tings.errors import R4tingsError
from r4tings.kernels.core.ids import SIDES, among, common_type, extended, listed
from r4tings.recipe.ratings import PackedRatings
from r4tings.recipe.selection import Selection
from r4tings.recipe.steps import Predicting
from r4tings.steps import limits

_PREDICTION_BYTES = 24
_FULL = 0.99


@dataclass(frozen=True)
class Predictor:
    """A predicting step with its data. A unified predictor has a second table, of the other group.

    With `histories`, which need a table of items, it answers for their users instead of those in the ratings.
    Results have the ratings' id columns, then `prediction, neighbors, source`, and for lists `score, rank`.
    """

    step: Predicting
    ratings: PackedRatings[BlockMatrix]
    tables: Sequence[NeighborTable]
    histories: BlockMatrix | None = None
    rules: Rules = field(default_factory=Rules)
    rule_counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.step.shares and (len(self.tables) < 2 or self.histories):
            raise R4tingsError(
                "UnifiedPredictor needs the other group's table (setOtherSimilarities), and cannot take histories."
            )
        if self.step.shares and self.tables[0].axis == self.tables[1].axis:
            raise R4tingsError(
                f"Both tables compare {SIDES[self.tables[0].axis]}s. Measure otherSimilarities with the other group."
            )
        if self.histories and self.tables[0].axis == 0:
            raise R4tingsError(
                "A table of users has no row for a new history. Use NeighborModel.recommend, which measures it."
            )

    def cells(self, pairs: DataFrame) -> BlockMatrix:
        """The distinct cells that these rows name, in the same blocks as their users' ratings."""
        check_ids(pairs, self.ratings.columns, "pairs")
        return pack(pairs, [*map(column, self.ratings.columns.ids)], blocks=self._users.count)[0]

    def predictions(self, cells: BlockMatrix) -> DataFrame:
        """A prediction for each of these cells."""
        if self._fused:
            return self._named(self._fusion(cells).predictions(0))
        return self._named(self._prediction(self.tables[0], cells).predictions())

    def explanations(self, cells: BlockMatrix, of_score: bool, reveal_peers: bool) -> DataFrame:
        """The parts of each of these cells' prediction or score."""
        if self._fused and not (of_score and self.step.settings.rank_by is RankBy.EVIDENCE):
            return self._named(self._fusion(cells).explanations(self.tables[0].axis, of_score))
        return self._named(self._prediction(self.tables[0], cells).explanations(of_score, reveal_peers))

    def answers(self, asked: DataFrame | None = None) -> DataFrame:
        """The top-N lists, or without `topN` every unrated cell that has enough peers.

        If the lists are `asked` for by a DataFrame, only the ids in it get one.
        """
        top, by_evidence = self.step.top_n, self.step.settings.rank_by is RankBy.EVIDENCE
        if not top and (self.rules.matrices.keys() - {Kind.ALLOWED, Kind.BLOCKED} or not self.rules.exclude_seen):
            raise R4tingsError("exclude, candidates, segments and excludeSeen are rules for lists. Set topN.")
        if self._fused and not by_evidence and self.rules.matrices.keys() - {Kind.ALLOWED, Kind.BLOCKED}:
            raise R4tingsError("A UnifiedPredictor takes rules on pairs and segments only with rankBy=evidence.")
        if not self._fused:
            return self._named(self._chosen(top, asked))
        # The first table chooses the cells, and all three estimates predict them.
        chosen = Snapshot.of(self._chosen(top if by_evidence else None, asked), lasting=False).frame
        fusion = self._fusion(pack(chosen, [F.col("user"), F.col("item")], blocks=self._users.count)[0])
        if not (top and by_evidence):
            return self._named(fusion.predictions(self.step.rank_for.axis, top))
        ranks = chosen.select("user", "item", (F.col("source") == "popular").alias("popular"), "score", "rank")
        source = F.when(F.col("popular"), "popular").otherwise(F.col("source")).alias("source")
        lists = fusion.predictions(0).join(ranks, ["user", "item"], "inner")
        return self._named(lists.select("user", "item", "prediction", "neighbors", source, "score", "rank"))

    def for_all_ids(self) -> "Predictor":
        """The same, without the step's `ids`."""
        return replace(self, step=replace(self.step, ids=None))

    def similar_items(self, top: int, asked: DataFrame | None = None) -> DataFrame:
        """`item, similar, similarity, rank` for every item, or for those in the step's `ids` or in `asked`."""
        table = next((table.matrix for table in self.tables if table.axis == 1), None)
        if table is None:
            raise R4tingsError("This model compares users, so it has no similar items. Fit one with group=item.")
        items, name, rules = table.columns, self.ratings.columns.itemCol, self.rules
        selection = Selection.of(replace(self.step, ids=None), (items.type,) * 2, items, 1, None)
        wanted = (
            np.ones(len(items), bool)
            if self.step.ids is None
            else among(items, listed(self.step.ids, items.type, "item"))
        )
        if asked is not None:
            check_id(asked, name, "DataFrame of ids", "Give a DataFrame that has the ids.")
            rules = Rules({**rules.matrices, Kind.ASKED: pack(asked, [column(name), F.lit(0)])[0]})
        rows = similar_items(table, top, wanted, selection.mask(1, items), rules)
        return rows.toDF(name, *beside(rows.columns[1:], [name]))

    @property
    def labels(self) -> Sequence[str]:
        """The words that predictions are given in, if they are."""
        return self.ratings.columns.labels if self.step.settings.weighted_average is WeightedAverage.VOTE else ()

    @property
    def _fused(self) -> bool:
        """A unified predictor blends predicted ratings, and without ratings there are none."""
        return bool(self.step.shares) and self.ratings.columns.rated

    @property
    def _users(self) -> BlockMatrix:
        return self.histories or self.ratings.matrix

    def _chosen(self, top: int | None, asked: DataFrame | None) -> DataFrame:
        axis, table = self.step.rank_for.axis, self.tables[0]
        prediction = self._prediction(table, asked=None if asked is None else self._asked(asked))
        bounds = self._users.bounds
        if (
            top
            and self.rules.exclude_seen
            and bounds.size >= _FULL * bounds.rows * len(self._users.columns)
            and bounds.columns.overall.low[0] == 0
        ):
            raise R4tingsError(
                "Nearly every user has a row for every item, so nothing is left to recommend: a 0 counts as a rating. "
                "If it means that nothing happened, give the column with --strength-col (strengthCol)."
            )
        known = [self._users.bounds.rows, len(self._users.columns)]
        counts: list[float] = [prediction.selection.most(side, size) for side, size in enumerate(known)]
        if prediction.asked:
            counts[axis] = prediction.asked.bounds.rows
        if named := self.rules.matrices.get(Kind.CANDIDATES):
            counts[1 - axis] = min(counts[1 - axis], named.size / max(counts[axis], 1))
        reachable = table.matrix.size * prediction.profile.members.ratings.max()
        rows = min(counts[0] * counts[1], counts[axis] * top if top else reachable)
        size = rows * (_PREDICTION_BYTES + sum(map(limits.id_bytes, prediction.types)))
        remedy = "Lower topN, or set ids" if top else "Set topN (10 is usual), pairs or ids"
        limits.check_bytes(size, self.ratings.matrix.size, f"{rows:,.0f} predictions", remedy, self.step.force)
        return prediction.top(axis, top, counts[axis]) if top else prediction.unrated()

    def _asked(self, frame: DataFrame) -> BlockMatrix:
        """The distinct ids that get a list: as the columns if they are the table's members, and else as the rows."""
        axis, group = self.step.rank_for.axis, self.tables[0].axis
        name = self.ratings.columns.ids[axis]
        check_id(frame, name, "DataFrame of ids", "Give a DataFrame that has the ids.")
        cells = [F.lit(0), column(name)] if axis == group else [column(name), F.lit(0)]
        return pack(frame, cells, blocks=self._users.count, row_axis=1 - group)[0]

    def _prediction(
        self, table: NeighborTable, cells: BlockMatrix | None = None, asked: BlockMatrix | None = None
    ) -> Prediction:
        """Give the ratings, this table and the named cells the same codes for the members."""
        step, axis, first = self.step, table.axis, self.tables[0]
        fitted, pairs = self.ratings.events.comparing(axis), cells and cells.comparing(axis)
        ratings, members, row_type = self.histories or fitted, fitted.columns, fitted.inventory.row_type
        asked_members = asked.columns if asked and step.rank_for.axis == axis else None
        asked = asked if asked_members is None else None
        rules = {
            kind: rule.comparing(axis) if kind in PAIR_RULES else rule for kind, rule in self.rules.matrices.items()
        }
        candidates = rules.get(Kind.CANDIDATES)
        for matrix in filter(None, (table.matrix, ratings, pairs, candidates if step.rank_for.axis == axis else None)):
            members = extended(members, matrix.columns, SIDES[axis])
        for matrix in filter(None, (ratings, pairs, asked, candidates)):
            row_type = common_type(row_type, matrix.inventory.row_type, SIDES[1 - axis])
        members = members if asked_members is None else extended(members, asked_members, SIDES[axis])
        types = (row_type, members.type) if axis else (members.type, row_type)
        selection = Selection.of(step, types, self.ratings.matrix.columns, first.axis, first.ids)
        if asked_members is not None:
            selection = selection.narrowed(axis, asked_members.cast(members.type))
        members = extended(members, selection.named[axis], SIDES[axis])
        return Prediction(
            ratings.under(members),
            table.matrix.under(members),
            self.ratings.profile(axis, step, first.on_preferences).padded(len(members)),
            step.settings,
            selection,
            types,
            self.labels,
            step.num_blocks,
            pairs and pairs.under(members),
            asked,
            Rules(
                {kind: among_columns(rule, members) if kind in PAIR_RULES else rule for kind, rule in rules.items()},
                self.rules.exclude_seen,
            ),
        )

    def _fusion(self, cells: BlockMatrix) -> Fusion:
        assert self.step.shares
        tables = sorted(self.tables, key=lambda table: table.axis)
        return Fusion([self._prediction(table, cells) for table in tables], self.step.shares)

    def _named(self, rows: DataFrame) -> DataFrame:
        """The engine's rows under the user's own column names."""
        ids = self.ratings.columns.ids
        return rows.toDF(
            *ids, *beside([self.step.output_col if name == "prediction" else name for name in rows.columns[2:]], ids)
        )
