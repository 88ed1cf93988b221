"""`r4tings explain`: why a job's output holds what it does."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from r4tings.engine.columns import column
from r4tings.errors import R4tingsError
from r4tings.io.publication import Published, read_published
from r4tings.io.secrets import HIDDEN
from r4tings.io.stores import store_at
from r4tings.io.titles import read_titles, titles_of
from r4tings.job.dataset import Dataset
from r4tings.job.outputs import OUTPUT, SUMMARY, SUMMARY_START
from r4tings.job.wording import reasons, titled
from r4tings.recipe.recipe import TABLES
from r4tings.stages.model import NeighborModel
from r4tings.stages.support.config import Config

_MOST_CELLS = 20


@dataclass(frozen=True)
class Question:
    """A `user`'s list, one cell, or an `item`'s similar items. `items` is a source of titles.

    `ratings` and `edits` of the config say where the ratings are now, for an output that has no model.
    """

    user: str | None
    item: str | None = None
    items: str | None = None
    ratings: str | None = None
    reveal_peers: bool = False
    edits: Mapping[str, Any] | None = None


def explain(spark: SparkSession, output: str, question: Question) -> list[str]:
    """The lines that answer a question about a job's output."""
    if question.user is None and question.item is None:
        raise R4tingsError("Give --user for a list, --item for its similar items, or both for one cell.")

    def whole(published: Published | None) -> list[str]:
        if published is None or not published.marker.startswith(SUMMARY_START):
            raise R4tingsError(f"{output} is not the output of `r4tings run`: it has no {SUMMARY} of ours.")
        try:
            summary = json.loads(published.marker)
        except ValueError as error:
            raise R4tingsError(f"{published.uri(SUMMARY)} is damaged ({error}). Run the job again.") from None
        config = Config(summary["settings"]).edited(question.edits or {})
        titles = read_titles(spark, question.items, config.encoding)

        def table(name: str) -> DataFrame:
            if name not in published.folders:
                raise R4tingsError(f"{published.uri(name)} is missing. Run the job again, with a table of items.")
            rows: DataFrame = published.store.table(spark, published.folders[name])
            return rows

        if question.user is None:
            lines = list(_similar(table("similar_items"), str(question.item), titles))
        else:
            lines = list(_reasons(spark, published, summary, config, table, titles, question))
        if not published.is_current():
            raise R4tingsError(f"{output} was replaced while it was being read.")
        return lines

    return read_published(store_at(output, spark), OUTPUT, whole)


def _similar(lists: DataFrame, item: str, items: DataFrame | None) -> Iterator[str]:
    rows = sorted(lists.where(column(lists.columns[0]).cast("string") == item).collect(), key=lambda row: row[3])
    if not rows:
        raise R4tingsError(f"The output has no similar items for '{item}'. Check the id.")
    titles = titles_of(items, [item, *(row[1] for row in rows)])
    yield f"Similar to {titled(item, titles)}"
    yield from (f"{rank:3}. {titled(other, titles)} ({similarity:.4f})" for _, other, similarity, rank in rows)


def _reasons(
    spark: SparkSession,
    published: Published,
    summary: Mapping[str, Any],
    config: Config,
    table: Callable[[str], DataFrame],
    items: DataFrame | None,
    question: Question,
) -> Iterator[str]:
    if "model" in published.folders:
        chain, ratings, tables = NeighborModel.load(published.uri("model")).packed()
        data, rank_for = Dataset(ratings, {}), str(config.tables.get("predictor", {}).get("rankFor", "user")).lower()
        if histories := config.tables.get("predictor", {}).get("histories"):
            chain = data.with_own_lists(
                replace(chain, predictor=chain.predictor.copy().setHistories(histories)), config
            )
    else:
        data = _read_again(spark, summary, config, question.ratings)
        chain = data.chain(config)
        rank_for = chain.predictor.getRankFor()
        tables = [stage.packTable(table(name)) for stage, name in zip(chain.measurers, TABLES, strict=False)]
    predictor, columns = data.predictor(chain.predictor, chain.as_read(tables, data.ratings)), data.columns
    user = data.id_of(question.user, "user")
    listed = table("predictions").where(column(columns.userCol) == user).collect()
    places, chosen = _chosen(listed, question.item and data.id_of(question.item, "item"), str(question.user))
    cells = predictor.cells(spark.createDataFrame([(user, one) for one in chosen], columns.ids))
    kinds = ["score"] * bool(places) + ["prediction"] if columns.rated else ["score"]
    parts = {of: predictor.explanations(cells, of == "score", question.reveal_peers).collect() for of in kinds}
    titles = titles_of(items, {*chosen, *(row[3] for found in parts.values() for row in found)})
    yield f"User {question.user}"
    for one in chosen:
        # With lists for items, a rank is a place in the item's list.
        yield f"\n{f'{places[one]}. ' if one in places and rank_for == 'user' else ''}{titled(one, titles)}"
        for of, found in parts.items():
            lines = reasons([row for row in found if row[1] == one], chain.measurers[0].getGroup(), titles, columns)
            if of == kinds[-1] or one in places:
                yield f"  {of} {sum(share for share, _ in lines):.4f}" if lines else f"  no {of}"
                yield from (f"    {share:+.4f}  {reason}" for share, reason in lines)


def _chosen(listed: Sequence[Any], item: Any, user: str) -> tuple[dict[Any, int], list[Any]]:
    """The rank of each item in a user's rows of the output, and the items to explain."""
    rows = sorted(listed, key=lambda row: row[-1] if len(row) > 5 else -row[2] if isinstance(row[2], float) else 0)
    chosen = [row[1] for row in rows[:_MOST_CELLS]] if item is None else [item]
    if not chosen:
        raise R4tingsError(f"The output has nothing for user '{user}'. Check the id, or name a cell with --item.")
    return {row[1]: row[-1] for row in rows if len(row) > 5}, chosen


def _read_again(spark: SparkSession, summary: Mapping[str, Any], config: Config, path: str | None) -> Dataset:
    remedy = "Give the ones it read with --ratings, --table or --option, or run with --save-model, which keeps them."
    reading = config.reading
    was_a_path = not (reading.table or summary["ratings"].partition(" ")[0] == reading.format)
    source = config.source(path or (summary["ratings"] if was_a_path else None))
    if (summary["ratings"] == "DataFrame" and source.path == "DataFrame") or HIDDEN in repr(source):
        raise R4tingsError(f"That run's ratings cannot be read again from what its summary says. {remedy}")
    data = Dataset.load(spark, source, config)
    if data.counts["kept"] != summary["counts"]["ratings"] or not math.isclose(data.total, summary["ratings_sum"]):
        raise R4tingsError(f"The ratings have changed since that run. {remedy}")
    return data
