"""Learned weights: each member's ratings, regressed on those of its most similar members."""

import numpy as np

from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.planning import Demand, Plan, Scope
from r4tings.engine.regression import learn_weights
from r4tings.engine.similarity import Vectors
from r4tings.kernels.core.top_k import ALL
from r4tings.recipe.measure import COSINE, Comparing
from r4tings.recipe.steps import Regressing
from r4tings.steps import limits
from r4tings.steps.searching import compare_columns


def regress_columns(values: BlockMatrix, scope: Scope, step: Regressing) -> BlockMatrix:
    """The table of learned weights, for the columns of `values`."""
    nearest = Comparing.plain(COSINE, step, impute_zero=True, max_neighbors=step.max_neighbors)
    candidates, summary = compare_columns(values, scope, nearest), values.summary
    products = candidates.size * min(step.max_neighbors, len(values.columns))
    what = f"Regressing on {step.max_neighbors} candidates each"
    limits.check_bytes(8 * products, summary.size, what, "Lower maxNeighbors", step.force)
    demand = Demand(2 * summary.row_pairs + summary.size, products)
    plan = Plan.make(summary.columns.count, Scope.everyone(len(values.columns)), demand, ALL, step.num_blocks)
    overall = summary.columns.overall
    # Dividing the ratings by the largest is the same as multiplying λ by its square.
    ridge = step.reg_param * (float(max(overall.high[0], -overall.low[0])) or 1) ** 2
    least = -np.inf if step.min_similarity is None else step.min_similarity
    return learn_weights(Vectors.columns_of(values), candidates, plan, products, ridge, least)
