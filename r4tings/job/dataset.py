"""Reading and cleaning a command's ratings, and fitting its settings to their columns."""

import logging
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from r4tings.engine.scans import column
from r4tings.files.reader import read_ratings
from r4tings.job.config import Config
from r4tings.stages.chain import Chain
from r4tings.stages.columns import RatingColumns
from r4tings.stages.inputs import Prepared, prepare

log = logging.getLogger("r4tings")
_ID_LISTS = ("ids", "allowedItems", "blockedItems")


@dataclass(frozen=True)
class Dataset:
    """Clean ratings, their columns, and what cleaning counted."""

    ratings: DataFrame
    columns: RatingColumns
    timestamp: str | None
    counts: dict[str, int]

    @staticmethod
    def load(spark: SparkSession, path: str, config: Config) -> "Dataset":
        """Read and clean the ratings at `path`."""
        return Dataset.of(read_ratings(spark, path, **config.read_options()), config)

    @staticmethod
    def of(raw: DataFrame, config: Config) -> "Dataset":
        """Clean ratings whose columns are in the reader's order."""
        cleaner = config.chain().cleaners[0]
        roles = ["userCol", "itemCol", *["ratingCol"] * (not cleaner.getImplicit()), "timestampCol"]
        cleaner.setParams(**dict(zip(roles, raw.columns, strict=False)))
        ratings, counts = cleaner.clean(raw)
        return Dataset(ratings, cleaner.ratingColumns({}), cleaner.getTimestampCol(), counts)

    @property
    def prepared(self) -> Prepared:
        """The packed ratings."""
        return prepare(self.ratings, self.columns, None)

    @property
    def total(self) -> float:
        """The sum of the ratings, by which a later command can tell that they have changed."""
        return float(self.prepared.matrix.stats[0].total.sum())

    def suited(self, config: Config) -> Config:
        """The config to run. The default job does not center ratings that are all the same."""
        if config.builtin and "normalizer" in config.tables and self.prepared.matrix.stats[1].overall.flat[0]:
            log.info("Every rating is the same, so they are compared as they are, without the normalizer.")
            return config.without("normalizer")
        return config

    def chain(self, config: Config) -> Chain:
        """The config's stages, with listed ids and pairs in the type of these ratings' ids."""
        chain = config.chain(**vars(self.columns) | {"labels": None})
        sides = {"allowedItems": "item", "blockedItems": "item"}
        for stage in (*chain.measurers, chain.predictor):
            own = chain.predictor.getRankFor() if stage is chain.predictor else stage.valueOf("group")
            for name in _ID_LISTS:
                if stage.hasParam(name) and stage.isSet(name):
                    stage.setParams(**{name: [self.id_of(one, sides.get(name, own)) for one in stage.valueOf(name)]})
        for name in ("pairs", "histories"):
            if chain.predictor.isSet(name):
                chain.predictor.setParams(
                    **{name: self.beside(chain.predictor.valueOf(name), config, ids_only=name == "pairs")}
                )
        return chain

    def id_of(self, given: Any, side: str) -> Any:
        """An id from a config or a flag, as a string or an integer like the ratings' own."""
        is_text = self.ratings.schema[self.columns.ids[side == "item"]].dataType.typeName() == "string"
        return int(given) if not is_text and str(given).lstrip("-").isdecimal() else str(given)

    def beside(self, path: str, config: Config, ids_only: bool) -> DataFrame:
        """Another file, read like the ratings and given their column names and id types."""
        options = config.read_options() | {"timestampCol": None} | ({"implicit": True} if ids_only else {})
        frame = read_ratings(self.ratings.sparkSession, path, **options)
        names = self.columns.ids if ids_only else self.columns.names
        values = [column(name) for name in frame.columns[: len(names)]]
        for n, name in enumerate(self.columns.ids):
            kind = self.ratings.schema[name].dataType.simpleString()
            if (kind == "string") != (frame.dtypes[n][1] == "string"):
                values[n] = values[n].cast("string" if kind == "string" else "long")
        return frame.select(*(value.alias(name) for value, name in zip(values, names, strict=True)))
