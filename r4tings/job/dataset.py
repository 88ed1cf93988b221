"""Reading and cleaning a command's ratings, and fitting its settings to their columns."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from r4tings.engine.columns import column
from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.io.options import ReadOptions
from r4tings.io.reader import read_ratings
from r4tings.io.values import Check, enforce
from r4tings.recipe.steps import RatingColumns
from r4tings.stages.support.chain import Chain
from r4tings.stages.support.config import ID_LISTS, Config
from r4tings.stages.support.handoff import Ratings, raw_ratings_in
from r4tings.stages.support.inputs import frame_of
from r4tings.steps.predicting import Predictor
from r4tings.steps.rating_rows import rating_fields, rating_rows

_INTEGER = r"^-?[0-9]{1,19}$"
_NOT_A_NUMBER = "The ratings' {} ids are integers, so {{!r}} cannot be one. Check the id."


@dataclass(frozen=True)
class Dataset:
    """Clean, packed ratings, and what cleaning counted."""

    ratings: Ratings
    counts: dict[str, int]

    @staticmethod
    def load(spark: SparkSession, path: str, config: Config) -> "Dataset":
        """Read and clean the ratings at `path`."""
        raw = read_ratings(spark, path, **config.read_options())
        return Dataset.read(raw, config, config.chain(**column_params(raw, config)).columns)

    @staticmethod
    def read(rows: DataFrame, config: Config, columns: RatingColumns, timed: bool | None = None) -> "Dataset":
        """Clean ratings in these columns. By default they keep their times if the config has a half-life."""
        return Dataset(*config.chain(**_params(columns)).read(rows, timed))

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
        """The config's stages, with listed ids and pairs in the type of these ratings' ids."""
        chain = config.chain(**_params(self.columns))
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

    def predictor(self, chain: Chain, tables: Sequence[NeighborTable]) -> Predictor:
        """The chain's predictor with these tables, and with these ratings unless its config names others."""
        ratings, stage = self.ratings, chain.predictor
        if stage.isSet("ratings"):
            other = frame_of(stage.getRatings(), ratings.matrix.spark, "ratings")
            ratings = raw_ratings_in(other, self.columns, stage.getNumBlocks(), ratings.timed)
        return stage.bound(ratings, chain.as_read(tables, self.ratings))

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
            self._read_pairs(path, options) if ids_only else read_ratings(self.ratings.matrix.spark, path, **options)
        )
        columns = self.columns
        own = (
            [name for name in (columns.strengthCol, columns.eventCol) if name]
            if columns.strengths
            else columns.names[2:]
        )
        names = columns.ids if ids_only else [*columns.ids, *own]
        names = [*names, columns.time] if len(frame.columns) > len(names) and not ids_only else names
        values = [column(name) for name in frame.columns[: len(names)]]
        for n, side in enumerate(("user", "item")):
            if self._is_text(side):
                values[n] = values[n].cast("string")
            elif frame.dtypes[n][1] == "string":
                enforce(frame, [Check(F.when(~values[n].rlike(_INTEGER), values[n]), _NOT_A_NUMBER.format(side))])
                values[n] = values[n].cast("long")
        return frame.select(*(value.alias(name) for value, name in zip(values, names, strict=True)))

    def _read_pairs(self, path: str, options: dict[str, Any]) -> DataFrame:
        """Pairs are laid out otherwise than ratings, so a header of their own counts for more than positions."""
        spark, options = (
            self.ratings.matrix.spark,
            options | {"implicit": True} | dict.fromkeys(("ratingCol", "strengthCol", "eventCol")),
        )
        positions = {key: None for key in ("userCol", "itemCol") if str(options.get(key)).isdecimal()}
        if positions:
            with contextlib.suppress(R4tingsError):
                return read_ratings(spark, path, **options | positions | {"header": True})
        return read_ratings(spark, path, **options)

    def _is_text(self, side: str) -> bool:
        return rating_fields(self.ratings)[side == "item"].dataType.typeName() == "string"


def column_params(raw: DataFrame, config: Config) -> dict[str, str | None]:
    """The stages' column Params, for ratings whose columns are in the reader's order."""
    options = ReadOptions(**config.read_options())
    names = [
        f"{'strength' if role == 'rating' and options.strengthCol else role}Col"
        for role in (*options.needed, "timestamp")
    ]
    return dict.fromkeys(names) | dict(zip(names, raw.columns, strict=False))


def _params(columns: RatingColumns) -> dict[str, Any]:
    return {name: None if value == () else value for name, value in vars(columns).items()}
