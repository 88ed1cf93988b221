"""A fitted recommender: the ratings, their similarity table, and the stages that use them."""

from dataclasses import replace
from typing import Any, Self

from pyspark.ml import Model
from pyspark.ml.util import MLReader, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from r4tings.choices import ColdStartStrategy
from r4tings.engine.leases import attach
from r4tings.engine.scans import column
from r4tings.engine.sinks import write
from r4tings.errors import R4tingsError
from r4tings.files.publication import publishing
from r4tings.files.stores import Store, store_at
from r4tings.stages import checks
from r4tings.stages.binding import bind
from r4tings.stages.chain import TABLES, Chain
from r4tings.stages.columns import beside
from r4tings.stages.holding import held_ratings, held_table
from r4tings.stages.params import Configurable, Getter, IdList, Option, Setter
from r4tings.stages.predictor import NeighborPredictor
from r4tings.stages.saving import MODEL, describe, read_metadata, revive, write_metadata

_BROADCAST_CELLS = 1_000_000
_CHOICE_OF_CELLS = dict.fromkeys(("pairs", "topN", "ids", "rankFor", "ratings", "histories"))


class ModelParams(Configurable):
    """What a recommender hands on to its model."""

    predictionCol: Option[str | None] = Option(
        None, checks.text, "The column that transform adds. By default the predictor's outputCol."
    )
    setPredictionCol, getPredictionCol = Setter(predictionCol), Getter(predictionCol)

    coldStartStrategy: Option[str | None] = Option(
        None, checks.one_of(ColdStartStrategy), "By default the predictor's."
    )
    setColdStartStrategy, getColdStartStrategy = Setter(coldStartStrategy), Getter(coldStartStrategy)

    rankDepth: Option[int | None] = Option(
        None,
        checks.whole(1),
        "transform also adds `rank`: the item's place in its user's list of this length, for TopNEvaluator.",
    )
    setRankDepth, getRankDepth = Setter(rankDepth), Getter(rankDepth)

    def overrides(self) -> dict[str, Any]:
        """What these Params change in the predictor."""
        given = {"outputCol": self.getPredictionCol(), "coldStartStrategy": self.getColdStartStrategy()}
        return {name: value for name, value in given.items() if value}


