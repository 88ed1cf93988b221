"""The extended Jaccard (Tanimoto) coefficient."""

from collections.abc import Sequence

from r4tings.kernels.simd.expression import Operand, Value, snap
from r4tings.stages.similarity import SimilarityMeasurer


class ExtendedJaccardSimilarityMeasurer(SimilarityMeasurer):
    """Σxy / (Σx² + Σy² − Σxy): Jaccard for values other than 0 and 1.

    >>> table = ExtendedJaccardSimilarityMeasurer().transform(ratings)
    >>> round(table.where("lhs = 'u4' and rhs = 'u5'").first()["similarity"], 7)
    0.826087
    """

    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        return x * y, x * x + y * y

    def close(self, *sums: Value) -> Operand:
        xy, squares = sums
        return snap(xy / (squares - xy), 1)
