"""Cosine similarity."""

from collections.abc import Sequence

from r4tings.kernels.simd.expression import Operand, Value
from r4tings.recipe.measure import cosine
from r4tings.stages.similarity import SimilarityMeasurer


class CosineSimilarityMeasurer(SimilarityMeasurer):
    """Σxy / (√Σx² √Σy²): the cosine of the angle between two members' ratings.

    Reads `user, item, rating`, or the normalizer's column if there is one, and gives
    `lhs, rhs, similarity, support`. A null is missing. A pair with a norm of zero has no row.

    >>> table = CosineSimilarityMeasurer().setIds("u4").transform(ratings)
    >>> round(table.where("rhs = 'u1'").first()["similarity"], 7)
    0.9478988
    """

    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        return x * y, x * x, y * y

    def close(self, *sums: Value) -> Operand:
        return cosine(*sums)
