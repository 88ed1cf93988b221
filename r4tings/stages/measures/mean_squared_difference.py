"""Mean squared difference."""

from collections.abc import Sequence

from r4tings.kernels.simd.expression import Operand, Value
from r4tings.stages.similarity import SimilarityMeasurer


class MeanSquaredDifferenceSimilarityMeasurer(SimilarityMeasurer):
    """1 / (1 + the mean of (x − y)²).

    >>> table = MeanSquaredDifferenceSimilarityMeasurer().transform(ratings)
    >>> round(table.where("lhs = 'u4' and rhs = 'u5'").first()["similarity"], 7)
    0.2857143
    """

    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        return (x - y) * (x - y), 1

    def close(self, *sums: Value) -> Operand:
        squares, n = sums
        return n / (n + squares)
