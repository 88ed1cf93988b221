"""Which columns hold the ratings, and the notes by which stages tell each other."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from r4tings.engine.scans import column
from r4tings.errors import R4tingsError, suggestion

_KEY = "r4tings"


@dataclass(frozen=True)
class RatingColumns:
    """The Params that say how to read ratings. Stages inherit those that they leave unset."""

    userCol: str
    itemCol: str
    ratingCol: str
    labels: Sequence[str]
    implicit: bool

    @property
    def ids(self) -> list[str]:
        """The user and the item column."""
        return [self.userCol, self.itemCol]

    @property
    def names(self) -> list[str]:
        """The columns to read."""
        return self.ids if self.implicit else [*self.ids, self.ratingCol]

    def checkIds(self, frame: DataFrame, what: str) -> None:
        """Raise unless `frame` has both id columns."""
        if self.userCol == self.itemCol:
            raise R4tingsError(f"userCol and itemCol are both '{self.userCol}'. Name two columns.")
        for param in ("userCol", "itemCol"):
            check_id(frame, getattr(self, param), what, f"Set {param}.")

    def check(self, frame: DataFrame) -> None:
        """Raise unless `frame` has these columns, with usable types."""
        self.checkIds(frame, "ratings")
        if self.implicit:
            return
        remedy = "Set ratingCol, or set implicit=True if every row is just a click or a purchase."
        kind = type_of(frame, self.ratingCol, "ratings", remedy)
        if not isinstance(kind, T.StringType if self.labels else T.NumericType | T.BooleanType):
            remedy = (
                "Unset labels." if self.labels else "Cast it to a number, or list its words in labels, worst first."
            )
            raise R4tingsError(
                f"The rating column '{self.ratingCol}' holds {kind.simpleString()} values, not "
                f"{'words' if self.labels else 'numbers'}. {remedy}"
            )


def type_of(frame: DataFrame, name: str, what: str, remedy: str) -> T.DataType:
    """The type of a column that must be there, once."""
    _check_frame(frame)
    if name not in frame.columns:
        raise R4tingsError(f"There is no column '{name}' in the {what}. {suggestion(name, frame.columns)} {remedy}")
    if frame.columns.count(name) > 1:
        raise R4tingsError(f"There are two columns named '{name}' in the {what}. Drop or rename one.")
    return frame.schema[name].dataType


def _check_frame(frame: Any) -> None:
    if not hasattr(frame, "sparkSession"):
        kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
        raise R4tingsError(f"This needs a Spark DataFrame, not a {kind}. Use spark.createDataFrame or read_ratings.")


def check_same_ids(frame: DataFrame, other: DataFrame, names: Sequence[str], whats: tuple[str, str]) -> None:
    """Raise if an id column is text in one frame and numbers in the other."""
    for name in names:
        kinds = [one.schema[name].dataType for one in (frame, other)]
        if isinstance(kinds[0], T.StringType) != isinstance(kinds[1], T.StringType):
            raise R4tingsError(
                f"'{name}' is {kinds[0].simpleString()} in the {whats[0]} but {kinds[1].simpleString()} in the "
                f"{whats[1]}. Cast one to the other's type."
            )


def check_id(frame: DataFrame, name: str, what: str, remedy: str) -> None:
    """Raise unless this column can hold ids."""
    kind = type_of(frame, name, what, remedy)
    if not isinstance(kind, T.StringType | T.IntegralType | T.DecimalType):
        raise R4tingsError(
            f"The id column '{name}' holds {kind.simpleString()} values. Cast it to a string or an integer type."
        )


def noted(value: Column, name: str, role: str, **facts: Any) -> Column:
    """`value` as the column `name`, with a note in its metadata."""
    return value.alias(name, metadata={_KEY: json.dumps({"role": role, **facts})})


def notes(frame: DataFrame, *roles: str) -> dict[str, dict[str, Any]]:
    """The notes with one of these roles, by column, in column order."""
    _check_frame(frame)
    found = {field.name: json.loads(field.metadata[_KEY]) for field in frame.schema.fields if _KEY in field.metadata}
    return {name: note for name, note in found.items() if note["role"] in roles}


def with_columns(frame: DataFrame, added: dict[str, Column], role: str) -> DataFrame:
    """`frame` plus named columns. They may replace columns of the same role, but not the user's."""
    for name in added.keys() & set(frame.columns) - notes(frame, role).keys():
        raise R4tingsError(f"The input already has a column '{name}'. Choose another outputCol.")
    return frame.select(*(column(name) for name in frame.columns if name not in added), *added.values())


def beside(own: Iterable[str], taken: Sequence[str]) -> list[str]:
    """Our column names, each with an underscore appended if the user's columns have that name."""
    lowered = {name.lower() for name in taken}
    return [name + "_" if name.lower() in lowered else name for name in own]
