"""A similarity table as a DataFrame: labeling one of ours, and reading anyone's."""

import uuid
from dataclasses import asdict, dataclass
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from r4tings.engine.blocks import BlockMatrix
from r4tings.engine.leases import attach, attached
from r4tings.engine.packer import pack
from r4tings.engine.searches import table_rows
from r4tings.engine.workers import Emitted
from r4tings.errors import R4tingsError
from r4tings.kernels.ids import common_type, union
from r4tings.kernels.lists import best
from r4tings.kernels.packing import Fault
from r4tings.kernels.settings import TableKind
from r4tings.kernels.sparse import Sparse
from r4tings.stages.columns import RatingColumns, check_id, noted, notes, type_of
from r4tings.stages.inputs import Prepared, refuse

_COMPLAINTS = {
    Fault.NULL_ID: "{count} with a null id, such as {row}. Filter them out.",
    Fault.REPEATED: "{count} repeating an lhs and rhs, such as {row}. Keep one row for each pair.",
}


@dataclass(frozen=True)
class Measured:
    """Attached to a similarity table: its packed form, and the ratings it came from, if packed."""

    table: BlockMatrix
    ratings: Prepared | None


def publish(
    measured: Measured, ratings: DataFrame, columns: RatingColumns, name: str, group: str, kind: TableKind, ids: Any
) -> DataFrame:
    """The table's rows, with a note that lets a predictor find the ratings and read them alike."""
    if name.lower() in ("lhs", "rhs", "support"):
        raise R4tingsError(f"outputCol cannot be '{name}', which the table already has. Choose another name.")
    view = f"r4tings_ratings_{uuid.uuid4().hex}"
    (measured.ratings.origin if measured.ratings else ratings).createTempView(view)
    similarity = noted(
        F.col("similarity"), name, "similarity", view=view, group=group, kind=kind, ids=ids, columns=asdict(columns)
    )
    rows = table_rows(measured.table, kind is not TableKind.PLAIN)
    return attach(rows.select("lhs", "rhs", similarity, "support"), measured, attached(rows, Emitted))


def note_of(table: DataFrame) -> tuple[str | None, dict[str, Any]]:
    """The similarity column of one of our tables, and its note."""
    return next(iter(notes(table, "similarity").items()), (None, {}))


def packed(table: DataFrame, name: str, blocks: int | None) -> Measured:
    """The table in blocks, each member's neighbors most similar first."""
    known = attached(table, Measured)
    if known:
        return known
    remedy = "A predictor's input is a similarity table: put a measurer before it."
    for side in ("lhs", "rhs"):
        check_id(table, side, "similarity table", remedy)
    if type_of(table, name, "similarity table", "Set similarityCol.").typeName() == "string":
        raise R4tingsError(f"The similarity column '{name}' holds text. Cast it to a number.")
    matrix, faults = pack(table, ["lhs", "rhs", name, *{"support"} & set(table.columns)], (), blocks)
    refuse(faults, "similarities", _COMPLAINTS)
    kind = common_type(matrix.ids[0].type, matrix.ids[1].type, "lhs and rhs")
    members = union([ids.cast(kind) for ids in matrix.ids])
    return Measured(matrix.widened([members, members]).mapped(_ordered), None)


def _ordered(block: Sparse) -> Sparse:
    """A block of a foreign table, whose two axes share their codes, as the kernels need it."""
    ranked = best(block.filter(block.entry_rows() != block.columns))
    return ranked if len(block.support) else ranked._replace(support=block.support)
