"""Similarity in a reduced space. Its basis has a few dense numbers for each id of the side that is not compared."""

from collections.abc import Callable
from functools import partial

import numpy as np

from r4tings.choices import Group, LatentMethod
from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.planning import Scope
from r4tings.engine.similarity import Vectors
from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import Floats
from r4tings.kernels.core.matrix import by_axis
from r4tings.kernels.core.products import times
from r4tings.kernels.simd.formula import Rules
from r4tings.kernels.similarity.dense import DenseSearch
from r4tings.kernels.similarity.numbered import Numbered
from r4tings.kernels.similarity.reduction import Filled, as_rows, top_eigenvectors
from r4tings.recipe.measure import Comparing, Measure
from r4tings.recipe.steps import Reducing
from r4tings.steps.searching import compare_columns, run_search


def reduce_rows(values: Numbered[BlockMatrix], step: Reducing) -> tuple[Numbered[BlockMatrix], float]:
    """Each row of `values` as `rank` dense numbers, and how long a typical such vector is."""
    (height, width), rank = values.shape, step.rank
    if rank > min(height, width):
        users, items = by_axis(step.group.axis, height, width)
        raise R4tingsError(
            f"rank is {rank}, but {users:,} users and {items:,} items have at most {min(height, width)} "
            "dimensions. Lower rank."
        )
    if step.method is LatentMethod.UNBIASED:
        _, basis = top_eigenvectors(_covariance(values.matrix, step), width, width, rank, step.max_iter, step.seed)
        averaged = values.mapped(
            lambda block: as_rows(block, times(block, basis) / np.maximum(block.lengths, 1)[:, None])
        )
        overall = values.matrix.summary.columns.overall
        return averaged, float(abs(overall.mean[0]) + overall.deviation[0]) / width
    filled = Filled.fit(values, step.fill, centered=step.method is LatentMethod.PCA)
    gram = partial(filled.gram, values)
    energy, basis = top_eigenvectors(gram, width, min(height, width), rank, step.max_iter, step.seed)
    reduced = values.mapped(lambda block: as_rows(block, filled.times(block, basis)))
    return reduced, float(np.sqrt(abs(energy[0]) / height))


def compare_reduced(values: Numbered[BlockMatrix], scope: Scope, step: Reducing) -> BlockMatrix:
    """The table of cosines between the reduced rows of `values`."""
    (reduced, typical_norm), members, rank = reduce_rows(values, step), values.members, step.rank
    least = Rules().min_similarity if step.min_similarity is None else step.min_similarity
    search = DenseSearch(rank, 1e-9 * typical_norm, least, step.max_neighbors)
    vectors = Vectors(reduced.matrix, members, rank, lambda block: block.numbered(members))
    work = rank * len(members) * (len(members) - 1) / 2
    return run_search(vectors, search, np.full(len(members), float(rank)), work, scope, step)


def _covariance(matrix: BlockMatrix, step: Reducing) -> Callable[[Floats], Floats]:
    """Multiplication by the columns' covariances. Those are a table of their own, kept in blocks."""
    group = Group.USER if step.group is Group.ITEM else Group.ITEM
    measure = Measure.trace("covariance", lambda x, y: (x * y, 1), lambda total, n: total / n, centering=group)
    comparing = Comparing.plain(measure, step, group=group, min_support=1)
    table = Numbered(compare_columns(matrix, Scope.everyone(len(matrix.columns)), comparing), matrix.columns)
    columns = matrix.summary.columns
    variances = columns.deviation**2 * (columns.count - 1) / np.maximum(columns.count, 1)
    return lambda basis: table.sweep(lambda block: (times(block, basis), np.zeros(0)))[0] + variances[:, None] * basis
