"""What a shop adds to plain lists."""

from functools import partial

from benchmarks.timing import median_call, median_of, show, timed
from benchmarks.workloads import SHAPES, WORK, read, save
from r4tings import NeighborRecommender, OnlineModel


def shop() -> None:
    """Rules, candidates, similar items and an update of the default model at 20M ratings, in batch and online."""
    ratings, users, items = read("20m"), SHAPES["20m"].users, SHAPES["20m"].items
    spark, any_item = ratings.sparkSession, f"int(pmod(hash(id), {items})) AS item"
    made = {
        "exclude": spark.range(10_000_000).selectExpr(f"int(id % {users}) AS user", any_item),
        "candidates": spark.range(100 * users).selectExpr("int(id div 100) AS user", any_item),
        "userSegments": spark.range(users).selectExpr("int(id) AS user", "id % 20 AS region"),
        "itemSegments": spark.range(10 * items).selectExpr("int(id div 10) AS item", "pmod(hash(id), 20) AS region"),
        "today": spark.range(200_000).selectExpr(f"int(pmod(hash(id, 1), {users})) AS user", any_item, "4D AS rating"),
    }
    rules = {name: spark.read.parquet(str(save(rows, name))) for name, rows in made.items()}
    candidates, today = rules.pop("candidates"), rules.pop("today")
    fit = timed(lambda: NeighborRecommender().fit(ratings))
    model, lists = fit.result, ("the lists", median_of(3, lambda: save(fit.result.recommend(10))))
    show("20M, fit", fit)
    show("20M, update with 1% more", timed(lambda: model.update(today)), ("the fit", fit))
    show("20M, top 10", lists[1])
    show("20M, 10M excluded pairs and 20 segments", timed(lambda: save(model.recommend(10, **rules))), lists)
    show("20M, 100 candidates each", timed(lambda: save(model.recommend(10, candidates=candidates))), lists)
    show("20M, similar items", timed(lambda: save(model.similarItems())), lists)
    model.write().overwrite().save(str(WORK / "model"))
    online = OnlineModel.load(WORK / "model")
    ruled = partial(online.recommend, allowed=list(range(0, items, 20)), exclude=list(range(70)))
    show("online, similar", median_call(online.similar, range(2000)))
    show("online, top 10 of 1,300 allowed, 70 excluded", median_call(ruled, range(2000)))
