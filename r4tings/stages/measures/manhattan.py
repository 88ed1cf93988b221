"""Manhattan similarity."""

from collections.abc import Sequence

from r4tings.kernels.simd.expression import Operand, Value
from r4tings.stages.similarity import SimilarityMeasurer


class ManhattanSimilarityMeasurer(SimilarityMeasurer):
    """1 / (1 + Σ|x − y|).

    >>> table = ManhattanSimilarityMeasurer().transform(ratings)
    >>> round(table.where("lhs = 'u4' and rhs = 'u5'").first()["similarity"], 7)
    0.25
    """

    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        return [abs(x - y)]

    def close(self, *sums: Value) -> Operand:
        (distance,) = sums
        return 1 / (1 + distance)
