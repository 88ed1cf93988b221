"""Joining a predictor's Params, a similarity table and the ratings into something that can answer."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from r4tings.choices import Group, WeightedAverage
from r4tings.engine.blocks import BlockMatrix
from r4tings.engine.leases import attach, attached
from r4tings.engine.packer import pack
from r4tings.engine.predictions import Prediction
from r4tings.engine.workers import Emitted
from r4tings.errors import R4tingsError, R4tingsWarning
from r4tings.kernels import ids as id_arrays
from r4tings.kernels.arrays import Mask
from r4tings.kernels.biases import user_biases
from r4tings.kernels.ids import Ids
from r4tings.kernels.profile import Profile
from r4tings.kernels.settings import TableKind
from r4tings.stages import limits
from r4tings.stages.columns import RatingColumns, beside
from r4tings.stages.inputs import frame_of, prepare
from r4tings.stages.predictor_params import PredictorParams
from r4tings.stages.tables import note_of, packed

_SIDES = ("user", "item")


@dataclass(frozen=True)
class Binding:
    """A prediction, the Params that choose its cells, and the ids that the table was measured for."""

    prediction: Prediction
    params: PredictorParams
    columns: RatingColumns
    measured_ids: Sequence[Any] | None

    def wanted(self) -> list[Mask]:
        """Which users and which items may be answered for."""
        return wanted_ids(self.params, self.prediction.ratings.ids, self.prediction.settings.axis, self.measured_ids)

    def withPairs(self, pairs: Any) -> tuple["Binding", BlockMatrix]:
        """This binding with codes for the pairs' ids, and the distinct wanted pairs that have both."""
        frame = frame_of(pairs, self.prediction.ratings.parcels.sparkSession, "pairs")
        self.columns.checkIds(frame, "pairs")
        cells = pack(frame, self.columns.ids, (), self.prediction.blocks)[0]
        binding = replace(self, prediction=self.prediction.including([cells.ids[0]], [cells.ids[1]]))
        users, items = binding.wanted()
        cells = cells.widened(binding.prediction.ratings.ids)
        return binding, cells.mapped(lambda block: block.filter(users[block.entry_rows()] & items[block.columns]))

    def checkSize(self, wanted: Sequence[Mask], top: int | None) -> None:
        """Refuse output that is past the limit."""
        prediction, axis = self.prediction, Group(self.params.getRankFor()).axis
        counts = [float(mask.sum()) for mask in wanted]
        reachable = prediction.table.size * prediction.profile.traits[prediction.settings.axis].ratings.max()
        rows = min(counts[0] * counts[1], counts[axis] * top if top else reachable)
        limits.check_rows(rows, "predictions", "Set topN (10 is usual), pairs or ids", self.params.getForce())

    def named(self, rows: DataFrame) -> DataFrame:
        """The engine's rows under the user's own column names."""
        own = [self.params.getOutputCol() if name == "prediction" else name for name in rows.columns[2:]]
        return attach(rows.toDF(*self.columns.ids, *beside(own, self.columns.ids)), rows, attached(rows, Emitted))


def wanted_ids(
    params: PredictorParams, ids: Sequence[Ids], axis: int, measured_ids: Sequence[Any] | None
) -> list[Mask]:
    """Which of these users and items the Params, and a table measured for some ids only, leave in."""
    wanted = [np.ones(len(known), bool) for known in ids]
    only = [(Group(params.getRankFor()).axis, params.getIds()), (1, params.getAllowedItems()), (axis, measured_ids)]
    for side, listed in only:
        if listed is not None:
            wanted[side] &= id_arrays.mask(list(listed), ids[side], _SIDES[side])
    if listed := params.getBlockedItems():
        blocked = id_arrays.mask(list(listed), ids[1], "item")
        if not blocked.any():
            message = (
                f"None of blockedItems, such as {next(iter(listed))!r}, is a known item. Check how they are written."
            )
            warnings.warn(message, R4tingsWarning, stacklevel=2)
        wanted[1] &= ~blocked
    return wanted


def bind(params: PredictorParams, table: DataFrame) -> Binding:
    """Find the table's group and ratings, and fit what prediction needs of them."""
    name, note = note_of(table)
    spark, blocks = table.sparkSession, params.getNumBlocks()
    measured = packed(table, params.getSimilarityCol() or name or "similarity", blocks)
    group, columns = params.getGroup() or note.get("group"), params.ratingColumns(note.get("columns", {}))
    ratings = measured.ratings
    if not group or not (
        params.isSet("ratings") or ratings or ("view" in note and spark.catalog.tableExists(note["view"]))
    ):
        raise R4tingsError(
            "This similarity table was not measured in this Spark session. Give the predictor "
            "the ratings with setRatings, and unless r4tings wrote the table, its group with setGroup."
        )
    if note.get("group", group) != group:
        raise R4tingsError(
            f"The table compares {note['group']}s, but the predictor's group is {group}. Leave it unset."
        )
    settings = params.settings(Group(group).axis, TableKind(note.get("kind", TableKind.COUNTED)))
    if params.isSet("ratings"):
        ratings = prepare(frame_of(params.getRatings(), spark, "ratings"), columns, blocks)
    elif not ratings or ratings.columns != columns:
        ratings = prepare(spark.table(note["view"]), columns, blocks)
    profile = Profile.fit(ratings.matrix, params.getBiasDamping(), params.getBiasPasses())
    labels = columns.labels if settings.average is WeightedAverage.VOTE else ()
    prediction = Prediction(ratings.matrix, measured.table, profile, settings, labels, blocks)
    if params.isSet("histories"):
        histories = prepare(frame_of(params.getHistories(), spark, "histories"), columns, blocks)
        prediction = _with_histories(prediction, histories.matrix)
    side, listed = Group(params.getRankFor()).axis, params.getIds() or []
    extra: list[list[Ids]] = [[], []]
    extra[side].append(id_arrays.listed(list(listed), prediction.ratings.ids[side], _SIDES[side]))
    return Binding(prediction.including(*extra), params, columns, note.get("ids"))


def _with_histories(fitted: Prediction, histories: BlockMatrix) -> Prediction:
    """The fitted items and table, with these users in place of the fitted ones."""
    if fitted.settings.axis == 0:
        raise R4tingsError(
            "A table of users has no row for a new history. Use NeighborModel.recommend, which measures it."
        )
    fitted = fitted.including(items=[histories.ids[1]])
    profile, counts = fitted.profile, histories.counts[0]
    histories = histories.widened([histories.ids[0], fitted.ratings.ids[1]])
    biases = partial(user_biases, mean=profile.mean, items=profile.traits[1].bias, damping=profile.bias_damping)
    users, _ = histories.sweep(lambda block: (biases(block), np.zeros(0)))
    return replace(fitted, ratings=histories, profile=profile.with_users(counts, users))
