"""Adjusted cosine."""

from r4tings.choices import Group
from r4tings.stages.measures.cosine import CosineSimilarityMeasurer


class AdjustedCosineSimilarityMeasurer(CosineSimilarityMeasurer):
    """The cosine after centering on the other axis: for items, each rating less its user's mean.

    >>> table = AdjustedCosineSimilarityMeasurer(group="item").transform(textbook)
    >>> round(table.where("lhs = 1 and rhs = 2").first()["similarity"], 7)
    0.7350832
    """

    def centering(self) -> Group:
        return Group.USER if self.getGroup() == Group.ITEM else Group.ITEM
