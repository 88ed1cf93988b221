"""Writing a fitted model through Spark, and reading it back."""

from collections.abc import Callable, Sequence
from typing import Any

from pyspark.ml.util import MLReader, MLWriter
from pyspark.sql import DataFrame

from r4tings.engine.failures import naming_causes
from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.io.model_files import MODEL, Saved, load_saved, write_metadata
from r4tings.io.publication import publishing
from r4tings.io.stores import Store, literal, store_at
from r4tings.recipe.ratings import PackedRatings
from r4tings.recipe.recipe import TABLES
from r4tings.stages.support.chain import Chain
from r4tings.stages.support.handoff import Ratings
from r4tings.stages.support.saving import describe, revive
from r4tings.steps.cleaning import pack_strictly
from r4tings.steps.rating_rows import rating_fields, rating_rows


def save_parts(model: Any, store: Store, folder: str) -> None:
    """Write a `NeighborModel`'s tables and metadata into a new folder of `store`."""
    chain, ratings, tables = model.packed()
    matrices = dict(zip(MODEL.parts, [ratings.events, *(table.matrix for table in tables)], strict=False))
    description = describe(model, stages=[describe(stage) for stage in chain.stages])
    for name, frame in ({"ratings": rating_rows(ratings, rating_fields(ratings))} | model.tables).items():
        frame.write.parquet(f"{store.uri}/{folder}/{name}")
    write_metadata(store, folder, description, ratings.matrix.spark.version, matrices)


class ModelWriter(MLWriter):
    """Replaces a saved `NeighborModel` whole or not at all."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def save(self, path: str) -> None:
        store = store_at(str(path), self.sparkSession)
        if store.is_file(MODEL.marker) and not self.shouldOverwrite:
            raise R4tingsError(
                f"There is already a model at {path}. To replace it, use write().overwrite().save(path)."
            )
        with publishing(store, MODEL) as work:
            save_parts(self.model, store, work)


class ModelReader(MLReader[Any]):
    """Packs a saved model's tables anew, and gives what `assemble` makes of them and of the model's own Params."""

    def __init__(self, assemble: Callable[[Chain, Ratings, Sequence[NeighborTable], Any], Any]) -> None:
        super().__init__()
        self.assemble = assemble

    def load(self, path: str) -> Any:
        return load_saved(store_at(str(path), self.sparkSession), "NeighborModel", self._read)

    def _read(self, saved: Saved) -> Any:
        with saved.parsing():
            chain, model = Chain.of([revive(stage) for stage in saved.metadata["stages"]]), revive(saved.metadata)
        files, store = saved.files(len(chain.measurers)), saved.published.store

        def rows(name: str) -> DataFrame:
            return self.sparkSession.read.parquet(*(literal(f"{store.uri}/{file}") for file in files[name]))

        with saved.reading("ratings"), naming_causes():
            timed = len((stored := rows("ratings")).columns) > len(chain.columns.names)
            ratings = PackedRatings(chain.columns, pack_strictly(stored, chain.columns, None, timed=timed), timed=timed)
        saved.check_rows("ratings", ratings.events)
        tables = []
        for name, stage in zip(TABLES, chain.measurers, strict=False):
            with saved.reading(name), naming_causes():
                tables.append(table := stage.packTable(rows(name)))
            saved.check_table(name, table.matrix, ratings.events.comparing(table.axis))
        return self.assemble(chain, ratings, tables, model)
