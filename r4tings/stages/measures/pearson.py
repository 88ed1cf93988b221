"""Pearson correlation."""

from collections.abc import Sequence

from r4tings.choices import Group, Means
from r4tings.kernels.simd.expression import Operand, Value, snap
from r4tings.recipe.measure import cosine
from r4tings.stages.measures.cosine import CosineSimilarityMeasurer
from r4tings.stages.params import Getter, Option, Setter, checks


class PearsonSimilarityMeasurer(CosineSimilarityMeasurer):
    """The cosine of two members' ratings, each less its own mean. A flat profile has no rows.

    >>> table = PearsonSimilarityMeasurer().transform(textbook)
    >>> round(table.where("lhs = 1 and rhs = 3").first()["similarity"], 7)
    0.8944272
    """

    means: Option[str] = Option(
        "all", checks.one_of(Means), "Each mean is of all the member's ratings, or of the entries compared (corated)."
    )
    setMeans, getMeans = Setter(means), Getter(means)

    def centering(self) -> Group | None:
        # Co-rated means undo any shift, and centered values lose less to rounding. Imputed zeros do not shift.
        return None if self.getMeans() == Means.CORATED and self.getImputeZero() else Group(self.getGroup())

    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        return (*super().terms(x, y), *((x, y, 1) if self.getMeans() == Means.CORATED else ()))

    def close(self, *sums: Value) -> Operand:
        if self.getMeans() == Means.ALL:
            return cosine(*sums)
        xy, xx, yy, x, y, n = sums
        return cosine(n * xy - x * y, snap(n * xx - x * x, n * xx), snap(n * yy - y * y, n * yy))
