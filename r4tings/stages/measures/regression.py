"""Learned weights."""

from typing import Any

from r4tings.choices import Group
from r4tings.recipe.steps import Regressing, from_params
from r4tings.stages.measurer import Measurer
from r4tings.stages.params import Getter, Option, Setter, checks


class RegressionSimilarityMeasurer(Measurer):
    """Weights that best rebuild an item's ratings from its candidates': argmin ‖r_t − R_c w‖² + λ‖w‖².

    The candidates are its `maxNeighbors` best by zero-imputed cosine. Ratings are divided by the
    largest, and a missing one is 0. It reads the raw ratings even after a normalizer. The table is
    for ranking: it is not symmetric, may hold negative weights, and does not lower RMSE.
    The weights are both its `similarity` and a fifth column, `weight`, by which a predictor knows them.

    >>> table = RegressionSimilarityMeasurer(regParam=1).transform(ratings)
    >>> NeighborPredictor(topN=1).transform(table).count()
    5
    """

    group: Option[str] = Option(
        "item", checks.one_of([Group.USER, Group.ITEM]), "Whether users or items are regressed."
    )
    maxNeighbors: Option[int] = Option(100, checks.whole(1, 2000), "How many candidates each is regressed on.")  # type: ignore[assignment]

    regParam: Option[float] = Option(100.0, checks.number(above=0), "λ, the ridge penalty.")
    setRegParam, getRegParam = Setter(regParam), Getter(regParam)

    def _step(self, params: dict[str, Any]) -> Regressing:
        return from_params(Regressing, params)
