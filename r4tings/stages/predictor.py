"""The stage that turns a similarity table into predictions and top-N lists."""

from pyspark.ml import Transformer
from pyspark.sql import DataFrame

from r4tings.choices import Group
from r4tings.engine.blocks import BlockMatrix
from r4tings.errors import R4tingsError
from r4tings.stages.binding import Binding, bind
from r4tings.stages.predictor_params import PredictorParams


class NeighborPredictor(PredictorParams, Transformer):
    """Predicts a cell from the `k` most similar neighbors that have a rating for it.

        prediction = c_ui + d_u · Σ w_v (r_vi − c_vi) / d_v / (Σ |w_v| + damping)

    Reads a similarity table, whose metadata leads to the ratings, and gives
    `user, item, prediction, neighbors, source`: for every unrated cell with enough peers, for the
    cells in `pairs`, or for each user's `topN`, which adds `score` and `rank`. `source` is
    `neighbors`, `fallback` (too few peers: the bias estimate), `popular` (fills a short list) or `none`.

    >>> table = CosineSimilarityMeasurer().transform(ratings)
    >>> cells = NeighborPredictor(k=3, weightedAverage="simple").transform(table)
    >>> round(cells.where("user = 'u4' and item = 'i3'").first()["prediction"], 7)
    2.8251491
    """

    def explain(
        self, table: DataFrame, pairs: DataFrame, of: str = "prediction", revealPeers: bool = False
    ) -> DataFrame:
        """What each pair's `prediction` or ranking `score` is made of. Its contributions add up to it.

        Gives `user, item, part, neighbor, peers, similarity, rating, contribution`. In the item
        group a `neighbor` part is an item that the user rated. In the user group it pools the
        peers who gave one rating, and names no one unless `revealPeers` is set.
        """
        of_score = explains_score(of)
        binding, cells = bind(self, table).withPairs(pairs)
        return binding.named(self._explain(binding, cells, of_score, revealPeers))

    def predictPairs(self, binding: Binding, cells: BlockMatrix) -> DataFrame:
        """The engine's rows for packed cells."""
        return binding.prediction.pairs(cells)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        if self.isSet("pairs") and self.isSet("topN"):
            raise R4tingsError("pairs names the cells to predict and topN chooses them. Set only one of the two.")
        binding = bind(self, dataset)
        if not self.isSet("pairs"):
            return binding.named(self._choose(binding, self.getTopN()))
        binding, cells = binding.withPairs(self.getPairs())
        return binding.named(self.predictPairs(binding, cells))

    def _choose(self, binding: Binding, top: int | None) -> DataFrame:
        wanted = binding.wanted()
        binding.checkSize(wanted, top)
        if top is None:
            return binding.prediction.unrated(wanted)
        return binding.prediction.top(Group(self.getRankFor()).axis, wanted, top)

    def _explain(self, binding: Binding, cells: BlockMatrix, of_score: bool, reveal_peers: bool) -> DataFrame:
        return binding.prediction.explanations(cells, of_score, reveal_peers)


def explains_score(of: str) -> bool:
    """Whether `of` asks for the score to be explained, rather than the prediction."""
    if of not in ("prediction", "score"):
        raise R4tingsError(f"of must be 'prediction' or 'score', not {of!r}.")
    return of == "score"
