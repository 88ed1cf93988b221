"""Naming a DataFrame's columns safely, and checking that they are there with usable types."""

from collections.abc import Iterable, Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from r4tings.errors import R4tingsError, suggestion
from r4tings.recipe.steps import RatingColumns


def quoted(name: str) -> str:
    """A column's name as Spark SQL writes it, dots and backticks included."""
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """The column with exactly this name."""
    return F.col(quoted(name))


def check_ids(frame: DataFrame, columns: RatingColumns, what: str) -> None:
    """Raise unless `frame`, which messages call `what`, has both id columns."""
    if columns.userCol == columns.itemCol:
        raise R4tingsError(f"userCol and itemCol are both '{columns.userCol}'. Name two columns.")
    for param in ("userCol", "itemCol"):
        check_id(frame, getattr(columns, param), what, f"Set {param}.")


def check_ratings(frame: DataFrame, columns: RatingColumns) -> None:
    """Raise unless `frame` has these columns, with usable types."""
    check_ids(frame, columns, "ratings")
    if columns.implicit:
        return
    remedy = (
        "Set ratingCol for ratings; strengthCol, or eventCol and eventWeights, for counts, hours or events; "
        "or implicit=True if every row is just a click or a purchase."
    )
    kind = type_of(frame, columns.ratingCol, "ratings", remedy)
    if not isinstance(kind, T.StringType if columns.labels else T.NumericType | T.BooleanType):
        remedy = "Unset labels." if columns.labels else "Cast it to a number, or list its words in labels, worst first."
        raise R4tingsError(
            f"The rating column '{columns.ratingCol}' holds {kind.simpleString()} values, not "
            f"{'words' if columns.labels else 'numbers'}. {remedy}"
        )


def type_of(frame: DataFrame, name: str, what: str, remedy: str) -> T.DataType:
    """The type of a column that must be there, once."""
    check_frame(frame)
    if name not in frame.columns:
        raise R4tingsError(f"There is no column '{name}' in the {what}. {suggestion(name, frame.columns)} {remedy}")
    if frame.columns.count(name) > 1:
        raise R4tingsError(f"There are two columns named '{name}' in the {what}. Drop or rename one.")
    return frame.schema[name].dataType


def check_frame(frame: Any) -> None:
    """Raise unless this is a Spark DataFrame."""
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
    if not isinstance(kind, T.StringType | T.NumericType):
        raise R4tingsError(
            f"The id column '{name}' holds {kind.simpleString()} values. Cast it to a string or an integer type."
        )
    if getattr(kind, "collation", "UTF8_BINARY") != "UTF8_BINARY":
        raise R4tingsError(
            f"The id column '{name}' is a {kind.simpleString()}, under which different spellings can be one id. Spell "
            f"each id one way and drop the collation, such as with collate(lower({name}), 'UTF8_BINARY')."
        )


def beside(own: Iterable[str], taken: Sequence[str]) -> list[str]:
    """Our column names, each with an underscore appended if the user's columns have that name."""
    lowered = {name.lower() for name in taken}
    return [name + "_" if name.lower() in lowered else name for name in own]
