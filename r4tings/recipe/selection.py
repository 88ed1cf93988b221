"""Which users and items a predictor answers for."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from r4tings.errors import R4tingsWarning
from r4tings.kernels.core.arrays import Mask
from r4tings.kernels.core.ids import SIDES, Ids, among, listed
from r4tings.recipe.steps import Predicting


@dataclass(frozen=True)
class Selection:
    """For each axis: the lists that an id must be in, and the ids that were `named` and are answered even if unknown.

    `blocked` items are never answered for.
    """

    required: Sequence[Sequence[Ids]]
    named: Sequence[Ids]
    blocked: Ids

    @staticmethod
    def of(
        step: Predicting, types: Sequence[pa.DataType], items: Ids, group: int, measured: Sequence[Any] | None
    ) -> "Selection":
        """From a predictor's lists, and from the ids of axis `group` that its table was `measured` for, if only some.

        `types` are those of the user and item ids, and `items` are the items that have ratings.
        """

        def array(axis: int, ids: Sequence[Any] | None) -> Ids:
            return listed(list(ids or ()), types[axis], SIDES[axis])

        lists = [(step.rank_for.axis, step.ids), (1, step.allowed_items), (group, measured)]
        required = [[array(axis, ids) for side, ids in lists if side == axis and ids is not None] for axis in (0, 1)]
        named = [array(axis, step.ids if axis == step.rank_for.axis else None) for axis in (0, 1)]
        blocked = array(1, step.blocked_items)
        if len(blocked) and not among(items.cast(types[1]), blocked).any():
            message = (
                f"None of blockedItems, such as {blocked[0].as_py()!r}, is a known item. Check how they are written."
            )
            warnings.warn(message, R4tingsWarning, stacklevel=2)
        return Selection(required, named, blocked)

    def narrowed(self, axis: int, ids: Ids) -> "Selection":
        """This selection with these ids of `axis` named, and no others answered for."""
        required = [[*lists, ids] if side == axis else lists for side, lists in enumerate(self.required)]
        return Selection(required, [ids if side == axis else own for side, own in enumerate(self.named)], self.blocked)

    def mask(self, axis: int, ids: Ids) -> Mask:
        """Which of these ids of `axis` are answered for."""
        wanted = ~among(ids, self.blocked) if axis and len(self.blocked) else np.ones(len(ids), bool)
        for required in self.required[axis]:
            wanted &= among(ids, required)
        return wanted

    def most(self, axis: int, known: int) -> int:
        """At most how many ids of `axis` are answered for, if this many have ratings."""
        return min([known + len(self.named[axis]), *map(len, self.required[axis])])
