"""The base of every measure that is a few sums over ratings and a closing formula."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from r4tings.choices import Group
from r4tings.kernels.core.matrix import AnyMatrix
from r4tings.kernels.simd.expression import Operand, Value
from r4tings.recipe.measure import Comparing, Measure
from r4tings.recipe.steps import from_params
from r4tings.stages.measurer import Measurer
from r4tings.stages.params import Getter, Option, Setter, checks


class SimilarityMeasurer(Measurer):
    """Subclass this to add a measure: give it `terms` and `close`.

    Sums run over the ratings that a pair has in common, or with `imputeZero` over those that
    either has. A pair with nothing in common, or whose value is not finite, has no row.
    """

    binary: ClassVar[bool] = False
    """Whether the measure is defined on 0 and 1 only, so that any other value is refused."""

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

    cutShrinkage: Option[float] = Option(
        100.0,
        checks.number(0),
        "κ: with no significance or shrinkage, a co-rated maxNeighbors keeps the rows with the highest "
        "similarity × support / (support + κ), since two ratings in common easily give a similarity of 1.",
    )
    setCutShrinkage, getCutShrinkage = Setter(cutShrinkage), Getter(cutShrinkage)

    @abstractmethod
    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        """What to sum, for one member's rating x and the other's y. The term 1 counts the entries."""

    @abstractmethod
    def close(self, *sums: Any) -> Operand:
        """The similarity, from the sum of each term."""

    def centering(self) -> Group | None:
        """The group whose mean is taken off each value before the comparison, if any."""
        return None

    def prepare(self, values: AnyMatrix) -> AnyMatrix:
        """The values to compare: checked if the measure is `binary`, and centered. Override it to do more."""
        return self.measure().prepare(values)

    def measure(self) -> Measure:
        """This measure as data, which a saved model keeps."""
        return Measure.trace(
            type(self).__name__, self.terms, self.close, centering=self.centering(), binary=self.binary
        )

    def _step(self, params: dict[str, Any]) -> Comparing:
        return from_params(Comparing, params, measure=self.measure(), prepare=self.prepare)
