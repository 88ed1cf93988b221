"""Working out the parts of a user's cells for `r4tings explain`: in this process if that can be done, else on Spark."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from r4tings.errors import R4tingsError, R4tingsWarning
from r4tings.io.local import local_rows
from r4tings.io.model_files import Saved, identity, load_saved
from r4tings.io.model_rows import NeedsSpark, packed_ratings, packed_table, servable_recipe
from r4tings.io.profile_file import read_profile
from r4tings.io.publication import Published
from r4tings.io.secrets import HIDDEN
from r4tings.io.stores import LocalStore
from r4tings.job.dataset import Dataset, typed_id
from r4tings.job.outputs import PROFILE
from r4tings.kernels.core.ids import SIDES
from r4tings.online import OnlineModel
from r4tings.recipe.recipe import TABLES
from r4tings.recipe.steps import RatingColumns
from r4tings.stages.model import NeighborModel
from r4tings.stages.support.config import Config

Parts = dict[str, list[Sequence[Any]]]
"""For `score` or `prediction`, the rows of `NeighborModel.explain`."""


class Explainer(NamedTuple):
    """`id_of(given, side)` types an id from a flag, and `parts(user, items, kinds, reveal_peers)` explains cells."""

    columns: RatingColumns
    group: str
    id_of: Callable[[Any, str], Any]
    parts: Callable[[Any, Sequence[Any], Sequence[str], bool], Parts]


def in_process(published: Published, config: Config) -> Explainer | None:
    """From just the rows of a local model that a question needs. None if there is no such model, or it needs Spark."""
    store, folders = published.store, published.folders
    if not isinstance(store, LocalStore) or {"model", PROFILE} - folders.keys() or _histories(config):
        return None
    try:
        stored = read_profile(store.read(folders[PROFILE]), identity(store, folders["model"]))
        saved = load_saved(store.at(folders["model"]), "NeighborModel", lambda saved: saved)
        recipe = servable_recipe(saved)
    except (NeedsSpark, OSError, pa.ArrowException):  # Spark needs no profile, and names any fault of the model
        return None
    if stored is None:
        return None
    (members, profile), step, columns = stored, recipe.measurings[0], recipe.columns
    files = {name: [store.root / folders["model"] / file for file in own] for name, own in saved.files(1).items()}
    axis, schema = step.group.axis, pq.read_schema(files["ratings"][0])

    def id_of(given: Any, side: str) -> Any:
        return typed_id(given, side, pa.types.is_string(schema.field(columns.ids[SIDES.index(side)]).type))

    def parts(user: Any, items: Sequence[Any], kinds: Sequence[str], reveal_peers: bool) -> Parts:
        ids = [user], items
        ratings = _rows(saved, "ratings", files, columns.ids[1 - axis], ids[1 - axis])
        table = _rows(saved, TABLES[0], files, "lhs", ids[axis])
        with warnings.catch_warnings(action="ignore", category=R4tingsWarning):  # of ids that are not in these rows
            model = OnlineModel(
                recipe,
                packed_ratings(ratings, columns).comparing(axis).under(members).comparing(1),
                packed_table(table, step, recipe.predicting.similarity_col or step.output_col).under(members).block,
                profile=profile,
            )
        return {
            of: [(user, *row.values()) for item in items for row in model.explain(user, item, None, of, reveal_peers)]
            for of in kinds
        }

    return Explainer(columns, step.group, id_of, parts)


def _rows(saved: Saved, part: str, files: Mapping[str, Any], column: str, ids: Sequence[Any]) -> pa.Table:
    with saved.reading(part):
        return local_rows(files[part], column, ids)


def on_spark(
    spark: SparkSession,
    published: Published,
    summary: Mapping[str, Any],
    config: Config,
    table: Callable[[str], DataFrame],
    ratings_path: str | None,
) -> Explainer:
    """From the output's model, or else from its tables and the ratings that it was made of."""
    if "model" in published.folders:
        chain, ratings, tables = NeighborModel.load(published.uri("model")).packed()
        data = Dataset(ratings, {})
        if histories := _histories(config):
            chain = data.with_own_lists(
                replace(chain, predictor=chain.predictor.copy().setHistories(histories)), config
            )
    else:
        data = _read_again(spark, summary, config, ratings_path)
        chain = data.chain(config)
        tables = [stage.packTable(table(name)) for stage, name in zip(chain.measurers, TABLES, strict=False)]
    predictor = data.predictor(chain.predictor, chain.as_read(tables, data.ratings))

    def parts(user: Any, items: Sequence[Any], kinds: Sequence[str], reveal_peers: bool) -> Parts:
        cells = predictor.cells(spark.createDataFrame([(user, item) for item in items], data.columns.ids))
        return {of: [*predictor.explanations(cells, of == "score", reveal_peers).collect()] for of in kinds}

    return Explainer(data.columns, chain.measurers[0].getGroup(), data.id_of, parts)


def _histories(config: Config) -> Any:
    return config.tables.get("predictor", {}).get("histories")


def _read_again(spark: SparkSession, summary: Mapping[str, Any], config: Config, path: str | None) -> Dataset:
    remedy = "Give the ones it read with --ratings, --table or --option, or run with --save-model, which keeps them."
    reading = config.reading
    was_a_path = not (reading.table or summary["ratings"].partition(" ")[0] == reading.format)
    source = config.source(path or (summary["ratings"] if was_a_path else None))
    if (summary["ratings"] == "DataFrame" and source.path == "DataFrame") or HIDDEN in repr(source):
        raise R4tingsError(f"That run's ratings cannot be read again from what its summary says. {remedy}")
    data = Dataset.load(spark, source, config)
    if data.counts["kept"] != summary["counts"]["ratings"] or not math.isclose(data.total, summary["ratings_sum"]):
        raise R4tingsError(f"The ratings have changed since that run. {remedy}")
    return data
