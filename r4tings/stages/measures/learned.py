"""The default job's table: learned weights for lists, and similarities for ratings, from one search."""

from typing import Any

from r4tings.choices import Group
from r4tings.recipe.measure import Learning
from r4tings.recipe.steps import from_params
from r4tings.stages.measures.cosine import CosineSimilarityMeasurer
from r4tings.stages.params import Getter, Option, Setter, checks
from r4tings.stages.params.mixins import HasPreferences


class LearnedSimilarityMeasurer(CosineSimilarityMeasurer, HasPreferences):
    """Weights that best rebuild an item's column from its candidates', for stars, counts or clicks alike.

        (G_CC + diag(regParam + dropout · G_jj)) w = G_Ct,    G = Vᵀ diag(n_u^−activityExponent) V

    V holds each value's preference, which follows from its percentile. Item t's candidates C are its `maxNeighbors`
    nearest by the cosine of G. The table is `lhs, rhs, similarity, support, weight`. Lists are ranked by `weight`.
    Ratings are predicted by `similarity`: the cosine of the normalized ratings, under the Params of
    `CosineSimilarityMeasurer`, or without such ratings the cosine of G.

    >>> LearnedSimilarityMeasurer().transform(ratings).columns
    ['lhs', 'rhs', 'similarity', 'support', 'weight']
    """

    group: Option[str] = Option(
        "item", checks.one_of([Group.USER, Group.ITEM]), "Whether users or items are regressed."
    )
    maxNeighbors: Option[int] = Option(100, checks.whole(1, 2000), "How many candidates each is regressed on.")  # type: ignore[assignment]
    imputeZero: Option[bool] = Option(True, checks.flag, "In the similarity, count a missing normalized rating as 0.")
    shrinkage: Option[float] = Option(25.0, checks.number(0), "λ: multiply the similarity by support / (support + λ).")

    regParam: Option[float] = Option(30.0, checks.number(above=0), "The ridge penalty that every candidate has.")
    setRegParam, getRegParam = Setter(regParam), Getter(regParam)

    dropout: Option[float] = Option(0.3, checks.number(0), "The penalty that grows with a candidate's popularity.")
    setDropout, getDropout = Setter(dropout), Getter(dropout)

    activityExponent: Option[float] = Option(
        0.5, checks.number(0, most=2), "A user with n entries weighs n to the minus this, so the heaviest do not rule."
    )
    setActivityExponent, getActivityExponent = Setter(activityExponent), Getter(activityExponent)

    def _step(self, params: dict[str, Any]) -> Learning:
        return from_params(Learning, params, measure=self.measure(), prepare=self.prepare)
