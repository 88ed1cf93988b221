"""`r4tings run` with no arguments: the job on the bundled ratings, with its tables printed."""

import contextlib
import tempfile
from pathlib import Path

import pandas as pd
from pyspark.sql import SparkSession

from r4tings.bundled import EXAMPLE_RATINGS
from r4tings.job.run import run
from r4tings.stages.support.config import Config


def run_example(spark: SparkSession, config: Config, output: str | None, save_model: bool) -> None:
    """Without `output`, the result goes to a temporary folder."""
    with contextlib.nullcontext(output) if output else tempfile.TemporaryDirectory(prefix="r4tings-") as folder:
        run(spark, EXAMPLE_RATINGS, folder if output else f"file:{folder}", config, save_model)
        if not Path(folder).is_dir():
            return
        similarities, predictions = (pd.read_parquet(Path(folder, name)) for name in ("similarities", "predictions"))
    ratings = pd.read_parquet(EXAMPLE_RATINGS)
    for title, table in ("Ratings", ratings), ("Similarities", similarities):
        rows, columns, values = table.columns[:3]
        matrix = table.pivot(index=rows, columns=columns, values=values).rename_axis(index=None, columns=None)
        for axis in (0, 1):
            matrix = matrix.sort_index(axis=axis, key=lambda ids: ids.str[1:].astype(int))
        print(f"\n{title}\n{matrix.round(4).to_string(na_rep='')}")
    print(f"\nPredictions\n{predictions.sort_values('user', kind='stable').round(4).to_string(index=False)}")
