"""Every public name. Import them from `r4tings`."""

from r4tings.bundled import EXAMPLE_RATINGS as EXAMPLE_RATINGS
from r4tings.bundled import TEXTBOOK_RATINGS as TEXTBOOK_RATINGS
from r4tings.choices import ColdStartStrategy as ColdStartStrategy
from r4tings.choices import Fill as Fill
from r4tings.choices import Group as Group
from r4tings.choices import LatentMethod as LatentMethod
from r4tings.choices import Means as Means
from r4tings.choices import NormalizationMethod as NormalizationMethod
from r4tings.choices import RankBy as RankBy
from r4tings.choices import Repeats as Repeats
from r4tings.choices import WeightedAverage as WeightedAverage
from r4tings.errors import ChecksFailed as ChecksFailed
from r4tings.errors import R4tingsError as R4tingsError
from r4tings.errors import R4tingsWarning as R4tingsWarning
from r4tings.evaluation.rating import RatingEvaluator as RatingEvaluator
from r4tings.evaluation.splits import random_split as random_split
from r4tings.evaluation.splits import time_split as time_split
from r4tings.evaluation.splits import user_split as user_split
from r4tings.evaluation.top_n import TopNEvaluator as TopNEvaluator
from r4tings.io.options import ReadOptions as ReadOptions
from r4tings.io.reader import read_ratings as read_ratings
from r4tings.job.run import run_job as run_job
from r4tings.kernels.simd.expression import Value as Value
from r4tings.kernels.simd.expression import if_less as if_less
from r4tings.kernels.simd.expression import maximum as maximum
from r4tings.kernels.simd.expression import minimum as minimum
from r4tings.kernels.simd.expression import snap as snap
from r4tings.kernels.simd.expression import sqrt as sqrt
from r4tings.online import OnlineModel as OnlineModel
from r4tings.session import spark_session as spark_session
from r4tings.stages.cleaner import RatingCleaner as RatingCleaner
from r4tings.stages.clusterer import NeighborClusterer as NeighborClusterer
from r4tings.stages.display import rating_matrix as rating_matrix
from r4tings.stages.display import similarity_matrix as similarity_matrix
from r4tings.stages.measures.adjusted_cosine import AdjustedCosineSimilarityMeasurer as AdjustedCosineSimilarityMeasurer
from r4tings.stages.measures.cosine import CosineSimilarityMeasurer as CosineSimilarityMeasurer
from r4tings.stages.measures.euclidean import EuclideanSimilarityMeasurer as EuclideanSimilarityMeasurer
from r4tings.stages.measures.extended_jaccard import (
    ExtendedJaccardSimilarityMeasurer as ExtendedJaccardSimilarityMeasurer,
)
from r4tings.stages.measures.jaccard import JaccardSimilarityMeasurer as JaccardSimilarityMeasurer
from r4tings.stages.measures.latent import LatentSimilarityMeasurer as LatentSimilarityMeasurer
from r4tings.stages.measures.learned import LearnedSimilarityMeasurer as LearnedSimilarityMeasurer
from r4tings.stages.measures.manhattan import ManhattanSimilarityMeasurer as ManhattanSimilarityMeasurer
from r4tings.stages.measures.mean_squared_difference import (
    MeanSquaredDifferenceSimilarityMeasurer as MeanSquaredDifferenceSimilarityMeasurer,
)
from r4tings.stages.measures.pearson import PearsonSimilarityMeasurer as PearsonSimilarityMeasurer
from r4tings.stages.measures.regression import RegressionSimilarityMeasurer as RegressionSimilarityMeasurer
from r4tings.stages.measures.simple_matching import SimpleMatchingSimilarityMeasurer as SimpleMatchingSimilarityMeasurer
from r4tings.stages.model import NeighborModel as NeighborModel
from r4tings.stages.normalizer import RatingNormalizer as RatingNormalizer
from r4tings.stages.predictor import NeighborPredictor as NeighborPredictor
from r4tings.stages.recommender import NeighborRecommender as NeighborRecommender
from r4tings.stages.similarity import SimilarityMeasurer as SimilarityMeasurer
from r4tings.stages.unified import UnifiedPredictor as UnifiedPredictor
