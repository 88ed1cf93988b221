"""A fitted recommender: the ratings, their similarity table, and the stages that use them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from pyspark.ml import Model
from pyspark.ml.util import MLReader, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from r4tings.choices import ColdStartStrategy
from r4tings.engine.columns import beside, check_id, check_same_ids, column
from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.kernels.core.ids import listed
from r4tings.kernels.predict.explanation import explains_score
from r4tings.recipe.ratings import PackedRatings
from r4tings.recipe.recipe import TABLES
from r4tings.stages.params import Configurable, Getter, IdList, Option, Setter, checks
from r4tings.stages.support import handoff
from r4tings.stages.support.chain import Chain
from r4tings.stages.support.handoff import Ratings
from r4tings.stages.support.notes import SCORE
from r4tings.stages.support.saved_model import ModelReader, ModelWriter
from r4tings.steps.measuring import fit_tables
from r4tings.steps.predicting import Predictor
from r4tings.steps.rating_rows import rating_fields, rating_rows
from r4tings.steps.updating import merged, without_gone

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
    """What `NeighborRecommender.fit` gives. It holds a snapshot of its ratings and its table, on the executors.

    `transform(pairs)` keeps every row and column, reads only the ids, and adds `prediction`.

    >>> model = NeighborRecommender().fit(ratings)
    >>> model.recommend(2, ids=["u4"]).columns
    ['user', 'item', 'prediction', 'neighbors', 'source', 'score', 'rank']
    """

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._chain: Chain
        self._ratings: Ratings
        self._tables: Sequence[NeighborTable]

    @classmethod
    def of(
        cls, chain: Chain, ratings: Ratings, tables: Sequence[NeighborTable], model: "NeighborModel | None" = None
    ) -> "NeighborModel":
        """The model of ratings and tables that have been made already."""
        model = model or cls()
        model._chain = replace(chain, predictor=chain.predictor.copy().setParams(**_CHOICE_OF_CELLS))
        model._ratings, model._tables = PackedRatings(ratings.columns, ratings.matrix, timed=ratings.timed), tables
        return model

    @property
    def ratings(self) -> DataFrame:
        """The ratings that it was fitted to."""
        return handoff.ratings_out(self._ratings, rating_fields(self._ratings), self._ratings.columns)

    @property
    def similarities(self) -> DataFrame:
        """`lhs, rhs, similarity, support`."""
        return self.tables[TABLES[0]]

    @property
    def tables(self) -> dict[str, DataFrame]:
        """`similarities` and, for a unified predictor, `other_similarities`."""
        named = zip(TABLES, self._tables, self._chain.measurers, strict=False)
        return {
            name: handoff.table_out(table, stage.getOutputCol(), self._ratings, preferences=stage.preferences())
            for name, table, stage in named
        }

    @property
    def stages(self) -> list[Any]:
        """Its stages. The predictor's Params can be changed without a refit."""
        return self._chain.stages

    def packed(self) -> tuple[Chain, Ratings, Sequence[NeighborTable]]:
        """Its stages, and its ratings and tables in their snapshots."""
        return self._chain, self._ratings, self._tables

    def recommend(
        self,
        n: int = 10,
        ids: "IdList | DataFrame" = None,
        histories: DataFrame | None = None,
        rankFor: str = "user",
        *,
        allowed: "IdList | DataFrame" = None,
        blocked: "IdList | DataFrame" = None,
        exclude: DataFrame | None = None,
        candidates: DataFrame | None = None,
        userSegments: DataFrame | None = None,
        itemSegments: DataFrame | None = None,
        excludeSeen: bool | None = None,
    ) -> DataFrame:
        """Flat top-`n` rows for every user, or for those in `ids`; with `rankFor="item"`, each item's users.

        `histories` holds all the ratings of new or changed users. They are answered for with no refit.
        The rest are the rules of `NeighborPredictor`, and take the place of its Params of the same name.
        """
        rules = _given(
            allowed=allowed, blocked=blocked, exclude=exclude, candidates=candidates, excludeSeen=excludeSeen
        )
        rules |= _given(userSegments=userSegments, itemSegments=itemSegments)
        named, frame = _list_or_frame(ids)
        return self._predictor(histories, topN=n, ids=named, rankFor=rankFor, **rules).answers(frame)

    def similarItems(
        self,
        n: int = 10,
        ids: "IdList | DataFrame" = None,
        allowed: "IdList | DataFrame" = None,
        blocked: "IdList | DataFrame" = None,
    ) -> DataFrame:
        """`item, similar, similarity, rank`: the `n` items most like each item, or each one in `ids`.

        `similarity` is the table's similarity, shrunk by how few users it rests on.
        A blocked item is offered to none, but still gets a list of its own.
        """
        named, frame = _list_or_frame(ids)
        return self._predictor(None, topN=n, ids=named, **_given(allowed=allowed, blocked=blocked)).similar_items(
            n, frame
        )

    def update(self, rows: DataFrame) -> "NeighborModel":
        """A model with these rows merged in by its cleaner's `repeats`, and with the same table.

        No user or item is dropped for being rare, so nothing that was just bought is offered again. A new item has no
        neighbors until the next fit.
        """
        return self.updated(rows)[0]

    def updated(self, rows: DataFrame) -> "tuple[NeighborModel, dict[str, int]]":
        """What `update` gives, and what cleaning the rows counted."""
        repeats = self._chain.cleaners[-1].getRepeats() if self._chain.cleaners else None
        ratings, counts = merged(self._ratings, rows, repeats)
        copied = self.copy()
        return self.of(copied._chain, ratings, [without_gone(table, ratings) for table in self._tables], copied), counts

    def forget(self, users: "IdList | DataFrame") -> "NeighborModel":
        """The model that a fit without these users gives: a list, or a DataFrame with the user column."""
        copied, user, (ids, frame) = self.copy(), self._chain.columns.userCol, _list_or_frame(users)
        if frame is None:
            field = rating_fields(self._ratings)[0]
            known = listed(
                list(self._chain.predictor.copy().setIds(ids).getIds() or []), to_arrow_type(field.dataType), "user"
            )
            frame = self._ratings.matrix.spark.createDataFrame(
                [(one,) for one in known.to_pylist()], T.StructType([field])
            )
        check_id(frame, user, "users to forget", "Give a DataFrame that has the ids.")
        check_same_ids(self.ratings, frame, [user], ("ratings", "users to forget"))
        kept = self.ratings.join(frame.select(column(user)), user, "left_anti")
        ratings = copied._chain.read(kept, self._ratings.timed)[0]
        return self.of(copied._chain, ratings, fit_tables(copied._chain.recipe, ratings), copied)

    def explain(
        self, pairs: DataFrame, of: str = "prediction", revealPeers: bool = False, histories: DataFrame | None = None
    ) -> DataFrame:
        """See `NeighborPredictor.explain`."""
        of_score, predictor = explains_score(of), self._predictor(histories)
        return predictor.explanations(predictor.cells(pairs), of_score, revealPeers)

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

    def unpersist(self) -> None:
        """Free its snapshot now. Spark does so anyway some time after the model and its results are dropped."""
        self._ratings.unpersist()
        for table in self._tables:
            table.unpersist()

    def copy(self, extra: Any = None) -> Self:
        """A copy that shares the data, with `extra` passed on to every stage."""
        copied = super().copy(extra)
        copied._chain = Chain.of([stage.copy(extra) for stage in self.stages])
        return copied

    def write(self) -> MLWriter:
        """A writer that replaces a saved model whole or not at all."""
        return ModelWriter(self)

    @classmethod
    def read(cls) -> MLReader[Any]:  # type: ignore[override]
        """A reader. The model that it loads no longer needs its files."""
        return ModelReader(cls.of)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        predictor, ids = self._predictor(None), self._chain.columns.ids
        name, depth = predictor.step.output_col, self.getRankDepth()
        cells = predictor.cells(dataset)
        for taken in {name, *["rank"] * bool(depth)} & set(dataset.columns):
            raise R4tingsError(f"The input already has a column '{taken}'. Drop or rename it.")
        predicted = predictor.predictions(cells)
        rows = predicted.select(*map(column, predicted.columns[:3]))
        how = "inner" if predictor.step.settings.cold_start_strategy is ColdStartStrategy.DROP else "left"
        result = _joined(dataset, ids, F.broadcast(rows) if cells.size < _BROADCAST_CELLS else rows, name, how)
        if not predictor.labels:
            # Rows with a null id, or that the predictor's lists leave out, had no cell.
            result = result.withColumn(name, F.coalesce(column(name), F.lit(float("nan"))))
        if not self._ratings.columns.rated:
            result = result.withColumn(name, column(name).alias(name, metadata=SCORE))
        if not depth:
            return result
        lists = self.recommend(depth, dataset)
        return _joined(result, ids, lists.select(*map(column, (*ids, lists.columns[-1]))), "rank", "left")

    def _predictor(self, histories: DataFrame | None, **params: Any) -> Predictor:
        """The predictor with these Params. Histories in a table of users are first measured against the ratings."""
        chain, ratings, tables = self._chain, self._ratings, self._tables
        stage = chain.predictor.copy().setParams(**params | self.overrides())
        if histories is not None and (tables[0].axis == 0 or len(tables) > 1):
            changed = chain.read(histories, ratings.timed)[0]
            check_same_ids(self.ratings, histories, chain.columns.ids, ("ratings", "histories"))
            users, chain = changed.matrix.transposed.columns.to_pylist(), Chain.of(chain.stages)
            for measurer in chain.measurers:
                if measurer.getGroup() == "user":
                    measurer.setIds(users)
            new = rating_rows(changed, rating_fields(changed))
            ratings = chain.read(
                self.ratings.join(new, chain.columns.userCol, "left_anti").unionByName(new), ratings.timed
            )[0]
            tables = fit_tables(chain.recipe, ratings)
            if stage.getRankFor() == "user":
                stage.setIds(stage.getIds() or users)
        elif histories is not None:
            stage.setHistories(histories)
        return stage.bound(ratings, chain.as_read(tables, ratings))

    def _nested(self, lists: DataFrame, axis: int) -> DataFrame:
        ids = self._chain.columns.ids
        entry = F.struct(column(ids[1 - axis]), column(lists.columns[-2]).cast("float").alias(*beside(["rating"], ids)))
        ordered = F.sort_array(F.collect_list(F.struct(column(lists.columns[-1]), entry.alias("entry"))))
        return lists.groupBy(column(ids[axis])).agg(ordered["entry"].alias("recommendations"))


def _given(**params: Any) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}


def _list_or_frame(ids: Any) -> tuple[Any, DataFrame | None]:
    return (None, ids) if hasattr(ids, "sparkSession") else (ids, None)


def _joined(frame: DataFrame, ids: list[str], values: DataFrame, name: str, how: str) -> DataFrame:
    """`frame` with a column `name`, from `values`: (user, item, value)."""
    user, item, value = "r4tings_user", "r4tings_item", "r4tings_value"
    same = (column(ids[0]) == F.col(user)) & (column(ids[1]) == F.col(item))
    return frame.join(values.toDF(user, item, value), same, how).drop(user, item).withColumnRenamed(value, name)
