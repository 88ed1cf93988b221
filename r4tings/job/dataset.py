"""Reading and cleaning a command's ratings, and fitting its other inputs to their columns."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from r4tings.engine.columns import column
from r4tings.engine.failures import failing
from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.io.options import ReadOptions
from r4tings.io.reader import ratings_from
from r4tings.io.source import Source
from r4tings.kernels.core.ids import SIDES
from r4tings.recipe.steps import RatingColumns
from r4tings.stages.predictor import NeighborPredictor
from r4tings.stages.support.chain import Chain
from r4tings.stages.support.config import ID_LISTS, Config
from r4tings.stages.support.handoff import Ratings, raw_ratings_in
from r4tings.stages.support.inputs import frame_of
from r4tings.steps.predicting import Predictor
from r4tings.steps.rating_rows import rating_fields, rating_rows

_INTEGER = r"^-?[0-9]{1,19}$"
_NOT_A_NUMBER = "The ratings' {} ids are integers, so '{{}}' cannot be one. Check the id."


@dataclass(frozen=True)
class Dataset:
    """Clean, packed ratings, and what cleaning counted."""

    ratings: Ratings
    counts: dict[str, int]

    @staticmethod
    def load(spark: SparkSession, source: Source | DataFrame, config: Config) -> "Dataset":
        """Read and clean the ratings in a source."""
        raw = ratings_from(spark, source, config.reading)
        return Dataset.read(raw, config, columns_of(raw, config))

    @staticmethod
    def read(
        rows: DataFrame, config: Config, columns: RatingColumns, timed: bool | None = None, beside: Sequence[str] = ()
    ) -> "Dataset":
        """Clean ratings in these columns, with those `beside`. By default they keep their times for a half-life."""
        return Dataset(*config.chain(**_params(columns)).read(rows, timed, beside))

    @property
    def columns(self) -> RatingColumns:
        """What the ratings' columns are called."""
        return self.ratings.columns

    @property
    def frame(self) -> DataFrame:
        """The clean ratings as rows."""
        return rating_rows(self.ratings, rating_fields(self.ratings))

    @property
    def total(self) -> float:
        """The sum of the ratings, by which a later command can tell that they have changed."""
        return float(self.ratings.matrix.summary.columns.total.sum())

    def chain(self, config: Config) -> Chain:
        """The config's stages for these ratings."""
        return self.with_own_lists(config.chain(**_params(self.columns)), config)

    def with_own_lists(self, chain: Chain, config: Config) -> Chain:
        """The stages, with listed ids and pairs in the type of these ratings' ids."""
        for stage in (*chain.measurers, chain.predictor):
            own = chain.predictor.getRankFor() if stage is chain.predictor else stage.valueOf("group")
            for name in ID_LISTS:
                if stage.hasParam(name) and stage.isSet(name):
                    side = own if name == "ids" else "item"
                    stage.setParams(**{name: [self.id_of(one, side) for one in stage.valueOf(name)]})
        for name in ("pairs", "histories"):
            if chain.predictor.isSet(name):
                rows = self.beside(Source.of(chain.predictor.valueOf(name)), config, ids_only=name == "pairs")
                chain.predictor.setParams(**{name: rows})
        return chain

    def predictor(self, stage: NeighborPredictor, tables: Sequence[NeighborTable]) -> Predictor:
        """A predictor with these tables, and with these ratings unless its config names others."""
        ratings = self.ratings
        if stage.isSet("ratings"):
            other = frame_of(stage.getRatings(), ratings.matrix.spark, "ratings")
            ratings = raw_ratings_in(other, self.columns, stage.getNumBlocks(), ratings.timed)
        return stage.bound(ratings, tables)

    def id_of(self, given: Any, side: str) -> Any:
        """An id from a config or a flag, as a string or an integer like the ratings' own."""
        return typed_id(given, side, self._is_text(SIDES.index(side)))

    def beside(self, source: Any, config: Config, ids_only: bool) -> DataFrame:
        """Another source, read like the ratings and given their column names and id types."""
        columns, spark = self.columns, self.ratings.matrix.spark
        kind: dict[str, Any] = {"implicit": columns.implicit, "labels": columns.labels or None}
        options = replace(config.reading, **kind)
        if ids_only:
            options = replace(options, implicit=True, ratingCol=None, strengthCol=None, eventCol=None, wide=False)
        else:
            options = replace(
                options,
                strengthCol=options.strengthCol or columns.strengthCol,
                eventCol=options.eventCol or columns.eventCol,
            )
        # Names that the ratings have come first. Pairs are laid out otherwise, so there a header outranks positions.
        named: dict[str, Any] = {
            key: name
            for key, name in zip(("userCol", "itemCol", "ratingCol"), columns.names, strict=False)
            if key != "ratingCol" or (columns.rated and not ids_only)
        }
        tries = [
            replace(options, **named, timestampCol=columns.timestampCol),
            replace(options, **named, timestampCol=None),
        ]
        if ids_only:
            tries.append(replace(options, userCol=None, itemCol=None, timestampCol=None, header=True))
        for reading in tries:
            with contextlib.suppress(R4tingsError):
                return self._as_own(ratings_from(spark, source, reading), reading)
        return self._as_own(
            ratings_from(spark, source, replace(options, timestampCol=None) if ids_only else options), options
        )

    def with_own_ids(self, frame: DataFrame, axes: Sequence[int]) -> DataFrame:
        """The frame with its first columns, the ids of these axes, under the ratings' names and types."""
        values = [column(name).alias(name) for name in frame.columns]
        for n, axis in enumerate(axes):
            value = column(frame.columns[n])
            if self._is_text(axis):
                value = value.cast("string")
            elif frame.dtypes[n][1] == "string":
                before, after = _NOT_A_NUMBER.format(SIDES[axis]).split("{}")
                value = F.when(~value.rlike(_INTEGER), failing(before, value, after)).otherwise(value.cast("long"))
            values[n] = value.alias(self.columns.ids[axis])
        return frame.select(*values)

    def _as_own(self, frame: DataFrame, options: ReadOptions) -> DataFrame:
        columns = self.columns
        own = {"rating": columns.ratingCol, "event": columns.eventCol, "timestamp": columns.time}
        names = [*columns.ids, *(str(own[role]) for role in (*options.needed[2:], "timestamp"))]
        return self.with_own_ids(frame.toDF(*names[: len(frame.columns)]), (0, 1))

    def _is_text(self, axis: int) -> bool:
        return rating_fields(self.ratings)[axis].dataType.typeName() == "string"


def typed_id(given: Any, side: str, is_text: bool) -> Any:
    """An id from a config or a flag, as a string or else as an integer."""
    if is_text:
        return str(given)
    if not re.fullmatch(_INTEGER, str(given)):
        raise R4tingsError(_NOT_A_NUMBER.format(side).format(given))
    return int(given)


def columns_of(raw: DataFrame, config: Config) -> RatingColumns:
    """The columns of ratings that are in the reader's order."""
    options = config.reading
    names = [
        f"{'strength' if role == 'rating' and options.strengthCol else role}Col"
        for role in (*options.needed, "timestamp")
    ]
    return config.chain(**dict.fromkeys(names) | dict(zip(names, raw.columns, strict=False))).columns


def _params(columns: RatingColumns) -> dict[str, Any]:
    return {name: None if value == () else value for name, value in vars(columns).items()}
