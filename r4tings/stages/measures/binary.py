"""The base of measures that are defined on 0 and 1 only."""

from r4tings.errors import R4tingsError
from r4tings.kernels.normalization import AnyMatrix
from r4tings.kernels.sparse import Sparse
from r4tings.stages.similarity import SimilarityMeasurer


class BinaryMeasurer(SimilarityMeasurer):
    """Refuses any other value."""

    def prepare(self, values: AnyMatrix) -> AnyMatrix:
        if other := values.fold(_other_value, lambda parts: max(parts)):
            raise R4tingsError(
                f"{type(self).__name__} compares values of 0 and 1, but found {other[0]:g}. Normalize with "
                "method binary_threshold and a threshold first, set implicit=True, or use ExtendedJaccard."
            )
        return values


def _other_value(block: Sparse) -> list[float]:
    others = block.values[(block.values != 0) & (block.values != 1)]
    return [others.max()] if len(others) else []
