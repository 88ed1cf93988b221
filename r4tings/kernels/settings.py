"""A predictor's settings, as the kernels read them."""

from dataclasses import dataclass
from enum import StrEnum, auto

from r4tings.choices import ColdStartStrategy, RankBy, WeightedAverage


class TableKind(StrEnum):
    """What a similarity table's rows mean, which decides how far ranking trusts them."""

    COUNTED = auto()
    PLAIN = auto()
    LEARNED = auto()


@dataclass(frozen=True)
class Settings:
    """See `NeighborPredictor`. `axis` is the group's."""

    axis: int
    kind: TableKind
    average: WeightedAverage
    k: int
    min_neighbors: int
    min_similarity: float
    amplification: float
    damping: float
    clip: bool
    cold_start: ColdStartStrategy
    rank_by: RankBy
    idf: bool
