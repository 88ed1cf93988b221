"""`r4tings run`: ratings in; similarities, similar items, predictions and a summary out."""

import contextlib
import json
import logging
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from r4tings import __version__
from r4tings.engine.columns import check_frame, column
from r4tings.engine.failures import naming_causes
from r4tings.engine.workers import CACHE_SIZED, batch_bytes
from r4tings.errors import R4tingsError
from r4tings.io.model_files import identity
from r4tings.io.profile_file import profile_bytes
from r4tings.io.secrets import redacted
from r4tings.io.source import Source
from r4tings.io.stores import Store, store_at
from r4tings.job import checks
from r4tings.job.dataset import Dataset
from r4tings.job.outputs import PROFILE, Folder, Output, Tables
from r4tings.job.progress import Progress
from r4tings.job.rules import read_rules
from r4tings.job.updates import updated_model
from r4tings.kernels.predict import neighborhood
from r4tings.stages.model import NeighborModel
from r4tings.stages.support.config import Config
from r4tings.stages.support.saved_model import save_parts
from r4tings.steps.measuring import fit_tables

log = logging.getLogger("r4tings")
_SOURCES = [source.name.lower() for source in neighborhood.Source]
_SIMILAR_ITEMS = 10


def run_job(
    frame: DataFrame,
    config: "str | os.PathLike[str] | dict[str, Any] | None" = None,
    output: str | os.PathLike[str] | None = None,
    *,
    outputTable: str | None = None,
    saveModel: bool = False,
) -> dict[str, Any]:
    """All that `r4tings run` does, from a DataFrame. It publishes to the folder `output`, and returns the summary.

    `config` is a preset's name, a TOML file, or its tables as a dict; by default it is the default job. Columns are
    found as in a file. With `outputTable`, the results go to catalog tables with that prefix instead of a folder.
    A run that fails its checks raises `ChecksFailed`, and leaves the old output.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     print(run_job(ratings, "workbook-item", f"{folder}/out")["counts"]["predictions"])
    20
    """
    check_frame(frame)
    preset, folder = (os.fspath(one) if isinstance(one, str | os.PathLike) else None for one in (config, output))
    settings = Config.of(config).with_a_method() if isinstance(config, dict) else Config.load(preset)
    with naming_causes():
        return run(frame.sparkSession, frame, folder, settings, saveModel, outputTable)


def run(
    spark: SparkSession,
    ratings: str | DataFrame | None,
    output: str | None,
    config: Config,
    save_model: bool = False,
    output_table: str | None = None,
    model_path: str | None = None,
) -> dict[str, Any]:
    """Run the job, publish its output whole, and return its summary.

    With `model_path` nothing is fitted: the ratings, if any, are merged into that model, which is then saved again.
    """
    source = ratings if not isinstance(ratings, str | None) else config.source(ratings, optional=bool(model_path))
    target = _target(spark, output, output_table, save_model, [source, *config.side_inputs()], model_path)
    progress, bounds = Progress(spark), checks.bounds_of(config.tables.get("checks", {}))
    with target.publishing(), contextlib.ExitStack() as cached:
        previous = target.previous_summary()
        with progress.phase("read"):
            if model_path:
                data, chain, tables = updated_model(spark, model_path, source, config)
            else:
                assert source is not None
                data = Dataset.load(spark, source, config)
                chain = data.chain(config)
            cached.callback(data.ratings.unpersist)
            rules = read_rules(config, data)
        summary = _opening(spark, source, config, data, previous, model_path)
        checks.enforce(summary, {"minRowsRatio": checks.USUAL_ROWS_RATIO} | bounds)
        with progress.phase("similarities"):
            tables = tables if model_path else fit_tables(chain.recipe, data.ratings)
            model = NeighborModel.of(chain, data.ratings, tables)
            cached.callback(model.unpersist)
            rows = {name: _write(target, name, table)["rows"] for name, table in model.tables.items()}
        with progress.phase("predictions"):
            stage = chain.predictor.copy().setParams(**rules)
            predictor = data.predictor(stage, chain.as_read(tables, data.ratings))
            answers = stage.answers(predictor)
            sources = _write(target, "predictions", answers, answers.columns[4], _SOURCES)
            if any(table.axis == 1 for table in tables):
                similar = predictor.for_all_ids().similar_items(stage.getTopN() or _SIMILAR_ITEMS)
                rows["similar_items"] = _write(target, "similar_items", similar)["rows"]
        total = sources.pop("rows")
        summary["counts"] |= rows | {"predictions": total}
        summary |= {
            "rules": predictor.rule_counts,
            "sources": sources,
            "fallback_share": (total - sources["neighbors"]) / max(total, 1),
        }
        with progress.phase("checks"):
            written = target.read("predictions")
            summary |= checks.spread(written, summary["counts"]["items"]) | {"change": None}
            if previous and previous.get("counts", {}).get("predictions"):
                summary["change"] = checks.change(
                    written, target.read("predictions", previous=True), summary["counts"]["users"]
                )
        checks.enforce(summary, bounds)
        if isinstance(target, Folder) and (save_model or model_path):
            with progress.phase("model"):
                _save(target, model)
        summary |= {"seconds": progress.seconds, "finished": datetime.now(UTC).isoformat(timespec="seconds")}
        target.write_summary(json.dumps(summary, indent=2, ensure_ascii=False, default=str) + "\n")
    log.info(
        f"Wrote {rows['similarities']:,} similarities and {total:,} predictions "
        f"({summary['fallback_share']:.1%} not from neighbors) to {redacted(output or f'{output_table}_*')}"
    )
    return summary


