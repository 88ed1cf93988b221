"""Packed ratings as a DataFrame again. The rows come from the blocks, never from the source."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.workers import Batches
from r4tings.kernels.core.arrays import batch_slices
from r4tings.kernels.core.ids import lookup
from r4tings.kernels.core.matrix import SECONDS, Block
from r4tings.recipe.ratings import Clusters, PackedRatings


def rating_fields(ratings: PackedRatings[BlockMatrix]) -> list[T.StructField]:
    """The user, the item, the value unless they are implicit, and the time in seconds if they are timed."""
    ids = [from_arrow_type(kind) for kind in (ratings.matrix.inventory.row_type, ratings.matrix.columns.type)]
    kinds = [*ids, T.StringType() if ratings.columns.labels else T.DoubleType()]
    fields = [T.StructField(name, kind) for name, kind in zip(ratings.columns.names, kinds, strict=False)]
    return [*fields, T.StructField(ratings.columns.time, T.DoubleType())] if ratings.timed else fields


def rating_rows(ratings: PackedRatings[BlockMatrix], fields: Sequence[T.StructField]) -> DataFrame:
    """A row for each rating and each spare row, with these columns: the ratings' own, derived or carried ones."""
    columns, items, names = ratings.columns, ratings.matrix.columns, [field.name for field in fields]
    derived = {
        name: _on_entries(replace(ratings, timed=False).values(name, 1).change)
        for name, made in ratings.derived.items()
        if made.normalizations and name in names
    }
    clusters = dict(ratings.clusters)

    def decode(block: Block) -> Batches:
        computed = {name: pa.array(values(block), from_pandas=True) for name, values in derived.items()}
        if not columns.implicit:
            values = block.entries.values
            computed[columns.ratingCol] = (
                pa.array(columns.labels).take(values.astype(int) - 1) if columns.labels else pa.array(values)
            )

        def rows(ids: Sequence[pa.Array], entries: pa.Array, carried: pa.Table | None) -> Batches:
            found = {} if carried is None else dict(zip(carried.column_names, carried.columns, strict=True))
            found |= {name: values.take(entries) for name, values in computed.items()}
            if SECONDS in found:
                found[columns.time] = found[SECONDS]
            found |= zip(columns.ids, ids, strict=True)
            for name, made in clusters.items():
                found[name], found[f"{name}_probes"] = _clusters_of(ids[made.axis], made)
            batches: Batches = pa.table({f"c{n}": found[name] for n, name in enumerate(names)}).to_batches()
            return batches

        users = block.entries.entry_rows()
        for at in batch_slices(len(users)):
            ids = block.ids.take(users[at]), items.take(block.entries.columns[at])
            yield from rows(ids, np.arange(at.start, at.stop), None if block.extra is None else block.extra[at])
        if block.spare is not None:
            yield from rows(block.spare.columns[:2], block.spare.column(2), block.spare)

    own = {field.name: field.dataType for field in rating_fields(ratings)}
    schema = [T.StructField(f"c{n}", own.get(field.name, field.dataType)) for n, field in enumerate(fields)]
    rows = ratings.matrix.changed(lambda block: block, reads_extra=True).rows(decode, T.StructType(schema))
    typed = (
        F.col(f"c{n}").cast(field.dataType) if field.name in own else F.col(f"c{n}") for n, field in enumerate(fields)
    )
    return rows.select(
        *(value.alias(field.name, metadata=field.metadata) for value, field in zip(typed, fields, strict=True))
    )


def _on_entries(change: Callable[[Block], Block]) -> Callable[[Block], np.ndarray]:
    """From a change that drops undefined entries: the changed value of every entry, with NaN for those."""

    def values(block: Block) -> np.ndarray:
        places = np.arange(block.entries.size, dtype=np.int32)
        changed = change(block._replace(entries=block.entries._replace(support=places))).entries
        result = np.full(len(places), np.nan)
        result[changed.support] = changed.values
        return result

    return values


def _clusters_of(members: pa.Array, clusters: Clusters) -> tuple[pa.Array, pa.Array]:
    """Each member's own cluster, and all those that it searches. They are null for a member with no values."""
    at, width = lookup(members, clusters.members), clusters.probes.shape[1]
    searched = pa.ListArray.from_arrays(
        np.arange(len(at) + 1, dtype=np.int32) * width, clusters.probes[at].ravel(), mask=pa.array(at < 0)
    )
    return pa.array(clusters.probes[at, 0], mask=at < 0), searched
