"""The base of every measure that is a few sums over ratings and a closing formula."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from r4tings.engine.blocks import BlockMatrix
from r4tings.engine.plans import Scope
from r4tings.errors import R4tingsWarning
from r4tings.kernels.comparison import Comparison
from r4tings.kernels.expression import Operand, Value
from r4tings.kernels.formula import Formula, Rules
from r4tings.kernels.lists import ALL
from r4tings.kernels.matrix import Matrix
from r4tings.kernels.normalization import AnyMatrix
from r4tings.stages import checks
from r4tings.stages.measurer import Measurer
from r4tings.stages.params import Getter, Option, Setter

CUT_SHRINKAGE = 100.0
"""Two ratings in common easily give a similarity of 1, and a plain cut would keep only such pairs."""


class SimilarityMeasurer(Measurer):
    """Subclass this to add a measure: give it `terms` and `close`.

    Sums run over the ratings that a pair has in common, or with `imputeZero` over those that
    either has. A pair with nothing in common, or whose value is not finite, has no row.
    """

    imputeZero: Option[bool] = Option(
        False, checks.flag, "Count a rating that only one of the pair has as 0 for the other."
    )
    setImputeZero, getImputeZero = Setter(imputeZero), Getter(imputeZero)

    idf: Option[bool] = Option(False, checks.flag, "Weigh each entry by log(members / members who have it).")
    setIdf, getIdf = Setter(idf), Getter(idf)

    minSupport: Option[int | None] = Option(
        None, checks.whole(0), "A pair with fewer ratings in common scores 0. By default 2, or 1 with imputeZero."
    )
    setMinSupport, getMinSupport = Setter(minSupport), Getter(minSupport)

    significance: Option[float | None] = Option(None, checks.number(above=0), "β: multiply by min(support, β) / β.")
    setSignificance, getSignificance = Setter(significance), Getter(significance)

    shrinkage: Option[float] = Option(0.0, checks.number(0), "λ: multiply by support / (support + λ).")
    setShrinkage, getShrinkage = Setter(shrinkage), Getter(shrinkage)

    @abstractmethod
    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        """What to sum, for one member's rating x and the other's y. The term 1 counts the entries."""

    @abstractmethod
    def close(self, *sums: Any) -> Operand:
        """The similarity, from the sum of each term."""

    def prepare(self, values: AnyMatrix) -> AnyMatrix:
        """The values to compare. A measure may center them here, or refuse them."""
        return values

    def comparison(self, values: Matrix) -> Comparison:
        """This measure with its options, for these values."""
        impute, keep, least = self.getImputeZero(), self.getMaxNeighbors(), self.getMinSimilarity()
        weights = np.ones(values.shape[1 - self.axis])
        if self.getIdf():
            members = np.count_nonzero(values.stats[self.axis].count)
            weights = np.log(max(members, 1) / np.maximum(values.stats[1 - self.axis].count, 1))
        shrunk = self.isSet("significance") or self.isSet("shrinkage")
        support = self.getMinSupport()
        rules = Rules(
            float((1 if impute else 2) if support is None else support),
            self.getSignificance() or 1.0,
            self.getShrinkage(),
            Rules().min_similarity if least is None else least,
            CUT_SHRINKAGE if keep and not impute and not shrunk else 0.0,
        )
        return Comparison(Formula.trace(self.terms, self.close, impute, self.getIdf()), rules, weights, keep or ALL)

    def _measure(self, values: BlockMatrix, scope: Scope) -> BlockMatrix:
        prepared, counts = self.prepare(values), values.counts
        if prepared.blank:
            warnings.warn(
                "Centering left nothing to compare, because the ratings are all the same within each "
                "group. For such data, leave the normalizer out and use cosine or Jaccard with imputeZero.",
                R4tingsWarning,
                stacklevel=4,
            )
        degrees = counts[1 - self.axis]
        work = float(degrees @ (degrees - 1)) / 2
        search = self.comparison(prepared)
        if self.axis == 1:
            prepared, order = prepared.renumbered()
            search = replace(search, weights=search.weights[order])
        return self._search(prepared, self.axis, np.maximum(counts[self.axis], 1), scope, work, search)
