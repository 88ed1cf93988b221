"""Euclidean similarity."""

from collections.abc import Sequence

from r4tings.kernels.simd.expression import Operand, Value, sqrt
from r4tings.stages.similarity import SimilarityMeasurer


class EuclideanSimilarityMeasurer(SimilarityMeasurer):
    """1 / (1 + √Σ(x − y)²).

    >>> table = EuclideanSimilarityMeasurer().transform(ratings)
    >>> round(table.where("lhs = 'u4' and rhs = 'u5'").first()["similarity"], 7)
    0.309017
    """

    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        return [(x - y) * (x - y)]

    def close(self, *sums: Value) -> Operand:
        return 1 / (1 + sqrt(*sums))
