"""Serving a saved model in plain Python, on the kernels that the batch uses. It needs neither a JVM nor pyspark."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from r4tings.choices import ColdStartStrategy, WeightedAverage
from r4tings.errors import R4tingsError
from r4tings.io.model_files import Saved, load_saved
from r4tings.io.model_rows import packed_ratings, packed_table, servable_recipe
from r4tings.io.stores import store_at
from r4tings.kernels.core.arrays import Codes, Floats, Mask, codes
from r4tings.kernels.core.ids import SIDES, common_type, listed
from r4tings.kernels.core.matrix import Block, MemoryMatrix
from r4tings.kernels.core.sparse import Sparse, stack
from r4tings.kernels.normalize.preference import times_of
from r4tings.kernels.predict.explanation import explain, explains_score
from r4tings.kernels.predict.neighborhood import Neighborhood, Source
from r4tings.kernels.predict.neighbors import Neighbors
from r4tings.kernels.predict.profile import MemberProfile
from r4tings.kernels.rank.results import Decoder
from r4tings.kernels.rank.rules import ListRules
from r4tings.kernels.rank.similar import similar
from r4tings.recipe.histories import History, read_history, remeasured, several
from r4tings.recipe.measure import Learning
from r4tings.recipe.ratings import PackedRatings
from r4tings.recipe.recipe import Recipe
from r4tings.recipe.selection import Selection
from r4tings.recipe.steps import Measuring

Result = list[dict[str, Any]]


class _View(NamedTuple):
    """The model and the neighborhood that answer for one user, the user's code there, and whether they are wanted."""

    model: "OnlineModel"
    neighborhood: Neighborhood
    user: int
    wanted: bool = True


