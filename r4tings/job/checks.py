"""What a run's lists look like beside the last run's, and the bounds that keep a bad run from being published."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from r4tings.engine.columns import column
from r4tings.errors import ChecksFailed, R4tingsError, suggestion
from r4tings.stages.params import checks

BOUNDS = {
    "minRowsRatio": "rows_ratio",
    "minCatalogCoverage": "catalog_coverage",
    "maxConcentration": "concentration",
    "maxChange": "change",
    "maxFallbackShare": "fallback_share",
}
"""Each key of [checks], and the figure in the summary that it bounds."""

USUAL_ROWS_RATIO = 0.5
_TOP_SHARE = 0.01
_LISTS_COMPARED = 20_000


def bounds_of(table: Mapping[str, Any]) -> dict[str, float]:
    """The checked values of a config's [checks]."""
    for key, value in table.items():
        if key not in BOUNDS:
            raise R4tingsError(f"[checks] has no key '{key}'. {suggestion(key, BOUNDS)}")
        if not checks.is_number(value) or value < 0:
            raise R4tingsError(f"In [checks]: {key} must be a number, at least 0, not {value!r}.")
    return dict(table)


def enforce(figures: Mapping[str, Any], bounds: Mapping[str, float]) -> None:
    """Raise for the first bound that a figure is past. A figure that is None or absent passes."""
    for key, bound in bounds.items():
        figure, least = figures.get(BOUNDS[key]), key.startswith("min")
        if figure is not None and (figure < bound if least else figure > bound):
            what = f"its {BOUNDS[key].replace('_', ' ')} is {figure:.3g}"
            what = f"its input has {figure:.1%} of the last run's rows" if key == "minRowsRatio" else what
            raise ChecksFailed(
                f"This run was not published, and the old output stays: {what}, and checks.{key} is {bound:g}. "
                f"To insist, pass --set checks.{key}={0 if least else 1}."
            )


def spread(lists: DataFrame, items: int) -> dict[str, float]:
    """The share of the catalog that is in some list, and the share of all places that its top 1% of items take."""
    by_item = lists.groupBy(column(lists.columns[1]).alias("item")).count()
    counts = np.sort(by_item.agg(F.collect_list("count")).collect()[0][0])[::-1]
    taken = counts[: ceil(_TOP_SHARE * items)].sum() / max(counts.sum(), 1)
    return {"catalog_coverage": len(counts) / items, "concentration": float(taken)}


def change(lists: DataFrame, previous: DataFrame, users: int) -> float | None:
    """The share of the rows of users in both runs that are new in this one; None if no user is in both.

    It is measured on a fixed sample of about 20,000 users.
    """
    sampled = []
    for new, rows in enumerate((previous, lists)):
        user, item = (column(name).cast("string") for name in rows.columns[:2])
        some = rows.where(F.pmod(F.xxhash64(user), F.lit(ceil(users / _LISTS_COMPARED))) == 0)
        sampled.append(
            some.select(
                user.alias("user"),
                F.when(F.lit(bool(new)), item).alias("new"),
                F.when(F.lit(not new), item).alias("old"),
            )
        )
    both = (
        sampled[0].union(sampled[1]).groupBy("user").agg(*(F.collect_set(side).alias(side) for side in ("new", "old")))
    )
    added, total = (
        both.where(F.size("old") > 0)
        .agg(F.sum(F.size(F.array_except("new", "old"))), F.sum(F.size("new")))
        .collect()[0]
    )
    return added / total if total else None
