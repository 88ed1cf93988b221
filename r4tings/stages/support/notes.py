"""The notes in column metadata by which a stage spares the user from repeating its Params to the next.

Spark drops a column's metadata in `fillna` and `withColumn`, and pandas drops it all. So no result depends on a note
alone: `normalized_rating` and `weight` mean the same without one, and the rest can be said again with Params.
"""

import json
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from r4tings.engine.columns import check_frame
from r4tings.errors import R4tingsError
from r4tings.recipe.steps import RatingColumns

_KEY = "r4tings"
NORMALIZED = "normalized_rating"
SCORE = {_KEY: json.dumps({"role": "score"})}
"""The metadata of a prediction column that holds ranking scores."""


def noted(field: T.StructField, role: str, **facts: Any) -> T.StructField:
    """This column with a note."""
    return T.StructField(field.name, field.dataType, True, field.metadata | {_KEY: json.dumps({"role": role, **facts})})


def notes(frame: DataFrame, *roles: str) -> dict[str, dict[str, Any]]:
    """The notes with one of these roles, by column, in column order."""
    check_frame(frame)
    found = {field.name: json.loads(field.metadata[_KEY]) for field in frame.schema.fields if _KEY in field.metadata}
    return {name: note for name, note in found.items() if note["role"] in roles}


def inherited_columns(frame: DataFrame) -> dict[str, Any]:
    """How the last stage that these ratings went through read them; nothing if there was none."""
    earlier = [note["columns"] for note in notes(frame, "cleaned", "normalized", "cluster").values()]
    current = [used for used in earlier if set(RatingColumns.of(used).ids) <= set(frame.columns)]
    return current[-1] if current else {}


def sources(frame: DataFrame, rating_col: str) -> tuple[str, dict[str, str]]:
    """The raw ratings behind `rating_col`, and for each normalized column the one that it was made from."""
    made: dict[str, str] = {}
    for name, note in notes(frame, "cleaned", "normalized").items():
        made |= note.get("sources", {}) | ({name: note["source"]} if "source" in note else {})
    seen = {rating_col}
    while made.get(rating_col) in set(frame.columns) - seen:
        seen.add(rating_col := made[rating_col])
    numeric = [field.name for field in frame.schema.fields if isinstance(field.dataType, T.NumericType)]
    made.setdefault(NORMALIZED, rating_col)
    return rating_col, {name: made[name] for name in numeric if name in made and name != rating_col}


def with_fields(frame: DataFrame, added: list[T.StructField], role: str) -> list[T.StructField]:
    """The frame's columns and then these. They may replace columns of the same role, but not the user's."""
    names = {field.name for field in added}
    for name in names & set(frame.columns) - notes(frame, role).keys():
        raise R4tingsError(f"The input already has a column '{name}'. Choose another outputCol.")
    return [*(field for field in frame.schema.fields if field.name not in names), *added]


def table_note(table: DataFrame) -> tuple[str, dict[str, Any]]:
    """The name of a table's similarity column, and what its measurer noted; nothing if it is not one of ours."""
    for name, note in notes(table, "similarity").items():
        return name, note
    for note in notes(table, "table").values():
        return note["name"] if note["name"] in table.columns else "similarity", note
    return "similarity", {}
