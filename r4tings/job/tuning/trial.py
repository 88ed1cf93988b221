"""One split of the ratings, and scoring anything on it."""

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from r4tings.engine.block_matrix import block_count
from r4tings.engine.table import NeighborTable
from r4tings.evaluation.als import AlsBaseline
from r4tings.evaluation.rating import RatingEvaluator
from r4tings.evaluation.splits import draw
from r4tings.evaluation.top_n import TopNEvaluator
from r4tings.job.dataset import Dataset
from r4tings.job.tuning.splitting import Protocol, split
from r4tings.kernels.normalize.preference import Preference, rated
from r4tings.stages.model import NeighborModel
from r4tings.stages.support.config import Config
from r4tings.steps.measuring import fit_tables, pack_table

log = logging.getLogger("r4tings")
_LEAST_SHARE_AT_THE_TOP = 0.02
"""Values are a rating scale if this many lie in the top quarter of their range. Counts and hours have a long tail."""

_RATINGS_ON_A_CURVE = 100_000
TRENDING_HALF_LIFE = "7d"
ALS_ROWS = 500_000
"""Past this many training rows, Spark's ALS takes as long as all the rest, and is scored only if it is asked for."""


@dataclass
class Score:
    """One recommender's metrics, and for each item from the most rated down, how many of its lists have it."""

    name: str
    metrics: dict[str, float]
    exposure: Sequence[float] = ()
    error_by_k: dict[int, float] = field(default_factory=dict)


