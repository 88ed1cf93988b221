"""`r4tings explain`: why a job's output holds what it does."""

import json
import math
from collections.abc import Iterator

from pyspark.sql import DataFrame, SparkSession

from r4tings.engine.columns import column
from r4tings.errors import R4tingsError
from r4tings.io.publication import Published, read_published
from r4tings.io.stores import store_at
from r4tings.io.titles import read_titles, titles_of
from r4tings.job.dataset import Dataset
from r4tings.job.run import OUTPUT, SUMMARY, SUMMARY_START
from r4tings.job.wording import reasons, titled
from r4tings.recipe.recipe import TABLES
from r4tings.stages.model import NeighborModel
from r4tings.stages.support.config import Config


def explain(
    spark: SparkSession,
    output: str,
    user: str,
    item: str | None,
    items: str | None,
    ratings: str | None,
    reveal_peers: bool,
) -> list[str]:
    """Lines that take one user's list, or one cell, apart."""

    def whole(published: Published | None) -> list[str]:
        if published is None or not published.marker.startswith(SUMMARY_START):
            raise R4tingsError(f"{output} is not the output of `r4tings run`: it has no {SUMMARY} of ours.")
        lines = list(_lines(spark, published, user, item, items, ratings, reveal_peers))
        if not published.is_current():
            raise R4tingsError(f"{output} was replaced while it was being read.")
        return lines

    return read_published(store_at(output, spark), OUTPUT, whole)


def _lines(
    spark: SparkSession,
    published: Published,
    user: str,
    item: str | None,
    items: str | None,
    ratings: str | None,
    reveal_peers: bool,
) -> Iterator[str]:
    def table(name: str) -> DataFrame:
        if name not in published.folders:
            raise R4tingsError(f"{published.uri(name)} is missing. Run the job again.")
        rows: DataFrame = published.store.table(spark, published.folders[name])
        return rows

    try:
        summary = json.loads(published.marker)
    except ValueError as error:
        raise R4tingsError(f"{published.uri(SUMMARY)} is damaged ({error}). Run the job again.") from None
    config = Config(summary["settings"])
    if "model" in published.folders:
        packed = NeighborModel.load(published.uri("model")).packed()
        data = Dataset(packed, {"kept": int(packed.matrix.size)})
    else:
        data = Dataset.load(spark, ratings or summary["ratings"], config)
    if data.counts["kept"] != summary["counts"]["ratings"] or not math.isclose(data.total, summary["ratings_sum"]):
        raise R4tingsError(
            "The ratings have changed since that run. "
            "Give the ones it read with --ratings, or run with --save-model, which keeps them."
        )
    chain, columns = data.chain(config), data.columns
    tables = [stage.packTable(table(name)) for stage, name in zip(chain.measurers, TABLES, strict=False)]
    predictor = data.predictor(chain, tables)
    listed = table("predictions").where(column(columns.userCol) == data.id_of(user, "user"))
    rows = sorted(
        listed.collect(), key=lambda row: row[-1] if len(row) > 5 else -row[2] if isinstance(row[2], float) else 0
    )
    places = {row[1]: row[-1] for row in rows if len(row) > 5}
    chosen = [row[1] for row in rows[:20]] if item is None else [data.id_of(item, "item")]
    if not chosen:
        raise R4tingsError(f"The output has nothing for user '{user}'. Check the id, or name a cell with --item.")
    cells = predictor.cells(spark.createDataFrame([(data.id_of(user, "user"), one) for one in chosen], columns.ids))
    parts = {
        of: predictor.explanations(cells, of == "score", reveal_peers).collect()
        for of in (["score"] * bool(places) + ["prediction"] if columns.rated else ["score"])
    }
    mentioned = {*chosen, *(row[3] for found in parts.values() for row in found)}
    titles = titles_of(read_titles(spark, items, config.encoding), mentioned)
    numbered = places if chain.predictor.getRankFor() == "user" else {}  # other ranks are places in the items' lists
    for one in chosen:
        yield f"\n{f'{places[one]}. ' if one in numbered else ''}{titled(one, titles)}"
        for of, found in parts.items():
            lines = reasons([row for row in found if row[1] == one], chain.measurers[0].getGroup(), titles, columns)
            if of == "prediction" or one in places or not columns.rated:
                yield f"  {of} {sum(share for share, _ in lines):.4f}" if lines else f"  no {of}"
                yield from (f"    {share:+.4f}  {reason}" for share, reason in lines)
