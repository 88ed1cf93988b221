"""The simple matching coefficient."""

from collections.abc import Sequence

from r4tings.kernels.simd.expression import Operand, Value, snap
from r4tings.stages.similarity import SimilarityMeasurer


class SimpleMatchingSimilarityMeasurer(SimilarityMeasurer):
    """On 0/1 values: the entries where the two agree, over those compared.

    >>> table = SimpleMatchingSimilarityMeasurer().transform(likes)
    >>> round(table.where("lhs = 'u4' and rhs = 'u5'").first()["similarity"], 7)
    0.5
    """

    binary = True

    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        return x * y, x + y, 1

    def close(self, *sums: Value) -> Operand:
        both, ones, n = sums
        return snap(1 - (ones - 2 * both) / n, 1)
