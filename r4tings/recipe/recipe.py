"""A whole recommender: its steps, in the order in which they run."""

from collections.abc import Sequence
from dataclasses import dataclass

from r4tings.kernels.core.matrix import AnyMatrix
from r4tings.recipe.ratings import PackedRatings
from r4tings.recipe.steps import Cleaning, Clustering, Measuring, Normalizing, Predicting, RatingColumns

TABLES = ("similarities", "other_similarities")
"""What the first measurer's table and the second's are called."""

AnyStep = Cleaning | Normalizing | Clustering | Measuring | Predicting


def is_timed(step: AnyStep) -> bool:
    """Whether a step has a half-life."""
    return bool(getattr(step, "half_life", None) or getattr(step, "trend_half_life", None))


@dataclass(frozen=True)
class Recipe:
    """What the job, the Estimator and `OnlineModel` run. In a stock Pipeline, each stage runs its own step."""

    columns: RatingColumns
    cleanings: Sequence[Cleaning]
    preparations: Sequence[Normalizing | Clustering]
    measurings: Sequence[Measuring]
    predicting: Predicting

    @staticmethod
    def of(columns: RatingColumns, steps: Sequence[AnyStep]) -> "Recipe":
        """From steps in their order, of which the last predicts."""
        *earlier, predicting = steps
        assert isinstance(predicting, Predicting)
        return Recipe(
            columns,
            [step for step in earlier if isinstance(step, Cleaning)],
            [step for step in earlier if isinstance(step, Normalizing | Clustering)],
            [step for step in earlier if isinstance(step, Measuring)],
            predicting,
        )

    @property
    def timed(self) -> bool:
        """Whether any step needs to know when each rating was given."""
        return any(map(is_timed, self.measurings)) or is_timed(self.predicting)

    def prepared(self, ratings: PackedRatings[AnyMatrix]) -> PackedRatings[AnyMatrix]:
        """The clean ratings after the normalizers and the clusterer."""
        for step in self.preparations:
            ratings = ratings.normalized(step) if isinstance(step, Normalizing) else ratings.clustered(step)
        return ratings
