"""Making a similarity table from packed ratings, or from the rows of a table."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.columns import check_id, column, type_of
from r4tings.engine.packing import pack
from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.kernels.core.faults import Fault
from r4tings.kernels.core.ids import extended, pool
from r4tings.kernels.core.matrix import Block
from r4tings.kernels.predict.neighbors import extra_columns, table_block
from r4tings.kernels.similarity.numbered import Numbered
from r4tings.recipe.measure import Comparing, Learning
from r4tings.recipe.ratings import PackedRatings
from r4tings.recipe.recipe import Recipe
from r4tings.recipe.steps import Measuring, Reducing, Regressing
from r4tings.steps.cleaning import refuse
from r4tings.steps.reducing import compare_reduced
from r4tings.steps.regressing import learn, regress
from r4tings.steps.scopes import scope_of
from r4tings.steps.searching import compare_columns

_COMPLAINTS = {
    Fault.NULL_ID: "{count} with a null id, such as {row}. Filter them out.",
    Fault.REPEATED: "{count} repeating an lhs and rhs, such as {row}. Keep one row for each pair.",
}


def fit_tables(recipe: Recipe, ratings: PackedRatings[BlockMatrix]) -> list[NeighborTable]:
    """A table for each of the recipe's measurers, from clean ratings."""
    prepared = recipe.prepared(ratings)
    return [measure(prepared, step) for step in recipe.measurings]


def measure(ratings: PackedRatings[BlockMatrix], step: Measuring) -> NeighborTable:
    """The table of one measurer."""
    axis = step.group.axis
    if isinstance(step, Reducing):
        rows = Numbered.of(ratings.values(ratings.compared(step.rating_col), 1 - axis))
        table = compare_reduced(rows, scope_of(ratings, rows.members, step), step)
    elif isinstance(step, Learning):
        table = learn(ratings, step)
    elif isinstance(step, Regressing):
        table = regress(ratings, step)
    else:
        assert isinstance(step, Comparing)
        values = ratings.values(ratings.compared(step.rating_col), axis)
        table = compare_columns(values, scope_of(ratings, values.columns, step), step)
    return NeighborTable(table, axis, isinstance(step, Regressing | Learning), step.ids, isinstance(step, Learning))


def pack_table(
    frame: DataFrame, similarity: str, axis: int, learned: bool, ids: Sequence[Any] | None, blocks: int | None
) -> NeighborTable:
    """The table in these rows, with the column `similarity` as given.

    It is learned if it has a column `weight`, or if it is said to be `learned`: then the similarity is the weight.
    """
    check_table(frame, similarity)
    extra = {name: column(source) for name, source in extra_columns(frame.columns, similarity, learned).items()}
    matrix, faults = pack(frame, [*map(column, ("lhs", "rhs", similarity))], extra=extra, blocks=blocks)
    refuse(faults, "similarities", _COMPLAINTS)
    members = pool([extended(matrix.columns, Numbered.of(matrix).members, "lhs and rhs")])[0]
    ordered = matrix.under(members).changed(partial(table_block, members=members), reads_extra=bool(extra))
    return NeighborTable(
        ordered, axis, "weight" in extra, ids, "weight" in extra and ordered.fold(_has_own_weights, any)
    )


def _has_own_weights(block: Block) -> bool:
    return block.extra is not None and not np.array_equal(block.extra["weight"].to_numpy(), block.entries.values)


def check_table(frame: DataFrame, similarity: str) -> None:
    """Raise unless these rows can be a similarity table."""
    for side in ("lhs", "rhs"):
        check_id(
            frame, side, "similarity table", "A predictor's input is a similarity table: put a measurer before it."
        )
    for name in extra_columns(frame.columns, similarity, False).keys() | {similarity}:
        if type_of(frame, name, "similarity table", "Set similarityCol.").typeName() == "string":
            raise R4tingsError(f"The table's column '{name}' holds text. Cast it to a number.")
