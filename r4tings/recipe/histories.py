"""One user's history, given in Python: reading it, and comparing it with a model's users."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import Floats, codes
from r4tings.kernels.core.ids import among, listed
from r4tings.kernels.core.matrix import Block, MemoryMatrix
from r4tings.kernels.core.packing import Piece, assemble
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.similarity.comparison import Members
from r4tings.recipe.measure import Comparing
from r4tings.recipe.ratings import PackedRatings
from r4tings.recipe.recipe import Recipe
from r4tings.recipe.steps import RatingColumns

History = Mapping[Any, Any] | Iterable[Any]
"""One user's `{item: rating}`; for implicit data, their items; for events, `{item: strength, or its events}`."""


def several(ids: Any) -> list[Any]:
    """A single id counts as a list of one, and a string is a single id."""
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]


def read_history(history: History, columns: RatingColumns) -> tuple[list[Any], Floats]:
    """Its items, and their ratings as numbers."""
    if columns.implicit:
        history = dict.fromkeys(several(history), 1.0)
    if isinstance(history, Mapping) and columns.eventCol:
        weights = dict(columns.eventWeights)
        history = {item: _strength(given, weights) for item, given in history.items()}
    if not isinstance(history, Mapping):
        raise R4tingsError("A history must be a dict of {item: rating}.")
    for item, rating in history.items():
        number = isinstance(rating, Number) and not isinstance(rating, bool | complex) and math.isfinite(rating)  # type: ignore[arg-type]
        if not (rating in columns.labels if columns.labels else number):
            wanted = "in labels" if columns.labels else "a finite number"
            raise R4tingsError(f"The history rates {item!r} as {rating!r}, which is not {wanted}.")
    history = {item: value for item, value in history.items() if value != 0 or not columns.strengths}
    values = [columns.labels.index(rating) + 1 if columns.labels else rating for rating in history.values()]
    return list(history), np.array(values, np.float64)


def _strength(given: Any, weights: Mapping[str, float]) -> Any:
    """A number as it is, or the summed weights of an event or of a list of events."""
    if not isinstance(given, str | list | tuple):
        return given
    for event in set(several(given)) - weights.keys():
        raise R4tingsError(f"The history has the event {event!r}, which is not in eventWeights.")
    return sum(weights[event] for event in several(given))


def remeasured(
    recipe: Recipe, ratings: MemoryMatrix, user: Any, items: list[Any], values: Floats
) -> tuple[Recipe, MemoryMatrix, Block, Any]:
    """A table of users has no row for a history, so it is compared with everyone, as the batch would.

    Gives the recipe, the ratings with this history as the user's, a table with the user's row, and the user's id.
    """
    step, known = recipe.measurings[0], ratings.block.ids
    if type(step) is not Comparing or step.cluster_col or ratings.timed:
        raise R4tingsError(
            "A clustered, latent, learned or decaying table of users cannot take a history online. "
            "Use NeighborModel.recommend."
        )
    if user is None:
        last = known[-1].as_py()
        user = last + ("+" if isinstance(last, str) else 1)
    own = listed([user], known.type, "user")
    row = Sparse(codes([0]), np.array([0, len(items)]), codes(np.arange(len(items))), values)
    others = Piece((known, ratings.columns), ratings.block.entries.take(np.flatnonzero(~among(known, own))))
    pieces = [others.compact(), Piece((own, listed(items, ratings.columns.type, "item")), row)]
    whole = assemble(pieces, (known.type, ratings.columns.type))
    matrix = MemoryMatrix(Block(0, whole.ids[0], whole.entries), whole.ids[1])

    prepared = recipe.prepared(PackedRatings(recipe.columns, matrix))
    compared: MemoryMatrix = step.prepare(prepared.values(prepared.compared(step.rating_col), 0))
    by_user, is_own = compared.block.entries.transpose(len(whole.ids[0])), among(whole.ids[0], own)
    batches = [
        Members(codes(rows), np.full(len(rows), n), [by_user.take(rows)], n == 0)
        for n, rows in enumerate(map(np.flatnonzero, (is_own, ~is_own)))
        if len(rows)
    ]
    search, weights = step.search(), step.weights(compared)
    found = search(batches, weights(compared.block.entries) if weights else np.ones(len(whole.ids[1])))[0]
    table = Block(0, own, search.merge(found)._replace(rows=codes([0])))
    return replace(recipe, measurings=[replace(step, ids=None)]), matrix, table, user
