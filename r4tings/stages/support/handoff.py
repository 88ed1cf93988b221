"""Handing packed data from stage to stage inside a stock Pipeline, which passes nothing but DataFrames.

The job and the model pass packed objects as arguments, and have no need of this. For a Pipeline there are two rules.

1. A stage's DataFrame is computed from its snapshot, never from the source. The next stage can therefore pack
   whatever it is given, filtered or changed, and get the data as first read. If it is given the very same DataFrame,
   it takes the packed object instead, which only saves time.
2. A similarity table names the snapshot of its ratings in a note, and keeps that snapshot alive in its plan. So a
   predictor finds the ratings for as long as the table, or any DataFrame derived from it, exists.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from r4tings.choices import Group
from r4tings.engine.block_matrix import INPUT_CHANGED, BlockMatrix
from r4tings.engine.columns import check_ratings, type_of
from r4tings.engine.shuffle import SCHEMA
from r4tings.engine.snapshot import Snapshot
from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.kernels.core.ids import SIDES
from r4tings.recipe.ratings import Derived, PackedRatings
from r4tings.recipe.steps import RatingColumns
from r4tings.stages.support.notes import noted, sources, table_note
from r4tings.steps.cleaning import pack_strictly
from r4tings.steps.measuring import check_table, pack_table
from r4tings.steps.rating_rows import rating_rows

Ratings = PackedRatings[BlockMatrix]


@dataclass(frozen=True)
class _Measured:
    """The ratings behind a table, and the DataFrame that they were read from, if that is known."""

    ratings: Ratings
    frame: DataFrame | None


_RATINGS: WeakKeyDictionary[Any, Ratings] = WeakKeyDictionary()
_TABLES: WeakKeyDictionary[Any, tuple[NeighborTable, _Measured]] = WeakKeyDictionary()
_BY_SNAPSHOT: WeakValueDictionary[str, _Measured] = WeakValueDictionary()
_RECENT: deque[_Measured] = deque(maxlen=4)
"""A table that was written to files and read back has a new plan, so the last few measured ratings are kept for it."""


def ratings_in(
    frame: DataFrame,
    columns: RatingColumns,
    blocks: int | None,
    every_column: bool = False,
    cluster_col: str | None = None,
    timed: bool = False,
) -> Ratings:
    """The ratings in a stage's input with their normalized columns, and with its clusters or `every_column`."""
    raw = replace(columns, ratingCol=sources(frame, columns.ratingCol)[0])
    known = _RATINGS.get(_identity(frame))
    if cluster_col:
        type_of(frame, cluster_col, "ratings", "Set clusterCol, or put a NeighborClusterer first.")
    if known and known.columns == raw and known.timed >= timed:
        return known
    check_ratings(frame, raw)
    carried = carried_columns(frame, raw, frame.columns if every_column else [cluster_col])
    return described(frame, raw, pack_strictly(frame, raw, blocks, carried, every_column, timed), timed)


def raw_ratings_in(frame: DataFrame, columns: RatingColumns, blocks: int | None, timed: bool) -> Ratings:
    """Exactly these columns of a predictor's ratings, whatever they were made from."""
    known = _RATINGS.get(_identity(frame))
    if known and known.columns == columns and known.timed >= timed:
        return known
    return PackedRatings(columns, pack_strictly(frame, columns, blocks, timed=timed), timed=timed)


def carried_columns(frame: DataFrame, columns: RatingColumns, wanted: Sequence[str | None]) -> list[str]:
    """The columns to pack beside the ratings: the normalized ones, and those `wanted` with their clusters' probes."""
    names = {*sources(frame, columns.ratingCol)[1], *wanted, *(f"{name}_probes" for name in wanted if name)}
    return [name for name in frame.columns if name in names and name not in columns.names]


def described(frame: DataFrame, columns: RatingColumns, matrix: BlockMatrix, timed: bool = False) -> Ratings:
    """Ratings that were packed from `frame` with its `carried_columns`."""
    made = sources(frame, columns.ratingCol)[1]
    return PackedRatings(columns, matrix, {name: Derived(source, name) for name, source in made.items()}, timed=timed)