class NeighborModel(ModelParams, Model):
    """What `NeighborRecommender.fit` gives. It keeps its ratings and table cached for as long as it lives.

    `transform(pairs)` keeps every row and column, reads only the ids, and adds `prediction`.

    >>> model = NeighborRecommender().fit(ratings)
    >>> model.recommend(2, ids=["u4"]).columns
    ['user', 'item', 'prediction', 'neighbors', 'source', 'score', 'rank']
    """

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._chain: Chain
        self._ratings: DataFrame
        self._tables: dict[str, DataFrame]

    @classmethod
    def of(
        cls, chain: Chain, ratings: DataFrame, tables: dict[str, DataFrame], model: "NeighborModel | None" = None
    ) -> "NeighborModel":
        """The model of ratings and tables that have been made already."""
        model = model or cls()
        model._chain = replace(chain, predictor=chain.predictor.copy().setParams(**_CHOICE_OF_CELLS))
        model._ratings = held_ratings(ratings, chain.columns)
        model._tables = {name: held_table(table, model._ratings, chain.columns) for name, table in tables.items()}
        return model

    @property
    def ratings(self) -> DataFrame:
        """The ratings that it was fitted to."""
        return self._ratings

    @property
    def similarities(self) -> DataFrame:
        """`lhs, rhs, similarity, support`."""
        return self._tables[TABLES[0]]

    @property
    def tables(self) -> dict[str, DataFrame]:
        """`similarities` and, for a unified predictor, `other_similarities`."""
        return self._tables

    @property
    def stages(self) -> list[Any]:
        """Its stages. The predictor's Params can be changed without a refit."""
        return self._chain.stages

    def recommend(
        self, n: int = 10, ids: "IdList | DataFrame" = None, histories: DataFrame | None = None, rankFor: str = "user"
    ) -> DataFrame:
        """Flat top-`n` rows for every user, or for those in `ids`; with `rankFor="item"`, each item's users.

        `histories` holds all the ratings of new or changed users. They are answered for with no refit.
        """
        if hasattr(ids, "sparkSession"):
            ids = self._distinct(ids, self._chain.columns.ids[rankFor.lower() == "item"])  # type: ignore[arg-type]
        predictor, table = self._answering(histories, topN=n, ids=ids, rankFor=rankFor)
        return predictor.transform(table)

    def explain(
        self, pairs: DataFrame, of: str = "prediction", revealPeers: bool = False, histories: DataFrame | None = None
    ) -> DataFrame:
        """See `NeighborPredictor.explain`."""
        predictor, table = self._answering(histories)
        return predictor.explain(table, pairs, of, revealPeers)

    def recommendForAllUsers(self, numItems: int) -> DataFrame:
        """As ALS: `user, recommendations`, an array of `(item, rating)`, where `rating` is the ranking score."""
        return self._nested(self.recommend(numItems), 0)

    def recommendForAllItems(self, numUsers: int) -> DataFrame:
        """As ALS: `item, recommendations`, an array of `(user, rating)`."""
        return self._nested(self.recommend(numUsers, rankFor="item"), 1)

    def recommendForUserSubset(self, dataset: DataFrame, numItems: int) -> DataFrame:
        """`recommendForAllUsers` for the users in `dataset`. An unknown one gets popular items."""
        return self._nested(self.recommend(numItems, dataset), 0)

    def recommendForItemSubset(self, dataset: DataFrame, numUsers: int) -> DataFrame:
        """`recommendForAllItems` for the items in `dataset`."""
        return self._nested(self.recommend(numUsers, dataset, rankFor="item"), 1)

    def copy(self, extra: Any = None) -> Self:
        """A copy that shares the data, with `extra` passed on to every stage."""
        copied = super().copy(extra)
        copied._chain = Chain.of([stage.copy(extra) for stage in self.stages])
        return copied

    def write(self) -> MLWriter:
        """A writer that replaces a saved model whole or not at all."""
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Any]:  # type: ignore[override]
        """A reader. The model that it loads no longer needs its files."""
        return _Reader()

    def saveParts(self, store: Store, folder: str) -> None:
        """Write the tables and the metadata into a new folder of `store`."""
        description = describe(self, stages=[describe(stage) for stage in self.stages])
        for name, frame in ({"ratings": self._ratings} | self._tables).items():
            write(frame, f"{store.uri}/{folder}/{name}")
        write_metadata(store, folder, description, self._ratings.sparkSession.version)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        (predictor, table), ids = self._answering(None), self._chain.columns.ids
        name, depth = predictor.getOutputCol(), self.getRankDepth()
        for taken in {name, *["rank"] * bool(depth)} & set(dataset.columns):
            raise R4tingsError(f"The input already has a column '{taken}'. Drop or rename it.")
        binding, cells = bind(predictor, table).withPairs(dataset)
        predicted = predictor.predictPairs(binding, cells)
        rows = predicted.select("user", "item", F.col("prediction").alias("value"))
        dropping = predictor.getColdStartStrategy() == ColdStartStrategy.DROP
        result = _joined(
            dataset,
            ids,
            F.broadcast(rows) if cells.size < _BROADCAST_CELLS else rows,
            name,
            "inner" if dropping else "left",
        )
        if not binding.prediction.labels:
            # Rows with a null id, or that the predictor's lists leave out, had no cell.
            result = result.withColumn(name, F.coalesce(column(name), F.lit(float("nan"))))
        if not depth:
            return attach(result, predicted)
        lists = self.recommend(depth, dataset)
        ranks = lists.select(*map(column, (*ids, lists.columns[-1]))).toDF("user", "item", "value")
        return attach(_joined(result, ids, ranks, "rank", "left"), predicted, lists)

    def _answering(self, histories: DataFrame | None, **params: Any) -> tuple[NeighborPredictor, DataFrame]:
        """The predictor and its table. Histories in a table of users are measured against the ratings."""
        chain, tables, params = self._chain, self._tables, params | self.overrides()
        if histories is not None and (chain.measurers[0].axis == 0 or len(tables) > 1):
            names, user = chain.columns.names, chain.columns.userCol
            histories = chain.clean(histories).select(*map(column, names))
            bind(chain.predictor, self.similarities).withPairs(histories)  # refuses ids of another type
            users, chain = self._distinct(histories, user), Chain.of(chain.stages)
            for measurer in chain.measurers:
                if measurer.axis == 0:
                    measurer.setIds(users)
            tables = chain.measure(chain.clean(self._ratings.where(~column(user).isin(users)).union(histories)))
            params["ids"] = params.get("ids") or (None if params.get("rankFor") == "item" else users)
        elif histories is not None:
            params["histories"] = histories
        return chain.predictorFor(tables, **params), tables[TABLES[0]]

    def _distinct(self, frame: DataFrame, name: str) -> list[Any]:
        if name not in frame.columns:
            raise R4tingsError(f"There is no column '{name}' among {frame.columns}. Give a DataFrame that has the ids.")
        return [row[0] for row in frame.select(column(name)).distinct().collect() if row[0] is not None]

    def _nested(self, lists: DataFrame, axis: int) -> DataFrame:
        ids = self._chain.columns.ids
        entry = F.struct(column(ids[1 - axis]), column(lists.columns[-2]).cast("float").alias(*beside(["rating"], ids)))
        ordered = F.sort_array(F.collect_list(F.struct(column(lists.columns[-1]), entry.alias("entry"))))
        return attach(lists.groupBy(column(ids[axis])).agg(ordered["entry"].alias("recommendations")), lists)


def _joined(frame: DataFrame, ids: list[str], values: DataFrame, name: str, how: str) -> DataFrame:
    """`frame` with the `value` of each row's user and item."""
    user, item, value = (f"r4tings_{part}" for part in values.columns)
    same = (column(ids[0]) == F.col(user)) & (column(ids[1]) == F.col(item))
    return frame.join(values.toDF(user, item, value), same, how).drop(user, item).withColumnRenamed(value, name)


class _Writer(MLWriter):
    def __init__(self, model: NeighborModel) -> None:
        super().__init__()
        self.model = model

    def save(self, path: str) -> None:
        store = store_at(str(path), self.model.ratings.sparkSession)
        if MODEL.marker in store.names() and not self.shouldOverwrite:
            raise R4tingsError(
                f"There is already a model at {path}. To replace it, use write().overwrite().save(path)."
            )
        with publishing(store, MODEL) as work:
            self.model.saveParts(store, work)


class _Reader(MLReader[NeighborModel]):
    def load(self, path: str) -> NeighborModel:
        store = store_at(str(path), self.sparkSession)
        metadata = read_metadata(store, "NeighborModel")
        chain = Chain.of([revive(stage) for stage in metadata["stages"]])
        ratings, *tables = (store.table(self.sparkSession, name) for name in MODEL.parts[: 1 + len(chain.measurers)])
        return NeighborModel.of(chain, ratings, dict(zip(TABLES, tables, strict=False)), revive(metadata))
