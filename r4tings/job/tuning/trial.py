"""One split of the ratings, and scoring anything on it."""

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from r4tings.engine.columns import column, quoted
from r4tings.engine.snapshot import Snapshot
from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.evaluation.als import AlsBaseline
from r4tings.evaluation.rating import RatingEvaluator
from r4tings.evaluation.splits import random_split, time_split, user_split
from r4tings.evaluation.top_n import TopNEvaluator
from r4tings.io.reader import read_ratings
from r4tings.job.config import Config
from r4tings.job.dataset import Dataset, column_params
from r4tings.stages.model import NeighborModel
from r4tings.steps.measuring import fit_tables

log = logging.getLogger("r4tings")
_TAIL_STEPS = 20


@dataclass(frozen=True)
class Protocol:
    """How ratings are held out, and what counts as a hit."""

    split: str
    test_fraction: float
    test: str | None
    seed: int
    top: int
    relevant: float | None

    def __post_init__(self) -> None:
        if self.top < 1:
            raise R4tingsError(f"--top must be at least 1, not {self.top}.")


@dataclass
class Score:
    """One recommender's metrics, and the share of its lists that falls in each twentieth of the items."""

    name: str
    metrics: dict[str, float]
    tail: Sequence[float] = ()
    error_by_k: dict[int, float] = field(default_factory=dict)


class Trial:
    """Training and test ratings under the names `user, item, rating`."""

    def __init__(self, spark: SparkSession, path: str, config: Config, protocol: Protocol) -> None:
        self.protocol, (train, test) = protocol, _split(spark, path, config, protocol)
        if test.isEmpty():
            raise R4tingsError("The split held out no ratings. Raise --test-fraction, or choose another --split.")
        self.train, held_out = (Dataset.of(frame, config.without("cleaner")) for frame in (train, test))
        train, test, self.held_out = self.train.frame, held_out.frame, held_out.counts["kept"]
        self.test, matrix, columns = test, self.train.ratings.matrix, self.train.columns
        overall, labels = matrix.summary.columns.overall, columns.labels or None
        self.relevant = (
            float(0.25 * overall.low[0] + 0.75 * overall.high[0]) if protocol.relevant is None else protocol.relevant
        )
        self._errors = RatingEvaluator(labels=labels)
        self._lists = TopNEvaluator(
            k=protocol.top,
            test=test,
            train=train,
            labels=labels,
            relevantFrom=None if columns.implicit else self.relevant,
        )
        counts = matrix.summary.columns.count
        steps = (-counts).argsort(kind="stable").argsort() * _TAIL_STEPS // len(counts)
        self._steps = dict(zip(matrix.columns.to_pylist(), steps.tolist(), strict=True))
        self.ratings_tail = self._tail(zip(self._steps, counts, strict=True))

    def fit(
        self, config: Config, tables: Sequence[NeighborTable] = ()
    ) -> tuple[NeighborModel, Sequence[NeighborTable]]:
        """The config's model and its tables. Given `tables` are reused, for a config whose predictor alone differs."""
        chain = self.train.chain(config)
        tables = tables or fit_tables(chain.recipe, self.train.ratings)
        return NeighborModel.of(chain, self.train.ratings, tables), tables

    def errors(self, predicted: DataFrame) -> dict[str, float]:
        """RMSE, MAE and coverage; nothing for implicit data."""
        return {} if self.train.columns.implicit else self._errors.metrics(predicted)

    def model_errors(self, model: NeighborModel, **params: Any) -> dict[str, float]:
        """The model's errors with these predictor Params. A cold start is not dropped, so coverage shows it."""
        model = model.copy().setPredictionCol("prediction")
        if model.stages[-1].setParams(**params).getColdStartStrategy() == "drop":
            model.setColdStartStrategy("nan")
        return {} if self.train.columns.implicit else self.errors(model.transform(self.test))

    def score(self, name: str, errors: dict[str, float], lists: DataFrame, started: float) -> Score:
        """Add the metrics of `lists`, and the seconds from `started` until they were made."""
        kept = Snapshot.of(lists, lasting=False)
        lists = kept.frame
        tail = self._tail(lists.groupBy("item").count().collect())
        seconds = time.perf_counter() - started
        metrics = errors | self._lists.metrics(lists) | {"seconds": seconds}
        kept.unpersist()
        return Score(name, metrics, tail)

    def score_model(self, name: str, model: NeighborModel, started: float) -> Score:
        """Every metric of a model."""
        return self.score(name, self.model_errors(model), model.recommend(self.protocol.top), started)

    def yardsticks(self) -> list[Score]:
        """Biases, popularity, and ALS with explicit and with implicit preferences."""
        started, top, columns = time.perf_counter(), self.protocol.top, self.train.columns
        # With no neighbors, every prediction is the bias estimate and every list is the popular fill.
        reading = {"labels": columns.labels or None, "implicit": columns.implicit}
        alone, _ = self.fit(
            Config(
                {
                    "input": reading,
                    "measurer": {"group": "item", "imputeZero": True, "minSimilarity": 2, "maxNeighbors": 1},
                }
            )
        )
        errors = self.model_errors(alone)
        scores = [Score("biases", errors)] if errors else []
        scores.append(self.score("popularity", {}, alone.recommend(top), started))
        rating = F.lit(1.0) if columns.implicit else self._errors.number(self.test, "rating", "")
        train = self.train.frame.select("user", "item", rating.alias("rating"))
        for name, implicit in [("ALS", False), ("ALS, implicit", True)][columns.implicit :]:
            started = time.perf_counter()
            als = AlsBaseline(train, self.train.counts["kept"], implicit, self.protocol.seed)
            scores.append(
                self.score(name, {} if implicit else self.errors(als.predict(self.test)), als.recommend(top), started)
            )
        return scores

    def _tail(self, counts: Iterable[Any]) -> list[float]:
        shares = [0.0] * _TAIL_STEPS
        for item, count in counts:
            shares[self._steps[item]] += count
        return [share / max(sum(shares), 1) for share in shares]


def _split(spark: SparkSession, path: str, config: Config, protocol: Protocol) -> list[DataFrame]:
    """The clean ratings at `path`, as training and test rows of `user, item, rating`."""
    raw = read_ratings(spark, path, **config.read_options())
    cleaner = config.chain(**column_params(raw, config)).cleaners[0]
    columns, timestamp = cleaner.ratingColumns({}), cleaner.getTimestampCol()
    if protocol.test:
        data = Dataset.of(raw, config)
        clean = data.frame
        test = Dataset.of(data.beside(protocol.test, config, ids_only=False), config.without("cleaner")).frame
        same = [clean[quoted(name)] == test[quoted(name)] for name in columns.ids]
        if shared := clean.join(test, same, "left_semi").count():
            log.info(f"{shared:,} ratings are of pairs in the test file, and are left out of training.")
        parts = clean.join(test, same, "left_anti"), test
    elif protocol.split != "time":
        split = random_split if protocol.split == "random" else user_split
        parts = split(Dataset.of(raw, config).frame, protocol.test_fraction, protocol.seed, *columns.ids)
    elif timestamp is None:
        raise R4tingsError("--split time needs a timestamp column. Name it with --timestamp-col.")
    else:
        parts = time_split(cleaner.transform(raw), protocol.test_fraction, timestamp)
    names = ("user", "item", "rating")[: len(columns.names)]
    return [frame.select(*map(column, columns.names)).toDF(*names) for frame in parts]
