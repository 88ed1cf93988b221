"""Similarity in a reduced space."""

from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.choices import Fill, LatentMethod
from r4tings.engine.columns import beside
from r4tings.engine.workers import Batches
from r4tings.kernels.core.matrix import Block
from r4tings.kernels.similarity.numbered import Numbered
from r4tings.recipe.steps import Reducing, from_params
from r4tings.stages.measurer import Measurer
from r4tings.stages.params import Getter, Option, Setter, checks
from r4tings.stages.params.mixins import HasSeed
from r4tings.stages.support import handoff
from r4tings.steps.reducing import reduce_rows


class LatentSimilarityMeasurer(Measurer, HasSeed):
    """The cosine of two members' `rank` dense numbers, defined even if they have nothing in common.

    `svd` fills missing cells with a mean and projects on the top eigenvectors of FᵀF. `pca` does so
    after centering F's columns. `unbiased` fills nothing: it estimates each covariance from
    co-observed entries and averages a member's projection over its own. `support` is null.

    >>> LatentSimilarityMeasurer(rank=2).vectors(ratings).columns
    ['user', 'vector']
    """

    maxNeighbors: Option[int] = Option(
        100, checks.whole(1), "How many rows each lhs keeps. The number of members keeps all."
    )  # type: ignore[assignment]

    method: Option[str] = Option("svd", checks.one_of(LatentMethod), "svd, pca or unbiased.")
    setMethod, getMethod = Setter(method), Getter(method)

    rank: Option[int] = Option(30, checks.whole(1, 1000), "The number of dimensions.")
    setRank, getRank = Setter(rank), Getter(rank)

    fill: Option[str] = Option(
        "row", checks.one_of(Fill), "Fill with the member's own mean (row) or the other side's (column)."
    )
    setFill, getFill = Setter(fill), Getter(fill)

    maxIter: Option[int] = Option(
        5, checks.whole(2, 1000), "Passes over the ratings, where they are too many to decompose exactly."
    )
    setMaxIter, getMaxIter = Setter(maxIter), Getter(maxIter)

    def vectors(self, ratings: DataFrame) -> DataFrame:
        """Each member's id and its `vector`."""
        ratings, columns = self.ratingsOf(ratings)
        step = self._step(self.allValues() | vars(columns))
        packed, name = handoff.ratings_in(ratings, columns, step.num_blocks), columns.ids[step.group.axis]
        reduced, _ = reduce_rows(
            Numbered.of(packed.values(packed.compared(step.rating_col), 1 - step.group.axis)), step
        )
        schema = pa.schema({"id": reduced.members.type, "vector": pa.list_(pa.float64())})

        def rows(block: Block) -> Batches:
            vectors = pa.ListArray.from_arrays(block.entries.indptr, block.entries.values)
            return [pa.record_batch([block.ids, vectors], schema=schema)]

        return reduced.matrix.rows(rows, schema).toDF(name, *beside(["vector"], [name]))

    def _step(self, params: dict[str, Any]) -> Reducing:
        return from_params(Reducing, params)
