"""Learned weights: each member's vector, regressed on those of its most similar members."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.planning import Scope
from r4tings.engine.regression import revalued
from r4tings.engine.similarity import Vectors
from r4tings.kernels.core.arrays import TIE, Floats
from r4tings.kernels.core.matrix import Block
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.core.top_k import best
from r4tings.kernels.normalize.preference import Preference
from r4tings.kernels.similarity.regression import Patch, first_rows, solve
from r4tings.recipe.measure import COSINE, DOT_PRODUCT, Comparing, Learning
from r4tings.recipe.ratings import PackedRatings
from r4tings.recipe.steps import Measuring, Regressing
from r4tings.steps import limits
from r4tings.steps.searching import compare_columns, compare_vectors


def regress_columns(values: BlockMatrix, scope: Scope, step: Regressing) -> BlockMatrix:
    """The table of `RegressionSimilarityMeasurer`, for the columns of `values`."""
    nearest = Comparing.plain(COSINE, step, impute_zero=True, max_neighbors=step.max_neighbors)
    candidates, overall = compare_columns(values, scope, nearest), values.summary.columns.overall
    # Dividing the ratings by the largest is the same as multiplying λ by its square.
    ridge = step.reg_param * (float(max(overall.high[0], -overall.low[0])) or 1) ** 2
    least = -np.inf if step.min_similarity is None else step.min_similarity

    def by_weight(table: Sparse, found: Sequence[Patch]) -> tuple[Sparse, Floats]:
        table = best(table._replace(values=solve(table, found, ridge, 0.0)))
        table = table.filter(table.values > least)
        return table, table.values

    table = _weighed(candidates, Vectors.columns_of(values), by_weight, step)
    candidates.unpersist()
    return table


def learn(ratings: PackedRatings[BlockMatrix], scope: Scope, step: Learning) -> BlockMatrix:
    """The table of `LearnedSimilarityMeasurer`."""
    events, valuing = ratings.events.comparing(step.group.axis), ratings.valuing(step.value_floor, step.half_life)
    lengths = events.bounds.row_lengths
    # Rows weigh n ** -exponent, scaled so that the entries' weights add up to their number.
    scale = float(lengths.counts @ lengths.values / (lengths.counts @ lengths.values ** (1 - step.activity_exponent)))
    preference, exponent = Preference.fit(events, valuing), step.activity_exponent
    values = events.changed(lambda block: Block(block.number, block.ids, preference.entries(block)))
    vectors = Vectors.columns_of(values, lambda block: scale * np.maximum(block.lengths, 1.0) ** -exponent)
    vectors = vectors._replace(of_block=partial(_liked, vectors.of_block))
    compared = ratings.compared(step.rating_col) if ratings.columns.rated else step.rating_col
    # The candidates and their similarities do not depend on the penalties, so a search over those shares them.
    key = "candidates", repr(replace(step, reg_param=1.0, dropout=0.0)), ratings.derived.get(compared)
    if key not in events.fitted or step.cluster_col:
        events.fitted[key] = _candidates(vectors, ratings, compared, scope, step)

    def with_weights(table: Sparse, found: Sequence[Patch]) -> tuple[Sparse, Floats]:
        return table, solve(table, found, ridge, dropout)

    ridge, dropout = step.reg_param, step.dropout
    return _weighed(events.fitted[key], vectors, with_weights, step)


def _liked(of_block: Callable[[Block], Sparse], block: Block) -> Sparse:
    """A dislike counts towards its row's weight, but is no evidence."""
    return of_block(block._replace(entries=block.entries.filter(block.entries.values > 0)))


def _candidates(
    vectors: Vectors, ratings: PackedRatings[BlockMatrix], compared: str, scope: Scope, step: Learning
) -> BlockMatrix:
    """Each member's nearest by the cosine of `vectors`. Their similarity is that of the normalized ratings, if any."""
    nearest = Comparing.plain(COSINE, step, impute_zero=True, max_neighbors=step.max_neighbors)
    candidates = compare_vectors(vectors, scope, nearest)
    least = -np.inf if step.min_similarity is None else step.min_similarity + TIE * abs(step.min_similarity)

    def ordered(table: Sparse, similarity: Floats) -> Sparse:
        return best(table._replace(values=similarity).filter(similarity > least))

    if compared not in ratings.derived:
        rules = step.search().rules
        return candidates.mapped(lambda table: ordered(table, table.values * rules.weight(table.support)))
    normalized, comparison = (
        step.prepare(ratings.values(compared, step.group.axis)),
        replace(step, min_similarity=None).search(),
    )
    table = revalued(
        candidates,
        Vectors.columns_of(normalized, step.weights(normalized)),
        comparison,
        lambda table, found: (ordered(table, first_rows(table, found)), None),
        None,
        step.num_blocks,
    )
    candidates.unpersist()
    return table


def _weighed(
    candidates: BlockMatrix,
    vectors: Vectors,
    finish: Callable[[Sparse, Sequence[Patch]], tuple[Sparse, Floats]],
    step: Measuring,
) -> BlockMatrix:
    """The table that `finish` makes from the Gram matrices of each member's candidates."""
    size = min(step.max_neighbors or len(vectors.members), len(vectors.members))
    products = candidates.size * (size + 3) / 2
    what = f"Regressing on {size} candidates each"
    limits.check_bytes(8 * products, vectors.matrix.size, what, "Lower maxNeighbors", step.force)
    comparison = Comparing.plain(DOT_PRODUCT, step, min_support=0).search(weighted=bool(vectors.weights))
    return revalued(candidates, vectors, comparison, finish, products, step.num_blocks)
