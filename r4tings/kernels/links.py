"""A block of a similarity table, in the forms that prediction and ranking walk."""

from functools import cached_property

import numpy as np

from r4tings.kernels.arrays import TIE, Floats
from r4tings.kernels.scoring import Candidates
from r4tings.kernels.settings import Settings, TableKind
from r4tings.kernels.sparse import NO_SUPPORT, Sparse

TRUST_SHRINKAGE = 100


class Links:
    """`table` has a row for every member, most similar first; `counts` are their numbers of ratings."""

    def __init__(self, table: Sparse, counts: Floats, settings: Settings) -> None:
        self._table, self._counts, self._settings = table, counts, settings

    @cached_property
    def peers(self) -> Sparse:
        """The rows that may serve in a prediction."""
        least, similarity = self._settings.min_similarity, self._table.values
        return self._table.filter((similarity > least + TIE * abs(least)) & (similarity != 0))

    @cached_property
    def weights(self) -> Floats:
        """The weight of each row of `peers`."""
        similarity, power = self.peers.values, self._settings.amplification
        return similarity if power == 1 else np.sign(similarity) * abs(similarity) ** power

    @cached_property
    def witnesses(self) -> Sparse:
        """The rows that count as evidence in a ranking."""
        if self._settings.kind is TableKind.LEARNED:
            return self._table
        return self._table.filter(self._table.values > 0)

    @cached_property
    def evidence(self) -> Sparse:
        """`witnesses`, each worth its similarity times the trust in it."""
        rows, counts = self.witnesses, np.maximum(self._counts, 1)
        if self._settings.kind is TableKind.LEARNED:
            return rows._replace(support=NO_SUPPORT)
        trust = np.repeat((counts / counts.max()) ** 0.25, rows.lengths)
        if self._settings.kind is TableKind.COUNTED and len(rows.support):
            scale = 1 / np.sqrt(counts)
            overlap = rows.support * np.repeat(scale, rows.lengths) * scale[rows.columns]
            trust *= np.minimum(overlap, 1) * (rows.support / (rows.support + TRUST_SHRINKAGE))
        return rows._replace(values=rows.values * trust, support=NO_SUPPORT)

    @cached_property
    def candidates(self) -> Candidates:
        """The members as candidates, for the lists of the other axis."""
        return Candidates.of(self.evidence, len(self._counts))
