"""What is done with a fitted model."""

from functools import partial

from benchmarks.timing import Timed, median_call, show, timed
from benchmarks.workloads import SHAPES, WORK, read, save
from r4tings import NeighborModel, NeighborRecommender, OnlineModel


def serving() -> None:
    """The default model's lists, rules, updates, predictions and files, in batch and online."""
    for shape in ("100k", "1m", "20m"):  # the first compiles the kernels
        _serve(shape)


def _serve(shape: str) -> None:
    ratings, users, items, size = read(shape), SHAPES[shape].users, SHAPES[shape].items, SHAPES[shape].ratings
    spark, any_item = ratings.sparkSession, f"int(pmod(hash(id), {items})) AS item"
    made = {
        "exclude": spark.range(size // 2).selectExpr(f"int(id % {users}) AS user", any_item),
        "candidates": spark.range(100 * users).selectExpr("int(id div 100) AS user", any_item),
        "userSegments": spark.range(users).selectExpr("int(id) AS user", "id % 20 AS region"),
        "itemSegments": spark.range(10 * items).selectExpr("int(id div 10) AS item", "pmod(hash(id), 20) AS region"),
        "today": spark.range(size // 100).selectExpr(
            f"int(pmod(hash(id, 1), {users})) AS user", any_item, "4D AS rating"
        ),
    }
    rules = {name: spark.read.parquet(str(save(rows, name))) for name, rows in made.items()}
    candidates, today = rules.pop("candidates"), rules.pop("today")
    some, path = ratings.where("user % 100 = 0"), str(WORK / "model")
    fit = timed(lambda: NeighborRecommender().fit(ratings))
    model = fit.result
    show(f"{shape}, fit", fit)
    for name, work in {
        "top 10": lambda: save(model.recommend(10)),
        "with excluded pairs and 20 segments": lambda: save(model.recommend(10, **rules)),
        "100 candidates each": lambda: save(model.recommend(10, candidates=candidates)),
        "similar items": lambda: save(model.similarItems()),
        "update with 1% more": lambda: model.update(today),
        "predict 1% of the pairs": lambda: save(model.transform(some)),
        "explain them": lambda: save(model.explain(some)),
        "save": lambda: model.write().overwrite().save(path),
        "NeighborModel.load": lambda: NeighborModel.load(path),
    }.items():
        show(f"{shape}, {name}", timed(work), ("the fit", fit))
    loading = timed(lambda: OnlineModel.load(path))
    online = loading.result
    ruled = partial(online.recommend, allowed=list(range(0, items, 20)), exclude=list(range(70)))
    show(f"{shape}, OnlineModel.load", Timed(loading.seconds), ("the fit", fit))
    show(f"{shape}, online top 10", median_call(online.recommend, range(900)))
    show(f"{shape}, of 5% allowed and 70 excluded", median_call(ruled, range(900)))
    show(f"{shape}, online similar", median_call(online.similar, range(900)))
