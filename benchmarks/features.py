"""Each feature beside the plain cosine job."""

import contextlib
import io
from functools import partial

from pyspark.ml import Pipeline

from benchmarks.timing import Timed, median_call, median_of, show, timed
from benchmarks.workloads import COSINE, PLAIN, WORK, chained, data, job, read, save
from r4tings import NeighborModel, NeighborRecommender, OnlineModel, RatingNormalizer
from r4tings.cli import main
from r4tings.stages.support.config import MEASURES, Config


def variants() -> None:
    """The default job, string ids, CSV, a Pipeline, and a saved model, at 20M ratings."""
    data("20m-strings")
    data("20m.csv")
    data("20m-quoted.csv")
    job("30", Config.load("ranking"))
    plain = ("the cosine job", median_of(3, lambda: job("20m")))
    show("20M, the cosine job", plain[1])
    show("20M, the default job", timed(lambda: job("20m", Config.load())), plain)
    show("20M, string ids", timed(lambda: job("20m-strings")), plain)
    show("20M, from CSV", timed(lambda: job("20m.csv")), plain)
    show("20M, from quoted CSV", timed(lambda: job("20m-quoted.csv")), plain)
    ratings, pipeline = read("20m"), Pipeline(stages=COSINE.chain().stages[1:])
    show("20M, top 10 through a Pipeline", timed(lambda: save(pipeline.fit(ratings).transform(ratings))), plain)
    path, fitting = str(WORK / "model"), timed(lambda: NeighborRecommender().fit(ratings))
    show("20M, NeighborRecommender.fit", fitting, plain)
    some = ratings.where("user % 100 = 0")
    show("20M, predict 200,000 pairs", timed(lambda: save(fitting.result.transform(some))), plain)
    show("20M, explain them", timed(lambda: save(fitting.result.explain(some))), plain)
    show("20M, save the model", timed(lambda: fitting.result.write().overwrite().save(path)), plain)
    show("20M, NeighborModel.load", timed(lambda: NeighborModel.load(path)), plain)
    loading = timed(lambda: OnlineModel.load(path))
    show("20M, OnlineModel.load", Timed(loading.seconds), plain)
    show("20M, online top 10", median_call(loading.result.recommend, range(2000)))


def measures() -> None:
    """Every measure's table beside zero-imputed cosine's."""
    cases = {
        f"{name}{', imputeZero' * impute}": kind().setParams(**PLAIN | {"imputeZero": impute})
        for name, kind in MEASURES.items()
        if kind().hasParam("imputeZero")
        for impute in (True, False)
    }
    cases["pearson, corated means"] = cases["pearson"].copy().setParams(means="corated")
    times: dict[tuple[str, str], Timed] = {}
    for _ in range(3):  # the first measure timed must not be the one to warm Spark's writer
        save(chained("20m", [cases["cosine, imputeZero"]]))
    for name, measurer in ({"cosine, imputeZero": cases["cosine, imputeZero"]} | cases).items():
        binary = [RatingNormalizer(method="binary_threshold", threshold=3)] * name.startswith(("jaccard", "simple"))
        save(chained("100k", [*binary, measurer]))  # compiles its kernels
        for shape, group in ("1m", "user"), ("1m", "item"), ("20m", "item"):
            stages = [*binary, measurer.copy().setGroup(group)]
            run = timed(lambda shape=shape, stages=stages: save(chained(shape, stages)))  # type: ignore[misc]
            show(f"{shape} {group}s, {name}", run, ("cosine", times.setdefault((shape, group), run)))


def commands() -> None:
    """`r4tings evaluate` and `r4tings tune` at 1M ratings, in the running Spark."""
    plain = ("the default job", timed(lambda: job("1m", Config.load())))
    given = ["--ratings", data("1m"), "--report", str(WORK / "report.html")]
    for name, flags in {"evaluate": [], "tune": ["--best", str(WORK / "best.toml")]}.items():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            run = timed(partial(main, [name, *given, *flags]))
        if run.result:
            raise RuntimeError(f"r4tings {name} failed")
        show(f"1M, r4tings {name}", run, plain)
