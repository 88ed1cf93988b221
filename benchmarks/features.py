"""Each feature beside the plain cosine job."""

import contextlib
import io
from functools import partial

from pyspark.ml import Pipeline, Transformer

from benchmarks.timing import Timed, median_of, show, timed
from benchmarks.workloads import COSINE, PLAIN, WORK, chained, data, job, read, save
from r4tings import RatingNormalizer
from r4tings.cli import main
from r4tings.stages.support.config import MEASURES, Config


def variants() -> None:
    """CSV and a Pipeline, at 20M ratings."""
    data("20m.csv")
    data("20m-quoted.csv")
    plain = ("the cosine job", median_of(3, lambda: job("20m")))
    show("20m, the cosine job", plain[1])
    show("20m, from CSV", timed(lambda: job("20m.csv")), plain)
    show("20m, from quoted CSV", timed(lambda: job("20m-quoted.csv")), plain)
    ratings, pipeline = read("20m"), Pipeline(stages=COSINE.chain().stages[1:])
    show("20m, top 10 through a Pipeline", timed(lambda: save(pipeline.fit(ratings).transform(ratings))), plain)


def users_compared() -> None:
    """The tables of the user group's usual measures, beside those of the item group."""
    for name, impute in ("cosine", True), ("pearson", False):
        measurer = MEASURES[name]().setParams(**PLAIN | {"imputeZero": impute})
        save(chained("100k", [measurer]))  # compiles its kernels
        for shape in ("1m", "20m"):
            items, users = (
                timed(partial(_table, shape, [measurer.copy().setGroup(group)])) for group in ("item", "user")
            )
            show(f"{shape}, {name} of items", items)
            show(f"{shape}, {name} of users", users, ("items", items))


def _table(shape: str, stages: list[Transformer]) -> None:
    save(chained(shape, stages))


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
            run = timed(partial(_table, shape, [*binary, measurer.copy().setGroup(group)]))
            show(f"{shape} {group}s, {name}", run, ("cosine", times.setdefault((shape, group), run)))


def commands() -> None:
    """`r4tings evaluate` and `r4tings tune`, in the running Spark."""
    for shape in ("100k", "1m", "20m"):  # the first compiles the kernels
        plain = ("the default job", timed(partial(job, shape, Config.load())))
        given = ["--ratings", data(shape), "--where", "rating > 0", "--report", str(WORK / "report.html")]
        for name, flags in {"evaluate": [], "tune": ["--best", str(WORK / "best.toml")]}.items():
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as log:
                run = timed(partial(main, [name, *given, *flags]))
            if run.result:
                raise RuntimeError(f"r4tings {name} failed:\n{log.getvalue()}")
            yardsticks = [line for line in log.getvalue().splitlines() if "yardsticks" in line]
            show(f"{shape}, r4tings {name}", run, plain, "".join(yardsticks[-1:]))
