"""A model's DataFrames, rebuilt on cached blocks so that they outlive the files they came from."""

from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.engine import workers
from r4tings.engine.leases import attach, attached
from r4tings.kernels.settings import TableKind
from r4tings.kernels.sparse import Sparse
from r4tings.stages.columns import RatingColumns
from r4tings.stages.inputs import Prepared, prepare
from r4tings.stages.tables import note_of, packed, publish


def held_ratings(ratings: DataFrame, columns: RatingColumns) -> DataFrame:
    """Just the columns that `columns` names."""
    matrix = prepare(ratings, columns, None).matrix
    ids, blocks, labels, width = matrix.ids, matrix.blocks(), columns.labels, len(columns.names)
    kinds = [ids[0].type, ids[1].type, pa.string() if labels else pa.float64()]
    schema = pa.schema(list(zip(("user", "item", "rating"), kinds, strict=True))[:width])

    def rows(block: Sparse) -> pa.RecordBatch:
        values = pa.array(labels).take(block.values.astype(int) - 1) if labels else block.values
        return pa.record_batch(
            [ids[0].take(block.entry_rows()), ids[1].take(block.columns), values][:width], schema=schema
        )

    frame = workers.emit(matrix.parcels, lambda batches: map(rows, blocks(batches)), schema)
    origin = frame.toDF(*columns.names)
    return attach(origin.select("*"), Prepared(columns, matrix, origin), attached(frame, workers.Emitted))


def held_table(table: DataFrame, ratings: DataFrame, columns: RatingColumns) -> DataFrame:
    """One of our tables, computed now, and leading to `ratings`."""
    name, note = note_of(table)
    measured = replace(packed(table, str(name), None), ratings=prepare(ratings, columns, None))
    measured.table.parcels.count()
    return publish(measured, ratings, columns, str(name), note["group"], TableKind(note["kind"]), note["ids"])