class Trial:
    """Training and test ratings under the names `user, item, rating`. `columns` are the input's own.

    A test row is a hit if its value is at least `relevant`, or whatever its value if that is None.
    """

    def __init__(
        self, spark: SparkSession, path: str | None, config: Config, protocol: Protocol, timed: bool = False
    ) -> None:
        self.train, held_out, self.columns = split(spark, path, config, protocol, timed)
        self.protocol, self.held_out, columns = protocol, held_out.counts["kept"], self.train.columns
        self.test = held_out.frame
        self.relevant = _least_relevant(self.train) if protocol.relevant is None else protocol.relevant
        self._errors = RatingEvaluator(labels=columns.labels or None, missing=columns.missing)
        hits = self.test
        if not columns.implicit:
            value = self._errors.number(hits, "rating", "")
            # A dislike or a return is never a hit.
            hits = hits.where(~(value < 0) | value.isNull() if self.relevant is None else value >= self.relevant)
        matrix = self.train.ratings.matrix
        schema = pa.schema({"user": matrix.inventory.row_type})
        known = matrix.rows(lambda block: [pa.record_batch([block.ids.cast(schema[0].type)], schema=schema)], schema)
        hits = hits.select("user", "item").join(known.withColumn("known", F.lit(True)), "user", "left")
        self._hits = _cached(hits, self.held_out)
        self._scored = _cached(self._hits.groupBy("user", "known").count(), self.held_out)
        self.hits, self.users, self.new_users = self._scored.agg(
            F.coalesce(F.sum("count"), F.lit(0)), F.count("*"), F.count_if(F.col("known").isNull())
        ).collect()[0]
        order = np.argsort(-matrix.summary.columns.count, kind="stable")
        self._places = {item: place for place, item in enumerate(matrix.columns.take(order).to_pylist())}
        self.popularity = matrix.summary.columns.count[order]

    @property
    def dated(self) -> bool:
        """Whether the test rows are later than the training rows, by times that a half-life can be counted in."""
        ratings = self.train.ratings
        return self.protocol.by_time and Preference.fit(ratings.events, ratings.valuing()).dated

    def fit(
        self, config: Config, tables: Sequence[NeighborTable] = ()
    ) -> tuple[NeighborModel, Sequence[NeighborTable]]:
        """The config's model and its tables. Given `tables` are reused, for a config whose predictor alone differs."""
        chain = self.train.chain(config)
        tables = tables or fit_tables(chain.recipe, self.train.ratings)
        return NeighborModel.of(chain, self.train.ratings, tables), tables

    def errors(self, model: NeighborModel) -> dict[str, float]:
        """The model's errors; nothing without ratings. Coverage shows the cold starts."""
        return self._errors.metrics(_predicting(model).transform(self.test)) if self.train.columns.rated else {}

    def error_by_k(self, model: NeighborModel, ks: Iterable[int]) -> dict[int, float]:
        """The model's RMSE with each of these k, on a sample of the test ratings that is enough for a chart."""
        share = _RATINGS_ON_A_CURVE / self.held_out
        sample = self.test.where(draw(self.test, self.protocol.seed + 1, "user", "item") < share).cache()
        errors = {k: self._errors.metrics(_predicting(model, k=k).transform(sample))["rmse"] for k in ks}
        sample.unpersist()
        return errors

    def lists(self, model: NeighborModel) -> DataFrame:
        """The lists of the users who have a relevant test row. A new user gets what serving would give them."""
        return model.recommend(self.protocol.top, self._scored)

    def score(self, name: str, errors: dict[str, float], lists: DataFrame, started: float) -> Score:
        """Add the metrics of `lists`, and the seconds from `started` until they were made."""
        kept = _cached(lists.select("user", "item", "rank"), self.train.counts["kept"])
        exposure = self._exposure(kept.groupBy("item").count().collect())
        seconds, listed = time.perf_counter() - started, max(exposure.sum(), 1)
        accuracy = TopNEvaluator(k=self.protocol.top).accuracy(kept, self._hits)
        users = self.train.ratings.matrix.summary.rows
        variety = {
            "catalog_coverage": float(np.mean(exposure > 0)),
            "novelty": float(exposure @ np.log2(users / self.popularity) / listed),
        }
        kept.unpersist()
        return Score(name, errors | accuracy | variety | {"seconds": seconds}, exposure.tolist())

    def popular_yardsticks(self) -> tuple[list[Score], DataFrame]:
        """Biases, popularity, and trending popularity if the split is by time; and the lists of plain popularity."""
        ratings, columns, plain = self.train.ratings, self.train.columns, {"measurer": {"group": "item"}}
        # With no neighbors, every prediction is the bias estimate and every list is the popular fill.
        items = self.test.select(F.col("item").alias("lhs"), F.col("item").alias("rhs"), F.lit(0.0).alias("similarity"))
        nothing = [pack_table(items.where("false"), "similarity", 1, False, None, None)]
        errors = self.errors(self.fit(Config(plain), nothing)[0])
        scores, lists = [Score("biases", errors)] if errors else [], []
        clicks = replace(ratings, columns=replace(columns, implicit=True, labels=(), strengthCol=None))
        trending = {f"trending, {TRENDING_HALF_LIFE}": TRENDING_HALF_LIFE} if self.dated else {}
        for name, half_life in ({"popularity": "none"} | trending).items():
            started = time.perf_counter()
            chain = Dataset(clicks, {}).chain(Config(plain | {"predictor": {"trendHalfLife": half_life}}))
            lists.append(self.lists(NeighborModel.of(chain, clicks, nothing)))
            scores.append(self.score(name, {}, lists[-1], started))
        return scores, lists[0]

    def yardsticks(self, with_als: bool | None) -> list[Score]:
        """Those, and ALS with explicit and with implicit preferences. It gives new users the popular lists.

        Unless `with_als` says otherwise, ALS is left out past `ALS_ROWS`.
        """
        (scores, popular), columns, size = self.popular_yardsticks(), self.train.columns, self.train.counts["kept"]
        if with_als is None and size > ALS_ROWS:
            log.info(f"Spark's ALS is slow past {ALS_ROWS:,} training rows, and is left out. --als scores it too.")
        if not (size <= ALS_ROWS if with_als is None else with_als):
            return scores
        value = self._errors.number(self.test, "rating", "") if columns.rated else F.lit(1.0)
        train = self.train.frame.select("user", "item", value.alias("rating")).where("rating IS NOT NULL")
        started, als = time.perf_counter(), AlsBaseline(train, size, self.protocol.seed)
        for name, implicit in [("ALS", False), ("ALS, implicit", True)][not columns.rated :]:
            model = als.fit(implicit)
            errors = {} if implicit else self._errors.metrics(als.predict(model, self.test))
            lists = als.recommend(model, self.protocol.top, self._scored)
            if self.new_users:
                new = self._scored.where("known IS NULL")
                lists = lists.union(popular.join(new, "user", "left_semi").select(*lists.columns))
            scores.append(self.score(name, errors, lists, started))
            started = time.perf_counter()
        return scores

    def _exposure(self, counts: Iterable[Any]) -> np.ndarray:
        exposure = np.zeros(len(self._places))
        for item, count in counts:
            exposure[self._places[item]] = count
        return exposure


def _cached(rows: DataFrame, most: int) -> DataFrame:
    """These rows, of which there are at `most` so many. Spark would cache them in 200 partitions, however few."""
    return rows.coalesce(block_count(most)).cache()


def _predicting(model: NeighborModel, **params: Any) -> NeighborModel:
    """A copy with these predictor Params, which adds `prediction` to every row."""
    model = model.copy().setPredictionCol("prediction")
    if model.stages[-1].setParams(**params).getColdStartStrategy() == "drop":
        model.setColdStartStrategy("nan")
    return model


def _least_relevant(train: Dataset) -> float | None:
    """Three quarters up the range if the values are a rating scale. Otherwise every row is relevant."""
    if not train.columns.rated:
        return None
    summary = rated(train.ratings.matrix, train.columns.missing).summary
    least = float(0.25 * summary.columns.overall.low[0] + 0.75 * summary.columns.overall.high[0])
    at_the_top = summary.values.counts[summary.values.values >= least].sum() / summary.size
    return least if at_the_top >= _LEAST_SHARE_AT_THE_TOP else None