class OnlineModel:
    """A saved `NeighborModel` in this process's memory. Its answers are the batch's, as lists of dicts.

    Each method takes a fitted `user`, or a `history` that stands for all of some user's ratings.
    A history counts as of now, so it does not decay. An unknown user gets the fallback.
    It is safe to share between threads.

    >>> NeighborRecommender().fit(ratings).save("model")
    >>> [row["item"] for row in OnlineModel.load("model").recommend(history={"i1": 5, "i2": 3}, n=1)]
    ['i9']
    """

    def __init__(
        self,
        recipe: Recipe,
        ratings: MemoryMatrix,
        table: Block,
        measurer: Mapping[str, Any] | None = None,
        profile: MemberProfile | None = None,
    ) -> None:
        """`table` has the compared ids of `ratings` as its columns. `measurer` is that stage as it was saved.

        Given the `profile` of all the ratings, it can answer from just the ratings and rows that a question needs.
        """
        self._recipe, self._ratings, self._measurer, step = recipe, ratings, measurer, recipe.predicting
        self._table = table
        self._axis, self._settings = recipe.measurings[0].group.axis, step.settings
        matrix, ids = ratings.comparing(self._axis), (ratings.block.ids, ratings.columns)
        packed = PackedRatings(recipe.columns, ratings, timed=ratings.timed)
        profile = profile or packed.profile(self._axis, step, isinstance(recipe.measurings[0], Learning))
        # One more code on each axis stands for any id that the model does not know.
        self._profile = profile.padded(len(matrix.columns) + 1)
        self._rows, self._times = matrix.block.entries.padded(len(matrix.block.ids) + 1), times_of(matrix.block)
        padded = [pa.concat_arrays([side, pa.nulls(1, side.type)]) for side in ids]
        self._neighbors = Neighbors.of([table], padded[self._axis], self._profile, step.settings)
        self._codes = [{one: code for code, one in enumerate(side.to_pylist())} for side in ids]
        self._selection = Selection.of(step, [side.type for side in ids], ids[1], self._axis, recipe.measurings[0].ids)
        self._offered = np.append(self._selection.mask(1, ids[1]), False)
        labels = recipe.columns.labels if step.settings.weighted_average is WeightedAverage.VOTE else ()
        self._decoder = Decoder(padded, labels)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "OnlineModel":
        """The model that `NeighborModel.save` or `r4tings run --save-model` wrote to a local folder.

        The folder may also be a saved `PipelineModel` or validator that holds one such model.
        """
        return load_saved(store_at(os.fspath(path)), "NeighborModel", OnlineModel._read)

    @staticmethod
    def _read(saved: Saved) -> "OnlineModel":
        recipe = servable_recipe(saved)
        step, measurer = recipe.measurings[0], saved.metadata["stages"][-2]
        # The bytes are taken first, and quickly. Whatever a save does from then on cannot reach them.
        store, rows = saved.published.store, {}
        contents = {name: {file: store.read(file) for file in files} for name, files in saved.files(1).items()}
        for name, files in contents.items():
            parts = []
            for file, content in files.items():
                with saved.reading(f"{name}/{file.rpartition('/')[2]}"):
                    parts.append(pq.ParquetFile(pa.BufferReader(content)).read())
            with saved.reading(name):
                rows[name] = pa.concat_tables(parts)
        with saved.reading("ratings"):
            ratings = packed_ratings(rows["ratings"], recipe.columns)
        saved.check_rows("ratings", ratings)
        with saved.reading("similarities"):
            table = packed_table(rows["similarities"], step, step.output_col)
        saved.check_table("similarities", table, ratings.comparing(step.group.axis))
        if recipe.predicting.similarity_col not in (None, step.output_col):
            table = packed_table(rows["similarities"], step, recipe.predicting.similarity_col)
        return OnlineModel(recipe, ratings, table.under(ratings.comparing(step.group.axis).columns).block, measurer)

    def predict(self, user: Any = None, items: Sequence[Any] = (), history: History | None = None) -> Result:
        """`item, prediction, neighbors, source` for each of `items`, in their order.

        An item or a user that the model's lists leave out has the source `none`.
        """
        (model, neighborhood, code, wanted), items = self._view(user, history), several(items)
        cells = neighborhood.predict(np.full(len(items), code, np.int32), model._encode(1, items))
        out = ~(self._wanted(1, items) & wanted)
        cells.prediction[out], cells.neighbors[out], cells.source[out] = np.nan, 0, Source.NONE
        dropped = "none" if self._settings.cold_start_strategy is ColdStartStrategy.DROP else None
        rows = _result(model._decoder.predictions(cells))
        return [row | {"item": item} for row, item in zip(rows, items, strict=True) if row["source"] != dropped]

    def recommend(
        self,
        user: Any = None,
        n: int = 10,
        history: History | None = None,
        allowed: Sequence[Any] | None = None,
        blocked: Sequence[Any] = (),
        *,
        exclude: Sequence[Any] = (),
        candidates: Sequence[Any] | None = None,
        excludeSeen: bool | None = None,
    ) -> Result:
        """The best `n` items, with `score` and `rank`, among those that are allowed and not blocked.

        For one user, `candidates` are a second list of allowed items, and `exclude` of blocked ones. Give a segment's
        items as `allowed`. With `excludeSeen=False`, the user's own items may be offered again.
        """
        top, (model, neighborhood, code, wanted) = _count(n), self._view(user, history)
        offered = model._left_in([allowed, candidates], [blocked, exclude]) & wanted
        rules = ListRules(self._recipe.predicting.exclude_seen if excludeSeen is None else excludeSeen)
        lists = rules.lists(neighborhood, 0, codes([code]), offered, min(top, len(offered)))
        return _result(batch for cells in lists for batch in model._decoder.predictions(cells, 0))

    def similar(
        self, item: Any, n: int = 10, allowed: Sequence[Any] | None = None, blocked: Sequence[Any] = ()
    ) -> Result:
        """`similar, similarity, rank` for the `n` items most like this one. See `NeighborModel.similarItems`."""
        if self._axis == 0:
            raise R4tingsError("This model compares users, so it has no similar items. Fit one with group=item.")
        (table, items), code = self._similar, self._encode(1, [item])[0]
        row = slice(*table.indptr[code : code + 2])
        at = np.flatnonzero(self._left_in([allowed], [blocked])[table.columns[row]])[: _count(n)]
        found = zip(table.columns[row][at].tolist(), table.values[row][at].tolist(), strict=True)
        return [
            {"similar": items[other], "similarity": value, "rank": place}
            for place, (other, value) in enumerate(found, 1)
        ]

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        history: History | None = None,
        of: str = "prediction",
        reveal_peers: bool = False,
    ) -> Result:
        """The parts of an item's `prediction` or `score`. See `NeighborPredictor.explain`."""
        model, neighborhood, code, wanted = self._view(user, history)
        users, items = codes([code]), model._encode(1, [item])
        parts = explain(neighborhood, users, items, explains_score(of), reveal_peers)
        rows = _result([model._decoder.explanations(users, items, parts, self._axis)])
        return [row | {"item": item} for row in rows if wanted and self._wanted(1, [item])[0]]

    def _encode(self, axis: int, given: Iterable[Any]) -> Codes:
        known, given = self._codes[axis], several(given)
        found = np.fromiter(map(known.get, given, repeat(len(known))), np.int32, len(given))
        for one in {type(given[at]): given[at] for at in np.flatnonzero(found == len(known))}.values():
            common_type(self._decoder.ids[axis].type, pa.scalar(one).type, SIDES[axis])
        return found

    def _left_in(self, allowed: Sequence[Sequence[Any] | None], blocked: Sequence[Sequence[Any] | None]) -> Mask:
        """Which items the model's own lists and these leave in."""
        offered = self._offered.copy()
        for items in allowed:
            if items is not None:
                listed_here = np.zeros(len(offered), bool)
                listed_here[self._encode(1, items)] = True
                offered &= listed_here
        for items in blocked:
            if items is not None and len(items := several(items)):
                offered[self._encode(1, items)] = False
        return offered

    @cached_property
    def _similar(self) -> tuple[Sparse, list[Any]]:
        """Every item's similar items in order, and the id of each code."""
        items = self._decoder.ids[1]
        return stack([similar(self._table.numbered(items))], len(items)), list(self._codes[1])

    def _wanted(self, axis: int, given: list[Any]) -> Mask:
        if not (self._selection.required[axis] or (axis and len(self._selection.blocked))):
            return np.ones(len(given), bool)
        return self._selection.mask(axis, listed(given, self._decoder.ids[axis].type, SIDES[axis]))

    @cached_property
    def _among_users(self) -> Neighborhood:
        return Neighborhood(self._neighbors, self._rows, self._times, self._profile, self._settings)

    def _view(self, user: Any, history: History | None) -> _View:
        if history is None:
            if user is None:
                raise R4tingsError("Give a user or a history.")
            code, wanted = self._encode(0, [user]), bool(self._wanted(0, [user])[0])
            if self._axis == 0:
                return _View(self, self._among_users, int(code[0]), wanted)
            own = slice(*self._rows.indptr[code[0] : code[0] + 2])
            return self._alone(self._rows.take(code), None if self._times is None else self._times[own], wanted)
        items, values = read_history(history, self._recipe.columns)
        if self._axis == 1:
            known = self._encode(1, items)
            order = np.argsort(known, kind="stable")
            return self._alone(Sparse(codes([0]), np.array([0, len(items)]), known[order], values[order]))
        if not items:
            return _View(self, self._among_users, len(self._codes[0]))
        recipe, ratings, table, user = remeasured(self._with_formula, self._ratings, user, items, values)
        model = OnlineModel(recipe, ratings, table)
        return _View(model, model._among_users, model._codes[0][user])

    def _alone(self, row: Sparse, times: Floats | None = None, wanted: bool = True) -> _View:
        """In the item group, a user's own ratings are all that their answers need."""
        neighborhood = Neighborhood(
            self._neighbors, row._replace(rows=codes([0])), times, self._profile, self._settings
        )
        return _View(self, neighborhood, 0, wanted)

    @cached_property
    def _with_formula(self) -> Recipe:
        """The recipe, with its measure's class imported if the model does not hold that measure as data."""
        if type(self._recipe.measurings[0]) is not Measuring or self._measurer is None:
            return self._recipe
        try:
            from r4tings.stages.support.saving import revive
        except ImportError:
            raise R4tingsError(
                f"Comparing a history with this model's users takes the class {self._measurer['class']}, which needs "
                "pyspark. Install it, or load the model with NeighborModel and save it again."
            ) from None
        return replace(self._recipe, measurings=[revive(dict(self._measurer)).step(self._recipe.columns)])


def _count(n: Any) -> int:
    if isinstance(n, bool) or not isinstance(n, int | float | np.number) or float(n) % 1 or n < 1:
        raise R4tingsError(f"n must be a whole number from 1, not {n!r}.")
    return int(n)


def _result(batches: Iterable[pa.RecordBatch]) -> Result:
    """Rows as dicts, without the user."""
    return [row for batch in batches for row in batch.select(range(1, batch.num_columns)).to_pylist()]
