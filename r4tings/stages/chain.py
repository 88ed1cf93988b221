"""The stages of a recommender, by what they do."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from pyspark.sql import DataFrame

from r4tings.choices import NormalizationMethod
from r4tings.engine.leases import attach
from r4tings.errors import R4tingsError
from r4tings.stages.base import HasRatingColumns
from r4tings.stages.cleaner import RatingCleaner
from r4tings.stages.clusterer import NeighborClusterer
from r4tings.stages.columns import RatingColumns
from r4tings.stages.inputs import prepare
from r4tings.stages.measurer import Measurer
from r4tings.stages.normalizer import RatingNormalizer
from r4tings.stages.predictor import NeighborPredictor
from r4tings.stages.unified import UnifiedPredictor

log = logging.getLogger("r4tings")
TABLES = ("similarities", "other_similarities")
"""What the first measurer's table and the second's are called."""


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
        for name in (field.name for field in fields(RatingColumns)):
            given = [stage.valueOf(name) for stage in (*owners, *chain.stages) if stage.isSet(name)]
            for stage in chain.stages:
                if given and not stage.isSet(name):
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

    def clean(self, ratings: DataFrame) -> DataFrame:
        """The ratings after the cleaners, packed once for all the stages."""
        self.columns.checkIds(ratings, "ratings")
        for cleaner in self.cleaners:
            ratings = cleaner.transform(ratings)
        prepared = prepare(ratings, self.columns, self.stages[0].getNumBlocks())
        return attach(ratings.select("*"), prepared)

    def suited(self, ratings: DataFrame) -> "Chain":
        """Without a baseline normalizer if the ratings are all the same, of which it would leave only zeros."""
        kept = [stage for stage in self.preparing if stage.chosen().get("method") != NormalizationMethod.BASELINE]
        if len(kept) == len(self.preparing) or not prepare(ratings, self.columns, None).matrix.stats[1].overall.flat[0]:
            return self
        log.info("Every rating is the same, so they are compared as they are, without the normalizer.")
        return replace(self, preparing=kept)

    def measure(self, ratings: DataFrame) -> dict[str, DataFrame]:
        """The similarity tables, by name."""
        for stage in self.preparing:
            ratings = stage.transform(ratings)
        return {name: measurer.transform(ratings) for name, measurer in zip(TABLES, self.measurers, strict=False)}

    def predictorFor(self, tables: dict[str, DataFrame], **params: Any) -> NeighborPredictor:
        """A copy of the predictor that knows the second table, if there is one."""
        other = {"otherSimilarities": tables[TABLES[1]]} if len(tables) > 1 else {}
        return self.predictor.copy().setParams(**other, **params)
