"""`r4tings run --model`: a saved model with today's rows merged in."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import SparkSession

from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.job.dataset import Dataset
from r4tings.stages.model import NeighborModel
from r4tings.stages.support.chain import Chain
from r4tings.stages.support.config import TOP_N, Config

_FITTING = ("cleaner", "normalizer", "clusterer", "measurer", "other_measurer")


def updated_model(
    spark: SparkSession, path: str, source: object, config: Config
) -> tuple[Dataset, Chain, Sequence[NeighborTable]]:
    """The model's ratings after the update, its stages with the config's [predictor], and its tables."""
    for table in set(_FITTING) & config.tables.keys():
        raise R4tingsError(
            f"With --model nothing is fitted, so [{table}] cannot be changed. Leave it out, or fit anew."
        )
    model, counts = NeighborModel.load(path), {"read": 0}
    if source is not None:
        rows = Dataset(model.packed()[1], {}).beside(source, config, ids_only=False)
        model, counts = model.updated(rows)
    chain, ratings, tables = model.packed()
    data = Dataset(ratings, counts)
    edits = {key: None if value == "none" else value for key, value in config.tables.get("predictor", {}).items()}
    predictor = chain.predictor.copy().setParams(**{"topN": None if "pairs" in edits else TOP_N} | edits)
    return data, data.with_own_lists(replace(chain, predictor=predictor), config), tables
