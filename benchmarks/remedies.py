"""Exact, clustered and reduced search among users: time, neighbor recall, RMSE and nDCG."""

from functools import partial
from typing import Any

import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyspark.sql import DataFrame

from benchmarks.timing import Timed, show, timed
from benchmarks.workloads import WORK, chained, held_out, save, stock_session
from r4tings import (
    LatentSimilarityMeasurer,
    NeighborClusterer,
    NeighborPredictor,
    PearsonSimilarityMeasurer,
    RatingEvaluator,
    RatingNormalizer,
    TopNEvaluator,
)
from r4tings.job.tuning.charts import chart

_EVERY = 10
"""Quality is scored on every tenth user."""


def _methods() -> dict[str, list[Any]]:
    pearson = partial(PearsonSimilarityMeasurer, significance=50, maxNeighbors=100)
    return {
        "exact Pearson": [pearson()],
        "clustered, three probes": [NeighborClusterer(numProbes=3), pearson(clusterCol="cluster")],
        "clustered": [NeighborClusterer(), pearson(clusterCol="cluster")],
        "clustered, one probe": [NeighborClusterer(numProbes=1), pearson(clusterCol="cluster")],
        "reduced (svd, 30)": [RatingNormalizer(), LatentSimilarityMeasurer()],
    }


def remedies(shape: str = "20m") -> None:
    """Also writes the plot for docs/choosing.md into the work folder."""
    (train, test), points = held_out(shape), {}
    held_out("100k")
    exact: tuple[Timed, set[Any], float] | None = None
    for name, stages in _methods().items():
        save(chained("100k-train", stages))  # compiles its kernels
        run = timed(lambda stages=stages: save(chained(f"{shape}-train", stages)))  # type: ignore[misc]
        sampled = ds.dataset(run.result).to_table(["lhs", "rhs"], pc.field("lhs").isin(range(0, 2_000_000, _EVERY)))
        pairs = set(zip(*sampled.to_pydict().values(), strict=True))
        error, ndcg = _quality(stock_session().read.parquet(str(run.result)), train, test.where(f"user % {_EVERY} = 0"))
        exact = exact or (run, pairs, error)
        note = (
            f"recall {len(pairs & exact[1]) / len(exact[1]):.3f}; RMSE {error:.4f} ({error / exact[2] - 1:+.2%}); "
            f"nDCG {ndcg:.4f}"
        )
        show(f"{shape} users, {name}", run, ("exact", exact[0]), note)
        points[name] = [(run.seconds, error)]
    (WORK / "choosing.svg").write_text(chart(points, "seconds to make the table", "RMSE") or "")


def _quality(table: DataFrame, train: DataFrame, test: DataFrame) -> tuple[float, float]:
    table, predictor = table.where(f"lhs % {_EVERY} = 0"), NeighborPredictor(ratings=train, k=40)
    predicted = predictor.copy().setPairs(test).transform(table)
    lists = predictor.setTopN(10).setIds([row[0] for row in test.select("user").distinct().collect()]).transform(table)
    return RatingEvaluator().evaluate(predicted.join(test, ["user", "item"])), TopNEvaluator(
        test=test, relevantFrom=4
    ).evaluate(lists)
