"""A predictor's settings, as the kernels read them."""

from dataclasses import dataclass

from r4tings.choices import ColdStartStrategy, RankBy, WeightedAverage
from r4tings.errors import R4tingsError


@dataclass(frozen=True)
class Settings:
    """The Params of `NeighborPredictor` that decide a cell's prediction and its score."""

    weighted_average: WeightedAverage
    k: int
    min_neighbors: int
    min_similarity: float
    amplification: float
    damping: float
    clip: bool
    cold_start_strategy: ColdStartStrategy
    rank_by: RankBy
    idf: bool
    trust_shrinkage: float = 100.0
    trust_exponent: float = 0.25
    trend_weight: float = 0.0

    @property
    def falls_back(self) -> bool:
        """Whether a cold cell gets the bias estimate, and a short list the popular candidates."""
        return self.cold_start_strategy is ColdStartStrategy.FALLBACK

    def __post_init__(self) -> None:
        if self.min_neighbors > self.k:
            raise R4tingsError(
                f"minNeighbors ({self.min_neighbors}) is more than k ({self.k}), "
                "so every cell would be a cold start. Lower it."
            )
        if self.min_similarity < 0 and self.weighted_average in (WeightedAverage.SIMPLE, WeightedAverage.VOTE):
            raise R4tingsError(
                f"weightedAverage '{self.weighted_average}' has no center to reflect a negative peer about. "
                "Use mean_centering, z_score or baseline, or keep minSimilarity at 0 or above."
            )
