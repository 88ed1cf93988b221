"""The predictor that uses similar users and similar items at once."""

from r4tings.engine.table import NeighborTable
from r4tings.kernels.core.ids import SIDES
from r4tings.stages.params import Getter, Option, Setter, checks
from r4tings.stages.params.predictor import Source
from r4tings.stages.predictor import NeighborPredictor
from r4tings.stages.support import handoff
from r4tings.stages.support.inputs import frame_of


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

    def _otherTables(self, first: NeighborTable) -> list[NeighborTable]:
        if not self.isSet("otherSimilarities"):
            return []
        other = frame_of(self.getOtherSimilarities(), first.matrix.spark, "otherSimilarities")
        return [handoff.table_in(other, None, SIDES[1 - first.axis], self.getNumBlocks())]
