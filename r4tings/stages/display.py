"""Ratings and similarities as small pandas matrices, for reading."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from r4tings.engine.columns import column
from r4tings.stages.support.notes import table_note


def rating_matrix(
    ratings: DataFrame, userCol: str = "user", itemCol: str = "item", ratingCol: str = "rating", limit: int = 12
) -> pd.DataFrame:
    """The ratings of the first `limit` users for the first `limit` of their items; NaN where missing."""
    cells = ratings.select(
        column(userCol).alias("row"), column(itemCol).alias("column"), column(ratingCol).alias("value")
    )
    users = _first(cells, ["row"], limit)
    cells = cells.where(cells["row"].isin(users))
    return _matrix(cells, users, _first(cells, ["column"], limit))


def similarity_matrix(table: DataFrame, ids: Sequence[Any] | None = None, limit: int = 12) -> pd.DataFrame:
    """A table as a matrix over `ids`, or its first `limit`: 1 on the diagonal, NaN where it has no row."""
    name, note = table_note(table)
    cells = table.select("lhs", "rhs", column(name)).toDF("row", "column", "value")
    members = _first(cells, ["row", "column"], limit) if ids is None else _natural(ids)
    rows = _natural(note["ids"])[:limit] if note.get("ids") else members
    matrix = _matrix(cells, rows, members).astype(float)
    for member in set(rows) & set(members):
        matrix.loc[member, member] = 1.0
    return matrix


def _first(cells: DataFrame, names: Sequence[str], limit: int) -> list[Any]:
    found = {row[0] for name in names for row in cells.select(name).distinct().orderBy(name).head(limit)}
    return _natural(sorted(found)[:limit])


def _natural(ids: Iterable[Any]) -> list[Any]:
    """In order, with i2 before i10."""
    return sorted(
        ids, key=lambda one: re.sub(r"\d+", lambda digits: digits[0].zfill(20), one) if isinstance(one, str) else one
    )


def _matrix(cells: DataFrame, rows: list[Any], columns: list[Any]) -> pd.DataFrame:
    shown = cells.where(cells["row"].isin(rows) & cells["column"].isin(columns)).collect()
    values = {(row, name): value for row, name, value in shown if value is not None}
    return pd.DataFrame(
        [[values.get((row, name), float("nan")) for name in columns] for row in rows], index=rows, columns=columns
    )
