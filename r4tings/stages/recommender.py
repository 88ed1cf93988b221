"""The Estimator: fit once, then predict and recommend."""

import os
from collections.abc import Sequence
from typing import Any, Self

from pyspark.ml import Pipeline, Transformer
from pyspark.ml.util import MLReader, MLWriter
from pyspark.sql import DataFrame

from r4tings.io.model_files import Saved, load_saved, write_metadata
from r4tings.io.stores import store_at
from r4tings.stages.model import ModelParams, NeighborModel
from r4tings.stages.params.mixins import HasRatingColumns
from r4tings.stages.support.chain import Chain
from r4tings.stages.support.config import Config
from r4tings.stages.support.saving import describe, revive
from r4tings.steps.measuring import fit_tables


# It is a Pipeline because that is the only kind of Estimator whose inner Params Spark's validators can save.
class NeighborRecommender(ModelParams, HasRatingColumns, Pipeline):
    """Fits `stages=[normalizer, measurer, predictor]` to a `NeighborModel`. It can stand where ALS stands.

    Without `stages` it is the default job. A cleaner and a clusterer may come before the measurer,
    and a `UnifiedPredictor` takes two measurers. Column names need to be given only once, here or
    on any stage. A grid may hold any stage's Params.

    >>> model = NeighborRecommender().fit(ratings)
    >>> model.recommendForAllUsers(2).columns
    ['user', 'recommendations']
    """

    def __init__(self, *, stages: Sequence[Transformer] | None = None, **params: Any) -> None:
        super().__init__(**params)
        self.setStages(list(stages or _stages_of(Config.load())))

    @classmethod
    def fromConfig(cls, config: str | os.PathLike[str], **params: Any) -> Self:
        """The recommender of a preset, by its name, or of a TOML file such as `r4tings tune` writes."""
        return cls(stages=_stages_of(Config.load(os.fspath(config))), **params)

    def write(self) -> MLWriter:
        """A writer for the stages and their Params."""
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Any]:  # type: ignore[override]
        """A reader of what `write` saved."""
        return _Reader()

    def _fit(self, dataset: DataFrame) -> NeighborModel:  # type: ignore[override]
        chain = Chain.of(self.getStages(), self)
        ratings, _ = chain.read(dataset)
        model = NeighborModel.of(chain, ratings, fit_tables(chain.recipe, ratings))
        model._resetUid(self.uid)
        return model.setParams(**{name: value for name, value in self.chosen().items() if model.hasParam(name)})


def _stages_of(config: Config) -> list[Any]:
    """A config's stages. The job always cleans, but here a cleaner is a stage only if the config has its table."""
    chain = config.chain()
    chain.predictor.setParams(topN=None, **config.tables.get("rules", {}))
    return chain.stages["cleaner" not in config.tables :]


class _Writer(MLWriter):
    def __init__(self, recommender: NeighborRecommender) -> None:
        super().__init__()
        self.metadata = describe(recommender, stages=[describe(stage) for stage in recommender.getStages()])

    def saveImpl(self, path: str) -> None:
        write_metadata(store_at(path, self.sparkSession), "", self.metadata, self.sparkSession.version, {})


class _Reader(MLReader[NeighborRecommender]):
    def load(self, path: str) -> NeighborRecommender:
        return load_saved(store_at(path, self.sparkSession), "NeighborRecommender", _revived)


def _revived(saved: Saved) -> NeighborRecommender:
    with saved.parsing():
        recommender: NeighborRecommender = revive(saved.metadata)
        recommender.setStages([revive(stage) for stage in saved.metadata["stages"]])
    return recommender
