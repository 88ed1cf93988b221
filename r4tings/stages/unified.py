"""The predictor that uses similar users and similar items at once."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from r4tings.choices import Group, RankBy
from r4tings.engine.blocks import BlockMatrix
from r4tings.engine.fusions import both_groups, fuse
from r4tings.engine.leases import Lease, attach
from r4tings.engine.packer import pack
from r4tings.engine.predictions import Prediction
from r4tings.errors import R4tingsError
from r4tings.kernels import ranking
from r4tings.kernels.fusion import Blend, Votes
from r4tings.kernels.neighborhood import Source as Origin
from r4tings.stages import checks
from r4tings.stages.binding import Binding
from r4tings.stages.inputs import frame_of
from r4tings.stages.params import Getter, Option, Setter
from r4tings.stages.predictor import NeighborPredictor
from r4tings.stages.predictor_params import Source
from r4tings.stages.tables import note_of, packed


class UnifiedPredictor(NeighborPredictor):
    """Blends three estimates of a cell: similar users on it, the user on similar items, and both.

        prediction = mean_u + (1 − δ) λ · users + (1 − δ)(1 − λ) · items + δ · both

    All three average ratings less their user's mean, and the shares are renormalized over the
    estimates that have `minNeighbors` peers. The input is one group's table and `otherSimilarities`
    the other's. The input table chooses the unrated cells and scores the evidence for `topN`.

    >>> users, items = (CosineSimilarityMeasurer(group=g).transform(ratings) for g in ("user", "item"))
    >>> UnifiedPredictor().setOtherSimilarities(items).setTopN(1).transform(users).count()
    5
    """

    weightedAverage: Option[str] = Option("mean_centering", checks.one_of(["mean_centering"]), "Always mean_centering.")

    otherSimilarities: Option[Source] = Option(
        None, checks.frame_or_path, "The other group's table, as a DataFrame or a parquet path."
    )
    setOtherSimilarities, getOtherSimilarities = Setter(otherSimilarities), Getter(otherSimilarities)

    userShare: Option[float] = Option(0.5, checks.number(0, most=1), "λ: similar users' share against similar items'.")
    setUserShare, getUserShare = Setter(userShare), Getter(userShare)

    jointShare: Option[float] = Option(0.1, checks.number(0, most=1), "δ: the share of similar users on similar items.")
    setJointShare, getJointShare = Setter(jointShare), Getter(jointShare)

    def shares(self) -> tuple[float, float, float]:
        """The shares of similar users, similar items, and both."""
        users, joint = self.getUserShare(), self.getJointShare()
        return (1 - joint) * users, (1 - joint) * (1 - users), joint

    def predictPairs(self, binding: Binding, cells: BlockMatrix, top: int | None = None) -> DataFrame:
        sides, blend = self._blend(binding)
        rows, axis = sides[0].rows, Group(self.getRankFor()).axis

        def finish(votes: list[Votes]) -> pa.RecordBatch:
            cells, _ = blend(votes)
            if top is None:
                return rows.predictions(cells.reported(blend.settings))
            scored = ranking.weighted(cells.take(cells.source == Origin.NEIGHBORS), blend.profile, blend.settings)
            return rows.predictions(ranking.cut(scored, axis, top), axis)

        return fuse(sides, cells, axis, finish, rows.schema(top is not None))

    def _explain(self, binding: Binding, cells: BlockMatrix, of_score: bool, reveal_peers: bool) -> DataFrame:
        if of_score and self.getRankBy() == RankBy.EVIDENCE:
            return super()._explain(binding, cells, of_score, reveal_peers)
        sides, blend = self._blend(binding)
        rows, axis = sides[0].rows, blend.settings.axis

        def finish(votes: list[Votes]) -> pa.RecordBatch:
            cells, added = blend(votes)
            return rows.explanations(cells.users, cells.items, blend.parts(cells, added, of_score), axis)

        return fuse(sides, cells, 0, finish, rows.explanation_schema(axis))

    def _choose(self, binding: Binding, top: int | None) -> DataFrame:
        by_evidence = top is not None and self.getRankBy() == RankBy.EVIDENCE
        chosen = super()._choose(binding, top if by_evidence else None)
        lease = Lease(chosen)
        blended = self.predictPairs(binding, pack(chosen, ["user", "item"])[0], None if by_evidence else top)
        if not by_evidence:
            return attach(blended.select("*"), blended, chosen, lease)
        ranks = chosen.select("user", "item", (F.col("source") == "popular").alias("popular"), "score", "rank")
        source = F.when(F.col("popular"), "popular").otherwise(F.col("source")).alias("source")
        lists = blended.join(ranks, ["user", "item"], "inner").select(
            "user", "item", "prediction", "neighbors", source, "score", "rank"
        )
        return attach(lists, blended, chosen, lease)

    def _blend(self, binding: Binding) -> tuple[Sequence[Prediction], Blend]:
        main = binding.prediction
        if not self.isSet("otherSimilarities") or self.isSet("histories"):
            raise R4tingsError(
                "UnifiedPredictor needs the other group's table (setOtherSimilarities), and cannot take histories."
            )
        other = frame_of(self.getOtherSimilarities(), main.ratings.parcels.sparkSession, "otherSimilarities")
        name, note = note_of(other)
        if "group" in note and Group(note["group"]).axis == main.settings.axis:
            raise R4tingsError(f"Both tables compare {note['group']}s. Measure otherSimilarities with the other group.")
        sides = both_groups(main, packed(other, name or "similarity", main.blocks).table)
        return sides, Blend(self.shares(), sides[0].profile, main.settings)
