"""r4tings beside its peers, on the same cores and data."""

import os
from functools import partial

import pyarrow.parquet as pq

from benchmarks.rivals import peer
from benchmarks.timing import Timed, median_of, show, timed
from benchmarks.workloads import OUTPUT, PLAIN, chained, data, held_out, job, kernel, save
from r4tings import CosineSimilarityMeasurer, NeighborRecommender, RatingEvaluator
from r4tings.kernels.core.packing import in_memory

_OURS = OUTPUT / "similarities"


def spark_peers() -> None:
    """RePlay, MLlib and Surprise at 1M ratings."""
    ours = median_of(5, lambda: job("1m"))
    table = median_of(5, lambda: save(chained("1m", [CosineSimilarityMeasurer().setParams(**PLAIN)])))
    train, test = held_out("1m")
    pairs = median_of(5, lambda: RatingEvaluator().evaluate(NeighborRecommender().fit(train).transform(test)))
    show("1M, similarities and top 10", ours)
    show("  RePlay", peer("replay", "1m", _OURS), ("ours", ours))
    show("1M, similarities alone", table)
    show("  MLlib columnSimilarities", peer("mllib", "1m", _OURS), ("ours", table))
    show("1M, fit and predict 200,000 pairs", pairs, note=f"RMSE {pairs.result:.4f}")
    surprise = peer("surprise", "1m")
    show("  Surprise KNNBaseline", surprise, ("ours", pairs), f"RMSE {surprise.result['rmse']:.4f}")


def single_machine_peers() -> None:
    """implicit, LensKit and the sparse-product kernels at 20M ratings."""
    ours = median_of(3, lambda: job("20m"))
    show("20M, similarities and top 10", ours)
    implicit = peer("implicit", "20m", _OURS)
    show("  implicit", implicit, ("ours", ours))
    show("  LensKit, lists scaled from 2,000 users", peer("lenskit", "20m"), ("ours", ours))
    matrix = in_memory(pq.read_table(data("20m")))
    alone = Timed(median_of(3, partial(kernel, matrix, matrix.transposed.block.entries)).seconds)
    show("20M, similarity kernel alone", alone)
    show("  implicit", Timed(implicit.result["kernel"]), ("ours", alone))
    for name in ("sparse_dot_topn", "similaripy"):
        show(f"  {name}", peer(name, "20m", _OURS), ("ours", alone))


def shapes() -> None:
    """Small inputs, and shapes that the engine was not tuned on, beside implicit."""
    for name in ["30", *["ml-latest-small"] * ("R4TINGS_DATA" in os.environ), "1m", "sparse", "dense", "skewed"]:
        data(name)
        ours = timed(partial(job, name))
        show(f"{name}, similarities and top 10", ours, note=str(ours.result["seconds"]))
        show("  implicit", peer("implicit", name, None if name == "30" else _OURS), ("ours", ours))
