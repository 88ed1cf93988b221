"""The rows of a saved model with one table, as matrices in this process."""

import pyarrow as pa

from r4tings.errors import R4tingsError
from r4tings.io.model_files import Saved
from r4tings.kernels.core.ids import extended, pool
from r4tings.kernels.core.matrix import SECONDS, MemoryMatrix
from r4tings.kernels.core.packing import in_memory
from r4tings.kernels.predict.neighbors import extra_columns, table_block
from r4tings.recipe.recipe import Recipe
from r4tings.recipe.saved import saved_recipe
from r4tings.recipe.steps import Measuring, RatingColumns, Regressing

_RULE_TABLES = ("allowed", "blocked", "exclude", "candidates", "userSegments", "itemSegments")


class NeedsSpark(R4tingsError):
    """The model is whole, but cannot answer in plain Python."""


def servable_recipe(saved: Saved) -> Recipe:
    """The recipe of a model that can answer in plain Python."""
    with saved.parsing():
        recipe = saved_recipe(saved.metadata)
    if len(recipe.measurings) > 1:
        raise NeedsSpark(
            "OnlineModel cannot serve a UnifiedPredictor. Load it with NeighborModel, or fit one of its groups."
        )
    for name, rule in saved.metadata["stages"][-1]["paramMap"].items():
        if name in _RULE_TABLES and isinstance(rule, str):
            raise NeedsSpark(
                f"The model's rule {name} is a table, which OnlineModel does not read. Save the model without it, "
                "and give recommend the rule."
            )
    return recipe


def packed_ratings(rows: pa.Table, columns: RatingColumns) -> MemoryMatrix:
    """A model's ratings, with their times if it kept them."""
    values = pa.repeat(1.0, len(rows)) if columns.implicit else rows[columns.ratingCol]
    table = {"user": rows[columns.userCol], "item": rows[columns.itemCol], "value": values}
    times = {SECONDS: rows[columns.time]} if rows.num_columns > len(columns.names) else {}
    return in_memory(pa.table(table | times), columns.labels)


def packed_table(rows: pa.Table, step: Measuring, similarity: str) -> MemoryMatrix:
    """A similarity table's rows, with the column `similarity` as the values."""
    extra = extra_columns(rows.column_names, similarity, isinstance(step, Regressing) and similarity == step.output_col)
    columns = {"lhs": "lhs", "rhs": "rhs", "value": similarity} | extra
    matrix = in_memory(pa.table({role: rows[name] for role, name in columns.items()}))
    members = pool([extended(matrix.columns, matrix.block.ids, "lhs and rhs")])[0]
    return matrix.under(members).changed(lambda block: table_block(block, members))
