"""Similarity in a reduced space."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from r4tings.choices import Fill, Group, LatentMethod
from r4tings.engine import workers
from r4tings.engine.blocks import BlockMatrix
from r4tings.engine.leases import attach
from r4tings.engine.plans import Scope
from r4tings.errors import R4tingsError
from r4tings.kernels.arrays import Floats
from r4tings.kernels.dense import DenseSearch
from r4tings.kernels.expression import Operand, Value
from r4tings.kernels.formula import Rules
from r4tings.kernels.normalization import Normalization
from r4tings.kernels.products import times
from r4tings.kernels.reduction import Filled, as_rows, top_eigenvectors
from r4tings.kernels.settings import TableKind
from r4tings.kernels.sparse import Sparse
from r4tings.stages import checks
from r4tings.stages.base import HasSeed
from r4tings.stages.columns import beside
from r4tings.stages.measurer import Measurer
from r4tings.stages.params import Getter, Option, Setter
from r4tings.stages.similarity import SimilarityMeasurer


class LatentSimilarityMeasurer(Measurer, HasSeed):
    """The cosine of two members' `rank` dense numbers, defined even if they have nothing in common.

    `svd` fills missing cells with a mean and projects on the top eigenvectors of FᵀF. `pca` does so
    after centering F's columns. `unbiased` fills nothing: it estimates each covariance from
    co-observed entries and averages a member's projection over its own. `support` is null.

    >>> LatentSimilarityMeasurer(rank=2).vectors(ratings).columns
    ['user', 'vector']
    """

    tableKind: ClassVar[TableKind] = TableKind.PLAIN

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
        columns = self.ratingColumnsOf(ratings)
        reduced, _ = self._reduce(self._values(ratings, columns)[0])
        ids, blocks, name = reduced.ids[0], reduced.blocks(), columns.ids[self.axis]
        schema = pa.schema({"id": ids.type, "vector": pa.list_(pa.float64())})

        def rows(block: Sparse) -> pa.RecordBatch:
            return pa.record_batch(
                [ids.take(block.rows), pa.ListArray.from_arrays(block.indptr, block.values)], schema=schema
            )

        frame = workers.emit(reduced.parcels, lambda batches: map(rows, blocks(batches)), schema)
        return attach(frame.toDF(name, *beside(["vector"], [name])), reduced)

    def _measure(self, values: BlockMatrix, scope: Scope) -> BlockMatrix:
        (reduced, typical_norm), rank, least = self._reduce(values), self.getRank(), self.getMinSimilarity()
        members = reduced.shape[0]
        search = DenseSearch(
            rank, 1e-9 * typical_norm, Rules().min_similarity if least is None else least, self.valueOf("maxNeighbors")
        )
        return self._search(
            reduced, 0, np.full(members, float(rank)), scope, rank * members * (members - 1) / 2, search
        )

    def _reduce(self, values: BlockMatrix) -> tuple[BlockMatrix, float]:
        """The members' vectors, and how long a typical one is."""
        rank, method = self.getRank(), self.getMethod()
        if rank > min(values.shape):
            raise R4tingsError(
                f"rank is {rank}, but {values.shape[0]:,} users and {values.shape[1]:,} items have at most "
                f"{min(values.shape)} dimensions. Lower rank."
            )
        matrix = values.by(self.axis)
        height, width = matrix.shape
        if method == LatentMethod.UNBIASED:
            _, basis = top_eigenvectors(self._covariance(matrix), width, width, rank, self.getMaxIter(), self.getSeed())
            averaged = matrix.mapped(
                lambda block: as_rows(block, times(block, basis) / np.maximum(block.lengths, 1)[:, None])
            )
            overall = matrix.stats[1].overall
            return averaged, float(abs(overall.mean[0]) + overall.deviation[0]) / width
        filled = Filled.fit(matrix, Fill(self.getFill()), centered=method == LatentMethod.PCA)
        energy, basis = top_eigenvectors(
            partial(filled.gram, matrix), width, min(height, width), rank, self.getMaxIter(), self.getSeed()
        )
        return matrix.mapped(lambda block: as_rows(block, filled.times(block, basis))), float(
            np.sqrt(abs(energy[0]) / height)
        )

    def _covariance(self, matrix: BlockMatrix) -> Callable[[Floats], Floats]:
        """Multiplication by the columns' covariances. Those are a table of their own, kept in blocks."""
        columns, width = matrix.stats[1], matrix.shape[1]
        everyone = Scope.everyone(width)
        measurer = _Covariance(group="item", minSupport=1, numBlocks=self.getNumBlocks(), force=self.getForce())
        table = measurer._measure(Normalization(group=Group.ITEM)(matrix), everyone)
        variances = columns.deviation**2 * (columns.count - 1) / np.maximum(columns.count, 1)
        return lambda basis: (
            table.sweep(lambda block: (times(block, basis), np.zeros(0)))[0] + variances[:, None] * basis
        )


class _Covariance(SimilarityMeasurer):
    def terms(self, x: Value, y: Value) -> Sequence[Operand]:
        return x * y, 1

    def close(self, *sums: Value) -> Operand:
        return sums[0] / sums[1]
