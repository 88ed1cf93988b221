"""Rows of a similarity table, in the forms that predicting and ranking walk."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from r4tings.kernels.core.arrays import TIE, Floats, codes
from r4tings.kernels.core.candidates import Candidates
from r4tings.kernels.core.ids import Ids, lookup
from r4tings.kernels.core.matrix import Block, rearranged
from r4tings.kernels.core.packing import numbers
from r4tings.kernels.core.sparse import NO_SUPPORT, Sparse, stack
from r4tings.kernels.core.top_k import best
from r4tings.kernels.predict.profile import MemberProfile
from r4tings.kernels.predict.settings import Settings


class Neighbors:
    """`table` has a row for every member, with its neighbors most similar first.

    `learned` is None, or a learned weight for each entry.
    """

    def __init__(self, table: Sparse, learned: Floats | None, fitted: MemberProfile, settings: Settings) -> None:
        self._table, self.learned, self._fitted, self._settings = table, learned, fitted, settings

    @staticmethod
    def of(blocks: Sequence[Block], members: Ids, fitted: MemberProfile, settings: Settings) -> "Neighbors":
        """From blocks of a table whose columns are the codes of `members`. The other members get no neighbors."""
        rows = [lookup(block.ids, members) for block in blocks]
        parts = [block.entries.recode(own, None) for block, own in zip(blocks, rows, strict=True)]
        weights = [block.extra["weight"].to_numpy() for block in blocks if block.extra is not None]
        learned = None
        if weights:
            filled = (part for part, block in zip(parts, blocks, strict=True) if block.extra is not None)
            valued = [part._replace(values=np.array(own)) for part, own in zip(filled, weights, strict=True)]
            learned = stack(valued, len(members)).values
        return Neighbors(stack(parts, len(members)), learned, fitted, settings)

    @cached_property
    def peers(self) -> Sparse:
        """The rows that may serve in a prediction."""
        least, similarity = self._settings.min_similarity, self._table.values
        return self._table.filter((similarity > least + TIE * abs(least)) & (similarity != 0))

    @cached_property
    def weights(self) -> Floats:
        """What each entry of `peers` weighs in a prediction."""
        similarity, power = self.peers.values, self._settings.amplification
        return similarity if power == 1 else np.sign(similarity) * abs(similarity) ** power

    @cached_property
    def witnesses(self) -> Sparse:
        """The rows that count as evidence in a ranking."""
        return self._table.filter(self._table.values > 0) if self.learned is None else self._table

    @cached_property
    def evidence(self) -> Sparse:
        """`witnesses`, each worth its learned weight, or else its similarity times the trust in it."""
        rows, counts = self.witnesses, np.maximum(self._fitted.members.ratings, 1)
        if self.learned is not None:
            return rows._replace(values=self.learned, support=NO_SUPPORT)
        trust = np.repeat((counts / counts.max()) ** self._settings.trust_exponent, rows.lengths)
        if len(rows.support):
            scale = 1 / np.sqrt(counts)
            overlap = rows.support * np.repeat(scale, rows.lengths) * scale[rows.columns]
            shrunk = rows.support / np.maximum(abs(rows.support) + self._settings.trust_shrinkage, 1e-300)
            trust *= np.where(rows.support < 0, 1, np.minimum(overlap, 1) * shrunk)
        return rows._replace(values=rows.values * trust, support=NO_SUPPORT)

    @cached_property
    def candidates(self) -> Candidates:
        """The members as candidates, for the lists of the other axis."""
        fitted, settings = self._fitted, self._settings
        trend = None if fitted.row_axis else settings.trend_weight * fitted.members.popularity
        return Candidates.of(self.evidence, fitted.members.ratings / max(fitted.rows, 1), trend, settings.falls_back)


def extra_columns(names: Sequence[str], similarity: str, learned: bool) -> dict[str, str]:
    """Which of a table's columns hold its `support` and its learned `weight`, if it has them.

    A table that is known to be `learned`, but has no weight column, has its weights as its similarities.
    """
    weight = "weight" if "weight" in names and similarity != "weight" else similarity if learned else None
    return {role: name for role, name in (("support", "support"), ("weight", weight)) if name and name in names}


def table_block(block: Block, members: Ids) -> Block:
    """A block that was packed from a table's rows, as `Neighbors` reads it: no self pairs, most similar first.

    The packed block has the table's `extra_columns`. A support that is null becomes -1: it was not counted.
    """
    own = lookup(block.ids, members)
    entries, extra = rearranged(
        block.entries, block.extra, lambda rows: best(rows.filter(own[rows.entry_rows()] != rows.columns))
    )
    given = {} if extra is None else {name: numbers(extra[name], ()).to_numpy() for name in extra.column_names}
    support = codes(np.nan_to_num(given["support"], nan=-1).clip(-1, 2**31 - 1)) if "support" in given else NO_SUPPORT
    learned = pa.table({"weight": np.nan_to_num(given["weight"])}) if "weight" in given else None
    return Block(block.number, block.ids, entries._replace(support=support), learned)
