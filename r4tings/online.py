"""Serving a saved model in plain Python, with no JVM, on the kernels that the batch uses."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from r4tings.choices import WeightedAverage
from r4tings.errors import R4tingsError
from r4tings.files.stores import LocalStore
from r4tings.kernels import ids as id_arrays
from r4tings.kernels import ranking
from r4tings.kernels.arrays import Codes, codes
from r4tings.kernels.biases import user_biases
from r4tings.kernels.comparison import Members
from r4tings.kernels.explanation import explain
from r4tings.kernels.links import Links
from r4tings.kernels.lists import best
from r4tings.kernels.matrix import MemoryMatrix
from r4tings.kernels.neighborhood import Neighborhood
from r4tings.kernels.packing import Faults, assemble, numbers, split
from r4tings.kernels.profile import Profile
from r4tings.kernels.rows import Rows
from r4tings.kernels.sparse import Sparse, from_cells, stack
from r4tings.stages import checks
from r4tings.stages.binding import wanted_ids
from r4tings.stages.chain import Chain
from r4tings.stages.normalizer import RatingNormalizer
from r4tings.stages.predictor import explains_score
from r4tings.stages.saving import read_metadata, revive
from r4tings.stages.similarity import SimilarityMeasurer

History = Mapping[Any, Any] | Iterable[Any]
"""One user's `{item: rating}`; for implicit data, their items."""

Result = list[dict[str, Any]]


