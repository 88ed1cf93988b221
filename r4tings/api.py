"""Every public name. Import them from `r4tings`."""

from r4tings.choices import ColdStartStrategy as ColdStartStrategy
from r4tings.choices import Fill as Fill
from r4tings.choices import Group as Group
from r4tings.choices import LatentMethod as LatentMethod
from r4tings.choices import Means as Means
from r4tings.choices import NormalizationMethod as NormalizationMethod
from r4tings.choices import RankBy as RankBy
from r4tings.choices import WeightedAverage as WeightedAverage
from r4tings.errors import R4tingsError as R4tingsError
from r4tings.errors import R4tingsWarning as R4tingsWarning
from r4tings.stages.display import rating_matrix as rating_matrix
from r4tings.stages.display import similarity_matrix as similarity_matrix
from r4tings.stages.measures.cosine import CosineSimilarityMeasurer as CosineSimilarityMeasurer
from r4tings.stages.normalizer import RatingNormalizer as RatingNormalizer
from r4tings.stages.predictor import NeighborPredictor as NeighborPredictor
from r4tings.stages.similarity import SimilarityMeasurer as SimilarityMeasurer
