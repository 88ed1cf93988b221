"""The baseline estimate: the overall mean plus a user's bias and an item's."""

from functools import partial
from typing import NamedTuple

import numpy as np

from r4tings.kernels.arrays import Floats
from r4tings.kernels.matrix import Matrix
from r4tings.kernels.products import column_sums, row_sums
from r4tings.kernels.sparse import Sparse


class Biases(NamedTuple):
    """The baseline of cell (u, i) is `mean + users[u] + items[i]`."""

    mean: float
    users: Floats
    items: Floats


def fit_biases(matrix: Matrix, damping: float, passes: int) -> Biases:
    """From zero, fit items and then users, `passes` times. Each is one pass over the ratings."""
    key = "biases", damping, passes
    if key not in matrix.fitted:
        items = matrix.stats[1]
        mean = float(items.overall.mean[0])
        raters_biases = np.zeros(matrix.shape[1])
        for _ in range(passes):
            residual = items.total - mean * items.count - raters_biases
            item_biases = _damped(residual, items.count, damping)
            user_biases, raters_biases = matrix.sweep(partial(_step, mean, item_biases, damping))
        matrix.fitted[key] = Biases(mean, user_biases, item_biases)
    biases: Biases = matrix.fitted[key]
    return biases


def user_biases(block: Sparse, mean: float, items: Floats, damping: float) -> Floats:
    """The bias of each of the block's users, given the items'."""
    counts = block.lengths.astype(np.float64)
    return _damped(block.totals(block.values) - mean * counts - row_sums(block, items), counts, damping)


def _step(mean: float, items: Floats, damping: float, block: Sparse) -> tuple[Floats, Floats]:
    users = user_biases(block, mean, items, damping)
    return users, column_sums(block, users, len(items))


def _damped(residual: Floats, count: Floats, damping: float) -> Floats:
    biases: Floats = residual / np.maximum(count + damping, 1)
    return biases