def ratings_out(ratings: Ratings, fields: Sequence[T.StructField], columns: RatingColumns) -> DataFrame:
    """A stage's output with these columns. The id columns note how it read them, for the next stage."""
    facts = {"columns": asdict(columns), "sources": {name: made.source for name, made in ratings.derived.items()}}
    frame = rating_rows(ratings, [noted(one, "cleaned", **facts) if one.name in columns.ids else one for one in fields])
    _RATINGS[_identity(frame)] = ratings
    return frame


def table_out(
    table: NeighborTable, name: str, ratings: Ratings, measured_from: DataFrame | None = None, preferences: Any = ()
) -> DataFrame:
    """A table's rows with its similarity under this name, and with notes that lead to its ratings."""
    matrix, measured = ratings.matrix, _Measured(ratings, measured_from)
    facts = {
        "group": SIDES[table.axis],
        "kind": "learned" if table.learned else "counted",
        "ids": table.ids,
        "columns": asdict(ratings.columns),
        "preferences": dict(preferences),
        "timed": ratings.timed,
        "snapshot": [matrix.snapshot.name, matrix.count, matrix.inventory.fingerprint],
    }
    rows = table.rows(holding=matrix.snapshot)
    roles = {"lhs": "table", "similarity": "similarity"}
    fields = [
        noted(one, roles[one.name], name=name, **facts) if one.name in roles else one for one in rows.schema.fields
    ]
    frame = rows.select(
        *(
            F.col(one.name).alias(name if one.name == "similarity" else one.name, metadata=one.metadata)
            for one in fields
            if one.name == "similarity" or one.name != name.lower()
        )
    )
    _TABLES[_identity(frame)] = table, measured
    _BY_SNAPSHOT[matrix.snapshot.name] = measured
    if measured_from is not None:
        _RECENT.append(measured)
    return frame


def table_in(frame: DataFrame, similarity_col: str | None, group: str | None, blocks: int | None) -> NeighborTable:
    """The table in a predictor's input. Its group is the one in its note, or else `group`."""
    name, note = table_note(frame)
    check_table(frame, similarity_col or name)
    if (known := _TABLES.get(_identity(frame))) and similarity_col in (None, name):
        return known[0]
    if not (group := note.get("group", group)):
        raise _lost()
    learned = note.get("kind") == "learned" and similarity_col in (None, name)
    return pack_table(frame, similarity_col or name, Group(group).axis, learned, note.get("ids"), blocks)


def ratings_behind(table: DataFrame, columns: RatingColumns, blocks: int | None, timed: bool) -> Ratings:
    """The ratings that a table was measured from, read as `columns`."""
    note = table_note(table)[1]
    name, count, fingerprint = note.get("snapshot", ("", 0, ""))
    known = _TABLES.get(_identity(table))
    measured = known[1] if known else _BY_SNAPSHOT.get(name)
    if not measured and (snapshot := Snapshot.find(table.sparkSession, name, SCHEMA)):
        found = PackedRatings(
            RatingColumns.of(note["columns"]), BlockMatrix.packed(snapshot, count), timed=note["timed"]
        )
        measured = _Measured(found, None)
    if not measured:
        raise _lost()
    ratings = measured.ratings
    if ratings.matrix.inventory.fingerprint != fingerprint:
        raise R4tingsError(INPUT_CHANGED)
    if ratings.columns == columns and ratings.timed >= timed:
        return ratings
    if measured.frame is None:
        raise _lost()
    # The predictor needs a column that the measurer did not. Only then is the measurer's input read again.
    other = raw_ratings_in(measured.frame, columns, blocks, timed)
    if pack_strictly(measured.frame, ratings.columns, count).inventory.fingerprint != fingerprint:
        raise R4tingsError("The input changed after the table was measured. Measure it again.")
    return other


def _identity(frame: DataFrame) -> Any:
    """What stands for this very DataFrame. Under Spark Connect that is its plan, which derived frames keep alive."""
    return vars(frame).get("_plan", frame)


def _lost() -> R4tingsError:
    return R4tingsError(
        "The ratings that this similarity table was measured from are not at hand in this Spark session. Give them "
        "to the predictor with setRatings, and unless r4tings wrote the table, its group with setGroup."
    )
