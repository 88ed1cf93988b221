"""Planning a neighbor search within the limits, and running the one that sums over ratings."""

import logging

import numpy as np

from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.planning import Demand, Plan, Scope
from r4tings.engine.similarity import Vectors, find_neighbors
from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import Floats
from r4tings.kernels.similarity.comparison import Search
from r4tings.recipe.measure import Comparing
from r4tings.recipe.steps import Measuring
from r4tings.steps import limits

log = logging.getLogger("r4tings")
_ENTRY_BYTES = 12


def run_search(
    vectors: Vectors, search: Search, sizes: Floats, work: float, scope: Scope, step: Measuring
) -> BlockMatrix:
    """The table that a search finds. `sizes` are the vectors' lengths, and `work` is that of comparing them all."""
    members = max(len(sizes), 2)
    demand = Demand(work * scope.pairs() / (members * (members - 1)), min(scope.pairs(), 2 * work))
    rows = min(demand.pairs, search.keep * float(np.count_nonzero(scope.wanted)))
    log.info(
        f"{len(sizes):,} {step.group}s: about {demand.work:,.0f} pairs of ratings to compare, at most {rows:,.0f} rows"
    )
    # A row is shuffled, kept in a snapshot, and written with both its ids.
    size, ratings = rows * (3 * _ENTRY_BYTES + 2 * limits.id_bytes(vectors.members.type)), vectors.matrix.size
    remedy = "Lower maxNeighbors" if step.max_neighbors else "Set maxNeighbors (100 is usual)"
    limits.check_bytes(size, ratings, f"A similarity table of {rows:,.0f} rows", remedy, step.force)
    limits.check_work(demand.work, step.force)
    plan = Plan.make(sizes, scope, demand, search.keep, step.num_blocks)
    shuffled = _ENTRY_BYTES * sum(
        sizes[batch].sum() * len(to) for batch, to in zip(plan.batches, plan.destinations(), strict=True)
    )
    remedy = "Lower numBlocks, or search within clusters (clusterCol)"
    limits.check_bytes(
        size + shuffled, ratings, f"Comparing {len(plan.batches):,} batches of {step.group}s", remedy, step.force
    )
    return find_neighbors(vectors, plan, search, rows, step.num_blocks)


def compare_columns(values: BlockMatrix, scope: Scope, step: Comparing) -> BlockMatrix:
    """The table of a measure of sums, for the columns of `values`."""
    prepared = step.prepare(values)
    if prepared.blank:
        raise R4tingsError(
            "Centering left nothing to compare, because the ratings are all the same within each group. For such "
            "data, leave the normalizer out and use cosine or Jaccard with imputeZero."
        )
    return compare_vectors(Vectors.columns_of(prepared, step.weights(prepared)), scope, step)


def compare_vectors(vectors: Vectors, scope: Scope, step: Comparing) -> BlockMatrix:
    """The table of a measure of sums, for the columns of a matrix that are ready to be compared."""
    search, bounds = step.search(weighted=bool(vectors.weights)), vectors.matrix.bounds
    return run_search(vectors, search, np.maximum(bounds.columns.count, 1), bounds.row_pairs, scope, step)
