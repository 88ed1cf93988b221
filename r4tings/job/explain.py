"""`r4tings explain`: why a job's output holds what it does."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from r4tings.engine.columns import column
from r4tings.errors import R4tingsError
from r4tings.io.local import is_local, local_rows
from r4tings.io.publication import Published, read_published
from r4tings.io.stores import LocalStore, store_at
from r4tings.io.titles import Titles, read_titles
from r4tings.job.explainers import Explainer, in_process, on_spark
from r4tings.job.outputs import OUTPUT, SUMMARY, SUMMARY_START
from r4tings.job.wording import reasons, titled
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


def explain(spark: Callable[[], SparkSession], output: str, question: Question) -> list[str]:
    """The lines that answer a question about a job's output. `spark` is called only for what needs Spark."""
    if question.user is None and question.item is None:
        raise R4tingsError("Give --user for a list, --item for its similar items, or both for one cell.")

    def whole(published: Published | None) -> list[str]:
        if published is None or not published.marker.startswith(SUMMARY_START):
            raise R4tingsError(f"{output} is not the output of `r4tings run`: it has no {SUMMARY} of ours.")
        try:
            summary = json.loads(published.marker)
        except ValueError as error:
            raise R4tingsError(f"{published.uri(SUMMARY)} is damaged ({error}). Run the job again.") from None
        config, tables = Config(summary["settings"]).edited(question.edits or {}), _Tables(spark, published)
        titles = read_titles(spark, question.items, config.encoding)
        if question.user is None:
            lines = list(_similar(tables, str(question.item), titles))
        else:
            explainer = in_process(published, config) or on_spark(
                spark(), published, summary, config, tables.frame, question.ratings
            )
            lines = list(_reasons(explainer, tables, titles, config, question))
        if not published.is_current():
            raise R4tingsError(f"{output} was replaced while it was being read.")
        return lines

    return read_published(store_at(output, None if is_local(output) else spark()), OUTPUT, whole)


@dataclass(frozen=True)
class _Tables:
    """The tables of a job's output."""

    spark: Callable[[], SparkSession]
    published: Published

    def frame(self, name: str) -> DataFrame:
        rows: DataFrame = self.published.store.table(self.spark(), self._folder(name))
        return rows

    def rows(self, name: str, first: Any) -> Sequence[Sequence[Any]]:
        """The rows whose first column has this id."""
        if not isinstance(store := self.published.store, LocalStore):
            frame = self.frame(name)
            return frame.where(column(frame.columns[0]).cast("string") == str(first)).collect()
        try:
            return [tuple(row.values()) for row in local_rows(store.root / self._folder(name), 0, [first]).to_pylist()]
        except (OSError, pa.ArrowException) as error:
            raise R4tingsError(f"{self.published.uri(name)} is damaged ({error}). Run the job again.") from None

    def _folder(self, name: str) -> str:
        if name not in self.published.folders:
            raise R4tingsError(f"{self.published.uri(name)} is missing. Run the job again, with a table of items.")
        return self.published.folders[name]


def _similar(tables: _Tables, item: str, items: Titles) -> Iterator[str]:
    rows = sorted(tables.rows("similar_items", item), key=lambda row: row[3])
    if not rows:
        raise R4tingsError(f"The output has no similar items for '{item}'. Check the id.")
    titles = items([item, *(row[1] for row in rows)])
    yield f"Similar to {titled(item, titles)}"
    yield from (f"{rank:3}. {titled(other, titles)} ({similarity:.4f})" for _, other, similarity, rank in rows)


def _reasons(explainer: Explainer, tables: _Tables, items: Titles, config: Config, question: Question) -> Iterator[str]:
    columns, user = explainer.columns, explainer.id_of(question.user, "user")
    item = question.item and explainer.id_of(question.item, "item")
    places, chosen = _chosen(tables.rows("predictions", user), item, str(question.user))
    kinds = ["score"] * bool(places) + ["prediction"] if columns.rated else ["score"]
    parts = explainer.parts(user, chosen, kinds, question.reveal_peers)
    titles = items({*chosen, *(row[3] for found in parts.values() for row in found)})
    # With lists for items, a rank is a place in the item's list.
    ranked = str(config.tables.get("predictor", {}).get("rankFor", "user")).lower() == "user"
    yield f"User {question.user}"
    for one in chosen:
        yield f"\n{f'{places[one]}. ' if one in places and ranked else ''}{titled(one, titles)}"
        for of, found in parts.items():
            lines = reasons([row for row in found if row[1] == one], explainer.group, titles, columns)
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
