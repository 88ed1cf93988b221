"""The Jaccard index."""

from collections.abc import Sequence

from r4tings.kernels.simd.expression import Operand, Value
from r4tings.stages.similarity import SimilarityMeasurer


class JaccardSimilarityMeasurer(SimilarityMeasurer):
    """On 0/1 values: the entries where both have a 1, over those where either has.

    >>> table = JaccardSimilarityMeasurer().transform(likes)
    >>> round(table.where("lhs = 'u4' and rhs = 'u5'").first()["similarity"], 7)
    0.5
    """

    binary = True

    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        return x * y, x + y

    def close(self, *sums: Value) -> Operand:
        both, ones = sums
        return both / (ones - both)
