"""Learned weights: each member's vector, regressed on those of its most similar members."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.regression import Systems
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
from r4tings.steps.scopes import scope_of
from r4tings.steps.searching import compare_columns, compare_vectors

Made = TypeVar("Made")


def regress(ratings: PackedRatings[BlockMatrix], step: Regressing) -> BlockMatrix:
    """The table of `RegressionSimilarityMeasurer`."""
    values = ratings.values(ratings.columns.ratingCol, step.group.axis)
    scope = scope_of(ratings, values.columns, step)

    def systems() -> Systems:
        candidates = compare_columns(values, scope, _nearest(step))
        matrices = _gram_matrices(candidates, Vectors.columns_of(values), step)
        candidates.unpersist()
        return matrices

    overall = values.summary.columns.overall
    # Dividing the ratings by the largest is the same as multiplying λ by its square.
    ridge = step.reg_param * (float(max(overall.high[0], -overall.low[0])) or 1) ** 2
    least = -np.inf if step.min_similarity is None else step.min_similarity

    def by_weight(table: Sparse, found: Sequence[Patch]) -> tuple[Sparse, Floats]:
        table = best(table._replace(values=solve(table, found, ridge, 0.0)))
        table = table.filter(table.values > least)
        return table, table.values

    return _shared(ratings, step, ("regression", _nearest(step)), systems).table(by_weight)


def learn(ratings: PackedRatings[BlockMatrix], step: Learning) -> BlockMatrix:
    """The table of `LearnedSimilarityMeasurer`."""
    events, valuing = ratings.events.comparing(step.group.axis), ratings.valuing(step.value_floor, step.half_life)
    scope, lengths = scope_of(ratings, events.columns, step), events.bounds.row_lengths
    # Rows weigh n ** -exponent, scaled so that the entries' weights add up to their number.
    scale = float(lengths.counts @ lengths.values / (lengths.counts @ lengths.values ** (1 - step.activity_exponent)))
    preference, exponent = Preference.fit(events, valuing), step.activity_exponent
    values = events.changed(lambda block: Block(block.number, block.ids, preference.entries(block)))
    vectors = Vectors.columns_of(values, lambda block: scale * np.maximum(block.lengths, 1.0) ** -exponent)
    vectors = vectors._replace(of_block=partial(_liked, vectors.of_block))
    compared = ratings.compared(step.rating_col) if ratings.columns.rated else step.rating_col

    def systems() -> Systems:
        search = partial(compare_vectors, vectors, scope, _nearest(step))
        candidates = _shared(ratings, step, ("candidates", _nearest(step), valuing, exponent), search)
        ordered = _with_similarities(candidates, ratings, compared, step)
        matrices = _gram_matrices(ordered, vectors, step)
        if ordered.snapshot is not candidates.snapshot:
            ordered.unpersist()
        return matrices

    def with_weights(table: Sparse, found: Sequence[Patch]) -> tuple[Sparse, Floats]:
        return table, solve(table, found, ridge, dropout)

    ridge, dropout = step.reg_param, step.dropout
    unpenalized = "learning", replace(step, reg_param=0.0, dropout=0.0), ratings.derived.get(compared)
    return _shared(ratings, step, unpenalized, systems).table(with_weights)


def _shared(ratings: PackedRatings[BlockMatrix], step: Measuring, settings: Any, make: Callable[[], Made]) -> Made:
    """What `make` gives, kept with the ratings, so that the points of a grid that agree on `settings` make it once.

    A search within clusters is not shared, since settings cannot tell whether the clusters are the same.
    """
    fitted, own = ratings.matrix.fitted, ratings.derived.get(ratings.columns.ratingCol)
    key = repr((settings, step.ids, step.cluster_col, ratings.columns, ratings.timed, own))
    if key not in fitted or step.cluster_col:
        fitted[key] = make()
    made: Made = fitted[key]
    return made


def _nearest(step: Measuring) -> Comparing:
    """The search for candidates."""
    return Comparing.plain(COSINE, step, impute_zero=True, max_neighbors=step.max_neighbors)


def _liked(of_block: Callable[[Block], Sparse], block: Block) -> Sparse:
    """A dislike counts towards its row's weight, but is no evidence."""
    return of_block(block._replace(entries=block.entries.filter(block.entries.values > 0)))


def _with_similarities(
    candidates: BlockMatrix, ratings: PackedRatings[BlockMatrix], compared: str, step: Learning
) -> BlockMatrix:
    """The candidates in the order of their shrunk similarity, which is that of the normalized ratings, if any."""
    least = -np.inf if step.min_similarity is None else step.min_similarity + TIE * abs(step.min_similarity)

    def ordered(table: Sparse, similarity: Floats) -> Sparse:
        return best(table._replace(values=similarity).filter(similarity > least))

    if compared not in ratings.derived:
        rules = step.search().rules
        return candidates.mapped(lambda table: ordered(table, table.values * rules.weight(table.support)))
    normalized = step.prepare(ratings.values(compared, step.group.axis))
    vectors, comparison = Vectors.columns_of(normalized, step.weights(normalized)), replace(step, min_similarity=None)
    pairs = Systems.of(candidates, vectors, comparison.search(), None, step.num_blocks)
    return pairs.table(lambda table, found: (ordered(table, first_rows(table, found)), None))


def _gram_matrices(candidates: BlockMatrix, vectors: Vectors, step: Measuring) -> Systems:
    """The Gram matrix of each member and its candidates."""
    size = min(step.max_neighbors or len(vectors.members), len(vectors.members))
    products = candidates.size * (size + 3) / 2
    what = f"Regressing on {size} candidates each"
    limits.check_bytes(8 * products, vectors.matrix.size, what, "Lower maxNeighbors", step.force)
    comparison = Comparing.plain(DOT_PRODUCT, step, min_support=0).search(weighted=bool(vectors.weights))
    return Systems.of(candidates, vectors, comparison, products, step.num_blocks)