class OnlineModel:
    """A saved `NeighborModel` in this process's memory. Its answers are the batch's, as lists of dicts.

    Each method takes a fitted `user`, or a `history` that stands for all of some user's ratings.
    An unknown user gets the fallback. It is safe to share between threads.

    >>> NeighborRecommender().fit(ratings).save("model")
    >>> [row["item"] for row in OnlineModel.load("model").recommend(history={"i1": 5, "i2": 3}, n=1)]
    ['i9']
    """

    def __init__(
        self, chain: Chain, ratings: pa.Table, table: Sparse | pa.Table, matrix: MemoryMatrix | None = None
    ) -> None:
        self._chain, self._source, measurer = chain, ratings, chain.measurers[0]
        self._matrix = matrix or packed(ratings, chain.columns.labels)
        ids, predictor, axis = self._matrix.ids, chain.predictor, measurer.axis
        self._settings = predictor.settings(axis, measurer.tableKind)
        # One more code on each axis stands for any id that the model does not know.
        self._shape = shape = [size + 1 for size in self._matrix.shape]
        profile = Profile.fit(self._matrix, predictor.getBiasDamping(), predictor.getBiasPasses())
        self._profile = replace(
            profile,
            traits=[
                side.moved(codes(np.arange(size - 1)), size) for side, size in zip(profile.traits, shape, strict=True)
            ],
        )
        self._ratings = stack([self._matrix.block], shape[0])
        coded = _coded(table, ids[axis]) if isinstance(table, pa.Table) else table
        self._links = Links(stack([coded], shape[axis]), self._profile.traits[axis].ratings, self._settings)
        self._codes = [{one: code for code, one in enumerate(side.to_pylist())} for side in ids]
        self._wanted = [
            np.append(mask, side == 0)
            for side, mask in enumerate(wanted_ids(predictor, ids, axis, measurer.valueOf("ids")))
        ]
        labels = chain.columns.labels if self._settings.average is WeightedAverage.VOTE else ()
        self._rows = Rows([pa.concat_arrays([side, pa.nulls(1, side.type)]) for side in ids], labels)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "OnlineModel":
        """The model that `NeighborModel.save` or `r4tings run --save-model` wrote to a local folder."""
        store = LocalStore(os.fspath(path))
        metadata = read_metadata(store, "NeighborModel")
        chain = Chain.of([revive(stage) for stage in metadata["stages"]])
        if len(chain.measurers) > 1:
            raise R4tingsError(
                "OnlineModel cannot serve a UnifiedPredictor. Load it with NeighborModel, or fit one of its groups."
            )
        chain.predictor.setParams(**revive(metadata).overrides())
        return OnlineModel(chain, pq.read_table(store.root / "ratings"), pq.read_table(store.root / "similarities"))

    def predict(self, user: Any = None, items: Sequence[Any] = (), history: History | None = None) -> Result:
        """`item, prediction, neighbors, source` for each of `items`, in their order."""
        (model, hood, code), items = self._view(user, history), _several(items)
        cells = hood.predict(np.full(len(items), code, np.int32), model._encode(1, items))
        rows = model._result(model._rows.predictions(cells))
        dropped = "none" if self._settings.cold_start == "drop" else None
        return [row | {"item": item} for row, item in zip(rows, items, strict=True) if row["source"] != dropped]

    def recommend(
        self,
        user: Any = None,
        n: int = 10,
        history: History | None = None,
        allowed: Sequence[Any] | None = None,
        blocked: Sequence[Any] = (),
    ) -> Result:
        """The best `n` unrated items, with `score` and `rank`, among those allowed and not blocked."""
        try:
            top = checks.whole(1)(n)
        except checks.MustBe as wanted:
            raise R4tingsError(f"n must be {wanted}, not {n!r}.") from None
        model, hood, code = self._view(user, history)
        candidates = model._wanted[1].copy()
        candidates[model._encode(1, blocked)] = False
        if allowed is not None:
            candidates &= np.bincount(model._encode(1, allowed), minlength=len(candidates)) > 0
        return model._result(model._rows.predictions(ranking.recommend(hood, 0, codes([code]), candidates, top), 0))

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        history: History | None = None,
        of: str = "prediction",
        reveal_peers: bool = False,
    ) -> Result:
        """The parts of an item's `prediction` or `score`. See `NeighborPredictor.explain`."""
        model, hood, code = self._view(user, history)
        users, items = codes([code]), model._encode(1, [item])
        parts = explain(hood, users, items, explains_score(of), reveal_peers)
        return [
            row | {"item": item}
            for row in model._result(model._rows.explanations(users, items, parts, self._settings.axis))
        ]

    @staticmethod
    def _result(rows: pa.RecordBatch) -> Result:
        result: Result = rows.select(range(1, rows.num_columns)).to_pylist()
        return result

    def _encode(self, axis: int, given: Iterable[Any]) -> Codes:
        known, given, unknown = self._codes[axis], _several(given), self._shape[axis] - 1
        found = codes([known.get(one, unknown) for one in given])
        for one in (given[at] for at in np.flatnonzero(found == unknown)):
            id_arrays.common_type(self._matrix.ids[axis].type, pa.scalar(one).type, ("user", "item")[axis])
        return found

    @cached_property
    def _among_users(self) -> Neighborhood:
        return Neighborhood(self._links, self._ratings.transpose(self._shape[1]), self._profile, self._settings)

    def _view(self, user: Any, history: History | None) -> tuple["OnlineModel", Neighborhood, int]:
        """The model and the neighborhood that answer for this user, and the user's code there."""
        if user is None and history is None:
            raise R4tingsError("Give a user or a history.")
        if history is not None:
            items, values = self._read(history)
        if self._settings.axis == 0:
            if history is not None and items:
                model, user = self._remeasured(user, items, values)
                return model, model._among_users, int(model._encode(0, [user])[0])
            return self, self._among_users, int(self._encode(0, [user])[0]) if history is None else self._shape[0] - 1
        if history is None:
            own = self._ratings.take(self._encode(0, [user]))
        else:
            known = self._encode(1, items)
            order = np.argsort(known, kind="stable")
            own = Sparse(
                codes([0]),
                np.array([0, len(items)]),
                known[order],
                numbers(values, self._chain.columns.labels).to_numpy()[order],
            )
        profile = self._profile
        bias = user_biases(own, profile.mean, profile.traits[1].bias, profile.bias_damping)
        return (
            self,
            Neighborhood(
                self._links, own._replace(rows=codes([0])), profile.with_users(own.lengths * 1.0, bias), self._settings
            ),
            0,
        )

    def _read(self, history: History) -> tuple[list[Any], Any]:
        columns = self._chain.columns
        if columns.implicit:
            history = dict.fromkeys(_several(history), 1.0)
        if not isinstance(history, Mapping):
            raise R4tingsError("A history must be a dict of {item: rating}.")
        for item, rating in history.items():
            if rating not in columns.labels if columns.labels else not checks.is_number(rating):
                raise R4tingsError(
                    f"The history rates {item!r} as {rating!r}, which is not "
                    f"{'in labels' if columns.labels else 'a finite number'}."
                )
        return list(history), pa.array(
            history.values() if columns.labels else map(float, history.values()),
            pa.string() if columns.labels else pa.float64(),
        )

    def _remeasured(self, user: Any, items: list[Any], values: Any) -> tuple["OnlineModel", Any]:
        """A table of users has no row for a history, so it is compared with everyone, as the batch would."""
        chain, known = self._chain, self._matrix.ids[0]
        measurer = chain.measurers[0]
        if not isinstance(measurer, SimilarityMeasurer) or measurer.getClusterCol():
            raise R4tingsError(
                "A clustered, latent or learned table of users cannot take a history online. "
                "Use NeighborModel.recommend."
            )
        if user is None:
            last = known[-1].as_py()
            user = last + ("+" if isinstance(last, str) else 1)
        added = [
            id_arrays.listed([user] * len(items), known, "user"),
            id_arrays.listed(items, self._matrix.ids[1], "item"),
            values,
        ]
        others = self._source.filter(pc.not_equal(self._source.column(0), added[0][0]))
        ratings = pa.concat_tables(
            [others, pa.table(added[: others.num_columns], others.column_names).cast(others.schema)]
        )
        matrix = compared = packed(ratings, chain.columns.labels)
        for normalizer in chain.preparing:
            if isinstance(normalizer, RatingNormalizer):
                compared = normalizer.normalization()(
                    compared if normalizer.getRatingCol() != chain.columns.ratingCol else matrix
                )
        compared = measurer.prepare(compared)
        is_own = np.arange(matrix.shape[0]) == id_arrays.lookup(added[0][:1], matrix.ids[0])[0]
        sides = [
            Members(
                codes(np.flatnonzero(rows)), np.full(rows.sum(), n), [compared.block.take(np.flatnonzero(rows))], n == 0
            )
            for n, rows in enumerate((is_own, ~is_own))
        ]
        search = measurer.comparison(compared)
        return OnlineModel(chain, ratings, search.merge(search(sides)[0]), matrix), user


def packed(ratings: pa.Table, labels: Sequence[str]) -> MemoryMatrix:
    """A table of (user, item[, rating]) as one block."""
    types, faults = ratings.schema.types[:2], Faults()
    block, summary = assemble([piece for _, piece in split(ratings, types, labels, 1, faults)], types, faults)
    return MemoryMatrix(block.entries, summary.ids, summary.stats)


def _several(ids: Any) -> list[Any]:
    """A single id counts as a list of one, and a string is a single id."""
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]


def _coded(table: pa.Table, ids: id_arrays.Ids) -> Sparse:
    lhs, rhs = (id_arrays.lookup(table.column(n), ids) for n in (0, 1))
    return best(from_cells(lhs, rhs, table.column(2).to_numpy(), len(ids), table.column(3).fill_null(0).to_numpy()))
