"""Reading the files that a config's [rules] names."""

from typing import Any

from pyspark.sql import DataFrame

from r4tings.engine.failures import naming_causes
from r4tings.errors import R4tingsError
from r4tings.io.reader import read_id_table
from r4tings.io.source import Source
from r4tings.job.dataset import Dataset
from r4tings.kernels.core.ids import SIDES
from r4tings.stages.support.config import Config
from r4tings.steps.rules import RULES, keyed_by


def read_rules(config: Config, data: Dataset) -> dict[str, Any]:
    """The predictor's Params for the config's rules. Each table has its ids under the ratings' names and types."""
    given = config.tables.get("rules", {})
    return {
        name: _read(name, value, data, config.encoding) if name in RULES else value for name, value in given.items()
    }


def _read(rule: str, source: Any, data: Dataset, encoding: str) -> DataFrame:
    axes = keyed_by(rule)
    roles, other = {SIDES[axis]: data.columns.ids[axis] for axis in axes}, () if rule.endswith("Segments") else None
    try:
        with naming_causes():
            return data.with_own_ids(
                read_id_table(data.ratings.matrix.spark, Source.of(source), roles, other, encoding), axes
            )
    except R4tingsError as error:
        raise R4tingsError(f"In the rule {rule}: {error}") from None
