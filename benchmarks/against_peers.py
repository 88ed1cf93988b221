"""r4tings beside its peers, on the same cores and data."""

import os
from functools import partial
from typing import Any

import pyarrow.parquet as pq

from benchmarks.rivals import peer
from benchmarks.timing import Timed, median_of, show
from benchmarks.workloads import COSINE, OUTPUT, PLAIN, chained, data, held_out, job, kernel, read, save
from r4tings import CosineSimilarityMeasurer, NeighborRecommender, RatingEvaluator
from r4tings.kernels.core.packing import in_memory
from r4tings.stages.support.config import Config

_OURS = OUTPUT / "similarities"


def _beside_implicit(shape: str, runs: int) -> None:
    data(shape)
    ours = median_of(runs, partial(job, shape))
    show(f"{shape}, the cosine job", ours, note=str(ours.result["seconds"]))
    show("  implicit", peer("implicit", shape, None if shape == "30" else _OURS), ("ours", ours))


def implicit() -> None:
    """implicit's cosine and its ALS at 20M ratings."""
    _beside_implicit("20m", 3)
    _beside_implicit("20m-hashed", 3)
    job("1m", Config.load())
    ours = median_of(3, partial(job, "20m", Config.load()))
    show("20m, the default job", ours, note=str(ours.result["seconds"]))
    show("  implicit's ALS", peer("implicit-als", "20m"), ("ours", ours))


def shapes() -> None:
    """Small inputs and other shapes, beside implicit."""
    for name in ["30", *["ml-latest-small"] * ("R4TINGS_DATA" in os.environ), "1m", "dense", "skewed"]:
        _beside_implicit(name, 3)
    _beside_implicit("sparse", 1)


def crowd() -> None:
    """Ten million users with four ratings each, beside implicit."""
    _beside_implicit("10m-users", 1)


def replay() -> None:
    """RePlay at 1M ratings, beside the job and beside a model that writes only what RePlay writes."""

    def table_and_lists() -> None:
        model: Any = NeighborRecommender(stages=COSINE.chain().stages).fit(read("1m"))
        save(model.similarities)
        save(model.recommend(10), "lists")

    library, ours = median_of(7, table_and_lists), median_of(7, partial(job, "1m"))
    theirs = peer("replay", "1m", _OURS)
    show("1m, the cosine job", ours)
    show("  RePlay", theirs, ("ours", ours))
    show("1m, the table and the lists alone", library)
    show("  RePlay", theirs, ("ours", library))


def other_peers() -> None:
    """MLlib and Surprise at 1M ratings; LensKit and the sparse-product kernels at 20M."""
    job("1m")
    table = median_of(5, lambda: save(chained("1m", [CosineSimilarityMeasurer().setParams(**PLAIN)])))
    show("1m, similarities alone", table)
    show("  MLlib columnSimilarities", peer("mllib", "1m", _OURS), ("ours", table))
    train, test = held_out("1m")
    pairs = median_of(5, lambda: RatingEvaluator().evaluate(NeighborRecommender().fit(train).transform(test)))
    show("1m, fit and predict 200,000 pairs", pairs, note=f"RMSE {pairs.result:.4f}")
    surprise = peer("surprise", "1m")
    show("  Surprise KNNBaseline", surprise, ("ours", pairs), f"RMSE {surprise.result['rmse']:.4f}")
    ours = median_of(3, partial(job, "20m"))
    show("20m, the cosine job", ours)
    show("  LensKit, lists scaled from 2,000 users", peer("lenskit", "20m"), ("ours", ours))
    matrix = in_memory(pq.read_table(data("20m")))
    alone = Timed(median_of(3, partial(kernel, matrix, matrix.transposed.block.entries)).seconds)
    show("20m, similarity kernel alone", alone)
    for name in ("sparse_dot_topn", "similaripy"):
        show(f"  {name}", peer(name, "20m", _OURS), ("ours", alone))
