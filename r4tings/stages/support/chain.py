"""The stages of a recommender, made to agree on their columns, and the recipe that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from pyspark.sql import DataFrame

from r4tings.engine.columns import check_ids, type_of
from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.recipe.recipe import Recipe
from r4tings.recipe.steps import RatingColumns
from r4tings.stages.cleaner import RatingCleaner
from r4tings.stages.clusterer import NeighborClusterer
from r4tings.stages.measurer import Measurer
from r4tings.stages.normalizer import RatingNormalizer
from r4tings.stages.params.mixins import PREFERENCES, HasRatingColumns
from r4tings.stages.predictor import NeighborPredictor
from r4tings.stages.support import handoff
from r4tings.stages.support.handoff import Ratings
from r4tings.stages.support.notes import sources
from r4tings.stages.unified import UnifiedPredictor
from r4tings.steps.cleaning import clean, pack_strictly
from r4tings.steps.values import with_event_weights, with_numbers


@dataclass(frozen=True)
class Chain:
    """Stages that agree on their columns. `preparing` are the normalizers and the clusterer."""

    cleaners: Sequence[RatingCleaner]
    preparing: Sequence[RatingNormalizer | NeighborClusterer]
    measurers: Sequence[Measurer]
    predictor: NeighborPredictor

    @staticmethod
    def of(stages: Sequence[Any], *owners: HasRatingColumns) -> "Chain":
        """Copies of these stages. A column named on any of them, or on an owner, holds for all."""
        kinds = (RatingCleaner, RatingNormalizer | NeighborClusterer, Measurer, NeighborPredictor)
        groups: list[list[Any]] = [[stage.copy() for stage in stages if isinstance(stage, kind)] for kind in kinds]
        cleaners, preparing, measurers, predictors = groups
        in_order = [stage.uid for group in groups for stage in group] == [
            getattr(stage, "uid", None) for stage in stages
        ]
        if not in_order or len(predictors) != 1 or len(measurers) != 1 + isinstance(predictors[0], UnifiedPredictor):
            raise R4tingsError(
                "stages must be: optionally a cleaner, normalizers and a clusterer; "
                "then a measurer and a NeighborPredictor, "
                f"or two measurers and a UnifiedPredictor. Found {[type(stage).__name__ for stage in stages]}."
            )
        chain = Chain(cleaners, preparing, measurers, predictors[0])
        for name in (*(field.name for field in fields(RatingColumns)), *PREFERENCES):
            given = [
                stage.valueOf(name) for stage in (*owners, *chain.stages) if stage.hasParam(name) and stage.isSet(name)
            ]
            for stage in chain.stages:
                if given and stage.hasParam(name) and not stage.isSet(name):
                    stage.setParams(**{name: given[0]})
        for clusterer in (stage for stage in preparing if isinstance(stage, NeighborClusterer)):
            if not clusterer.isSet("group"):
                clusterer.setGroup(measurers[0].getGroup())
            for measurer in measurers:
                if measurer.getGroup() == clusterer.getGroup():
                    measurer.setClusterCol(measurer.getClusterCol() or clusterer.getOutputCol())
        return chain

    @property
    def stages(self) -> list[Any]:
        """All of them, in order."""
        return [*self.cleaners, *self.preparing, *self.measurers, self.predictor]

    @property
    def columns(self) -> RatingColumns:
        """The columns of the raw ratings."""
        columns: RatingColumns = self.stages[0].ratingColumns({})
        return columns

    @property
    def recipe(self) -> Recipe:
        """The stages' Params as they are now."""
        return Recipe.of(self.columns, [stage.step(stage.ratingColumns({})) for stage in self.stages])

    def read(
        self, frame: DataFrame, timed: bool | None = None, beside: Sequence[str] = ()
    ) -> tuple[Ratings, dict[str, int]]:
        """The ratings after the cleaners, packed once for all the stages, and what the last cleaner counted.

        They are `timed` if that is asked for, or by default if a stage has a half-life. The columns `beside` are
        packed with them.
        """
        recipe, columns = self.recipe, self.columns
        check_ids(frame, columns, "ratings")
        timed = recipe.timed if timed is None else timed
        frame = with_event_weights(with_numbers(frame, columns) if self.cleaners else frame, columns)
        made = {stage.getOutputCol() for stage in self.preparing}
        readable = {columns.ratingCol, *made, *sources(frame, columns.ratingCol)[1]}
        for stage in self.stages:
            own = stage.ratingColumns({})
            if replace(own, ratingCol=columns.ratingCol) != columns or own.ratingCol not in readable:
                raise R4tingsError(
                    f"{type(stage).__name__} reads other columns than the first stage does. A recommender's stages "
                    "share their ratings, so give userCol, itemCol, ratingCol, labels and implicit only once."
                )
        clusters = {step.cluster_col for step in recipe.measurings if step.cluster_col} - made
        for name in clusters:
            type_of(frame, name, "ratings", "Set clusterCol, or put a NeighborClusterer first.")
        for cleaner in self.cleaners[:-1]:
            frame = cleaner.transform(frame)
        carried = handoff.carried_columns(frame, columns, [*clusters, *beside])
        if recipe.cleanings:
            matrix, counts = clean(frame, columns, recipe.cleanings[-1], carried, timed)
        else:
            matrix, counts = pack_strictly(frame, columns, self.stages[0].getNumBlocks(), carried, timed=timed), {}
        return handoff.described(frame, columns, matrix, timed), counts

    def as_read(self, tables: Sequence[NeighborTable], ratings: Ratings) -> Sequence[NeighborTable]:
        """The tables as the predictor reads them: its `similarityCol` may name another column of the first."""
        name, own = self.predictor.getSimilarityCol(), self.measurers[0].getOutputCol()
        if name in (None, own):
            return tables
        return [self.measurers[0].packTable(handoff.table_out(tables[0], own, ratings), name), *tables[1:]]