def _opening(
    spark: SparkSession,
    source: Source | DataFrame | None,
    config: Config,
    data: Dataset,
    previous: dict[str, Any] | None,
    model_path: str | None,
) -> dict[str, Any]:
    """The part of the summary that is known once the input has been read."""
    name, where = "DataFrame" if source is not None else None, None
    if isinstance(source, Source):
        name, where = redacted(_uri(spark, source.path)) if source.path else source.name, source.where
    matrix, same = data.ratings.matrix, previous and (previous.get("ratings"), previous.get("where")) == (name, where)
    earlier = previous["cleaning"]["read"] if previous and same and not (model_path or previous.get("model")) else 0
    return {
        "r4tings": __version__,
        "ratings": name,
        "where": where,
        "model": redacted(model_path),
        "settings": redacted(config.tables),
        "counts": {"users": matrix.summary.rows, "items": len(matrix.columns), "ratings": int(matrix.size)},
        "ratings_sum": data.total,
        "cleaning": data.counts,
        "rows_ratio": data.counts["read"] / earlier if earlier else None,
    }


def _target(
    spark: SparkSession,
    output: str | None,
    table: str | None,
    save_model: bool,
    inputs: Sequence[Any],
    model: str | None,
) -> Output:
    if bool(output) == bool(table):
        raise R4tingsError("Give either --output, the folder to write to, or --output-table.")
    sources = [source for source in inputs if isinstance(source, Source)]
    if table:
        if save_model:
            raise R4tingsError("A model is saved in a folder. Use --save-model with --output.")
        return Tables(spark, table)
    folder = Folder(spark, str(output))
    _refuse_overlap(spark, folder.store, [source.path for source in sources if source.path])
    if model and _uri(spark, model) != f"{folder.store.uri}/model":
        _refuse_overlap(spark, folder.store, [model])
    return folder


def _write(
    target: Output, name: str, frame: DataFrame, tallied: str = "", values: Sequence[str] = ()
) -> dict[str, int]:
    """Write a table. Counts all `rows`, and those with each of these values in the column `tallied`."""
    observation = Observation()
    tallies = [F.count_if(column(tallied) == value).alias(value) for value in values]
    with batch_bytes(frame.sparkSession, CACHE_SIZED):
        target.write(name, frame.observe(observation, F.count(F.lit(1)).alias("rows"), *tallies))
    return dict(observation.get)


def _save(target: Folder, model: NeighborModel) -> None:
    """Write the model, and the profile that its predictor has fitted."""
    save_parts(model, target.store, folder := f"{target.work}/model")
    chain, ratings, tables = model.packed()
    table = chain.as_read(tables, ratings)[0]
    members = ratings.events.comparing(table.axis).columns
    profile = ratings.profile(table.axis, chain.recipe.predicting, table.on_preferences)
    target.store.write(f"{target.work}/{PROFILE}", profile_bytes(members, profile, identity(target.store, folder)))


def _uri(spark: SparkSession, path: str) -> str:
    """A path in full, as far as this session can tell."""
    remote = "://" in path and not path.startswith("file:")
    return path if remote and not hasattr(spark, "_jvm") else store_at(path, spark).uri


def _refuse_overlap(spark: SparkSession, output: Store, inputs: Sequence[str]) -> None:
    for path in inputs:
        steps = zip(output.uri.rstrip("/").split("/"), _uri(spark, path).rstrip("/").split("/"), strict=False)
        if all(own == given or fnmatchcase(own, re.sub(r"\{.*\}", "*", given)) for own, given in steps):
            raise R4tingsError(
                f"The output {unquote(output.uri)} and the input {path} are one inside the other. "
                "Choose an output folder elsewhere."
            )
