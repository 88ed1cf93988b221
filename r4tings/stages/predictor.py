"""The stage that turns a similarity table into predictions and top-N lists."""

from collections.abc import Sequence

from pyspark.ml import Transformer
from pyspark.sql import DataFrame

from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.kernels.core.checksum import checksum
from r4tings.kernels.predict.explanation import explains_score
from r4tings.recipe.recipe import is_timed
from r4tings.stages.params.predictor import PredictorParams
from r4tings.stages.support import handoff
from r4tings.stages.support.handoff import Ratings
from r4tings.stages.support.inputs import frame_of
from r4tings.stages.support.notes import table_note
from r4tings.steps.cleaning import pack_strictly
from r4tings.steps.predicting import Predictor
from r4tings.steps.rules import RULES, pack_rules


class NeighborPredictor(PredictorParams, Transformer):
    """Predicts a cell from the `k` most similar neighbors that have a rating for it.

        prediction = c_ui + d_u · Σ w_v (r_vi − c_vi) / d_v / (Σ |w_v| + damping)

    Reads a similarity table, whose metadata leads to the ratings, and gives
    `user, item, prediction, neighbors, source`: for every unrated cell with enough peers, for the
    cells in `pairs`, or for each user's `topN`, which adds `score` and `rank`. `source` is
    `neighbors`, `fallback` (too few peers: the bias estimate), `popular` (fills a short list) or `none`.
    Strengths and clicks have no ratings to predict, so there `prediction` is the ranking score.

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
        of_score, predictor = explains_score(of), self._reading(table)
        return predictor.explanations(predictor.cells(pairs), of_score, revealPeers)

    def bound(self, ratings: Ratings, tables: Sequence[NeighborTable]) -> Predictor:
        """These Params with packed ratings and tables, and with the `histories` and the rules packed."""
        histories = None
        if self.isSet("histories"):
            frame = frame_of(self.getHistories(), ratings.matrix.spark, "histories")
            timed = ratings.timed and ratings.columns.time in frame.columns
            histories = pack_strictly(frame, ratings.columns, self.getNumBlocks(), timed=timed)
            histories = histories.with_times if timed else histories
        given = {name: self.valueOf(name) for name in RULES if self.isSet(name)}
        frames = {
            name: frame_of(rule, ratings.matrix.spark, name)
            for name, rule in given.items()
            if not isinstance(rule, list)
        }
        known = histories or ratings.matrix
        rules = pack_rules(frames, self.getExcludeSeen(), ratings.columns, known, ratings.matrix.columns)
        return Predictor(self.step(ratings.columns), ratings, tables, histories, *rules)

    def answers(self, predictor: Predictor, measured_here: bool = False) -> DataFrame:
        """What `transform` gives, once it is `bound`. Ratings that were `measured_here` came down the Pipeline."""
        if not self.isSet("pairs"):
            return predictor.answers()
        if self.isSet("topN"):
            raise R4tingsError("pairs names the cells to predict and topN chooses them. Set only one of the two.")
        ratings = predictor.ratings.matrix
        cells = predictor.cells(frame_of(self.getPairs(), ratings.spark, "pairs"))
        suspect = measured_here and not self.getForce() and cells.size == ratings.size
        if suspect and checksum(cells, values=False) == checksum(ratings, values=False):
            raise R4tingsError(
                "The pairs to predict are the very ratings that the table was measured from. Such a Pipeline "
                "learns nothing in fit, so fit(train).transform(test) measures test. To learn from train and predict "
                "test, use NeighborRecommender(stages=[...]).fit(train).transform(test). If you do mean to predict the "
                "ratings themselves, set force=true."
            )
        return predictor.predictions(cells)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self.answers(self._reading(dataset), not (self.isSet("ratings") or self.isSet("histories")))

    def _reading(self, table: DataFrame) -> Predictor:
        """Bound to the table in this DataFrame, and to the ratings that were given or that it was measured from."""
        note, group, blocks = table_note(table)[1], self.getGroup(), self.getNumBlocks()
        if group and note.get("group", group) != group:
            raise R4tingsError(
                f"The table compares {note['group']}s, but the predictor's group is {group}. Leave it unset."
            )
        first = handoff.table_in(table, self.getSimilarityCol(), group, blocks)
        columns = self.ratingColumns(note.get("columns", {}))
        stage = self.copy().setParams(**note.get("preferences", {}) | self.chosen())
        timed = is_timed(stage.step(columns))
        if self.isSet("ratings"):
            ratings = handoff.raw_ratings_in(
                frame_of(self.getRatings(), table.sparkSession, "ratings"), columns, blocks, timed
            )
        else:
            ratings = handoff.ratings_behind(table, columns, blocks, timed)
        return stage.bound(ratings, [first, *self._otherTables(first)])

    def _otherTables(self, first: NeighborTable) -> list[NeighborTable]:
        return []
