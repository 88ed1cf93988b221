"""`r4tings run`: ratings in; similarities, predictions and a summary out."""

import contextlib
import json
import logging
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from r4tings import __version__
from r4tings.engine.columns import column
from r4tings.errors import R4tingsError
from r4tings.io.publication import Layout, publishing
from r4tings.io.stores import Store, store_at
from r4tings.job.dataset import Dataset
from r4tings.job.progress import Progress
from r4tings.kernels.predict.neighborhood import Source
from r4tings.recipe.recipe import TABLES
from r4tings.stages.model import NeighborModel
from r4tings.stages.support.config import Config
from r4tings.steps.measuring import fit_tables

log = logging.getLogger("r4tings")
_SOURCES = [source.name.lower() for source in Source]
SUMMARY = "summary.json"
SUMMARY_START = b'{\n  "r4tings":'
OUTPUT = Layout(
    SUMMARY,
    (*TABLES, "predictions", "model"),
    lambda store: store.read(SUMMARY).startswith(SUMMARY_START),
)


def run(spark: SparkSession, ratings: str, output: str, config: Config, save_model: bool = False) -> dict[str, Any]:
    """Run the job, publish its output whole, and return its summary."""
    store, progress, predictor = store_at(output, spark), Progress(spark), config.tables.get("predictor", {})
    _refuse_overlap(
        spark, store, [ratings, *(predictor[key] for key in ("pairs", "histories", "ratings") if key in predictor)]
    )
    with publishing(store, OUTPUT) as work, contextlib.ExitStack() as cached:
        with progress.phase("read"):
            data = Dataset.load(spark, ratings, config)
        cached.callback(data.ratings.unpersist)
        chain, matrix = data.chain(config), data.ratings.matrix
        with progress.phase("similarities"):
            tables = fit_tables(chain.recipe, data.ratings)
            model = NeighborModel.of(chain, data.ratings, tables)
            cached.callback(model.unpersist)
            rows = {name: _write(table, f"{store.uri}/{work}/{name}")["rows"] for name, table in model.tables.items()}
        with progress.phase("predictions"):
            answers = chain.predictor.answers(data.predictor(chain, tables))
            sources = _write(answers, f"{store.uri}/{work}/predictions", answers.columns[4], _SOURCES)
        if save_model:
            with progress.phase("model"):
                model.saveParts(store, f"{work}/model")
        total = sources.pop("rows")
        summary = {
            "r4tings": __version__,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "ratings": store_at(ratings, spark).uri,
            "settings": config.tables,
            "counts": {
                "users": matrix.summary.rows,
                "items": len(matrix.columns),
                "ratings": data.counts["kept"],
                **rows,
                "predictions": total,
            },
            "ratings_sum": data.total,
            "cleaning": data.counts,
            "sources": sources,
            "fallback_share": (total - sources["neighbors"]) / max(total, 1),
            "seconds": progress.seconds,
        }
        store.write(f"{work}/{SUMMARY}", (json.dumps(summary, indent=2, ensure_ascii=False) + "\n").encode())
    log.info(
        f"Wrote {rows['similarities']:,} similarities and {total:,} predictions "
        f"({summary['fallback_share']:.1%} not from neighbors) to {output}"
    )
    return summary


def _write(frame: DataFrame, uri: str, tallied: str = "", values: Sequence[str] = ()) -> dict[str, int]:
    """Write parquet. Counts all `rows`, and those with each of these values in the column `tallied`."""
    observation = Observation()
    tallies = [F.count_if(column(tallied) == value).alias(value) for value in values]
    frame.observe(observation, F.count(F.lit(1)).alias("rows"), *tallies).write.parquet(uri)
    return dict(observation.get)


def _refuse_overlap(spark: SparkSession, output: Store, inputs: Sequence[str]) -> None:
    for path in inputs:
        if "://" in path and not hasattr(spark, "_jvm") and not path.startswith("file:"):
            continue
        steps = zip(output.uri.rstrip("/").split("/"), store_at(path, spark).uri.rstrip("/").split("/"), strict=False)
        if all(own == given or fnmatchcase(own, re.sub(r"\{.*\}", "*", given)) for own, given in steps):
            raise R4tingsError(
                f"The output {unquote(output.uri)} and the input {path} are one inside the other. "
                "Choose an output folder elsewhere."
            )
