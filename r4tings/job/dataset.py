"""Reading and cleaning a command's ratings, and fitting its settings to their columns."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from r4tings.engine.leases import attach
from r4tings.engine.scans import column
from r4tings.errors import R4tingsError
from r4tings.files.reader import read_ratings
from r4tings.files.values import Check, enforce
from r4tings.job.config import ID_LISTS, Config
from r4tings.stages.chain import Chain
from r4tings.stages.columns import RatingColumns
from r4tings.stages.inputs import Prepared, prepare

_INTEGER = r"^-?\d{1,19}$"
_NOT_A_NUMBER = "The ratings' {} ids are integers, so {{!r}} cannot be one. Check the id."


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

    def chain(self, config: Config) -> Chain:
        """The config's stages, with listed ids and pairs in the type of these ratings' ids."""
        chain = config.chain(**vars(self.columns) | {"labels": None}).suited(self.ratings)
        sides = {"allowedItems": "item", "blockedItems": "item"}
        for stage in (*chain.measurers, chain.predictor):
            own = chain.predictor.getRankFor() if stage is chain.predictor else stage.valueOf("group")
            for name in ID_LISTS:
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
        if self._is_text(side):
            return str(given)
        if not re.fullmatch(_INTEGER, str(given)):
            raise R4tingsError(_NOT_A_NUMBER.format(side).format(str(given)))
        return int(given)

    def beside(self, path: str, config: Config, ids_only: bool) -> DataFrame:
        """Another file, read like the ratings and given their column names and id types."""
        options = config.read_options() | {"timestampCol": None}
        frame = (
            self._read_pairs(path, options) if ids_only else read_ratings(self.ratings.sparkSession, path, **options)
        )
        names = self.columns.ids if ids_only else self.columns.names
        values = [column(name) for name in frame.columns[: len(names)]]
        for n, side in enumerate(("user", "item")):
            if self._is_text(side):
                values[n] = values[n].cast("string")
            elif frame.dtypes[n][1] == "string":
                enforce(frame, [Check(F.when(~values[n].rlike(_INTEGER), values[n]), _NOT_A_NUMBER.format(side))])
                values[n] = values[n].cast("long")
        return attach(frame.select(*(value.alias(name) for value, name in zip(values, names, strict=True))), frame)

    def _read_pairs(self, path: str, options: dict[str, Any]) -> DataFrame:
        """Pairs are laid out otherwise than ratings, so a header of their own counts for more than positions."""
        spark, options = self.ratings.sparkSession, options | {"implicit": True, "ratingCol": None}
        positions = {key: None for key in ("userCol", "itemCol") if str(options.get(key)).isdecimal()}
        if positions:
            with contextlib.suppress(R4tingsError):
                return read_ratings(spark, path, **options | positions | {"header": True})
        return read_ratings(spark, path, **options)

    def _is_text(self, side: str) -> bool:
        return self.ratings.schema[self.columns.ids[side == "item"]].dataType.typeName() == "string"
