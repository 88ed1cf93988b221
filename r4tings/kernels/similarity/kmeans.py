"""k-means on an incomplete matrix: Manhattan distance over the coordinates that both sides have."""

from functools import partial
from typing import Any

import numpy as np

from r4tings.kernels.core.arrays import Codes, Floats, codes, settle
from r4tings.kernels.core.jit import kernel, span, unsigned
from r4tings.kernels.core.products import times
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.similarity.numbered import Numbered
from r4tings.kernels.similarity.reduction import Filled, top_eigenvectors

_SKETCH_RANK = 24
_SKETCH_PASSES = 3
_SAMPLE = 10_000
_RESTARTS = 5
_SETTLED = 0.01


def cluster(matrix: Numbered[Any], clusters: int, probes: int, most_passes: int, seed: int) -> Codes:
    """Rows x `probes`: each row's nearest clusters, nearest first. -1 pads where no more share a coordinate."""
    if clusters == 1:
        return np.zeros((matrix.shape[0], 1), np.int32)
    labels = _start(matrix, clusters, seed)
    _, sums = matrix.sweep(partial(_first_step, labels, clusters, matrix.shape[1]))
    for _ in range(most_passes):
        centroids = np.divide(sums[0], sums[1], out=np.full(sums[0].shape, np.nan), where=sums[1] > 0)
        nearest, sums = matrix.sweep(partial(_step, centroids, probes))
        moved, labels = np.mean(nearest[:, 0] != labels), nearest[:, 0]
        if moved <= _SETTLED:
            break
    return codes(nearest)


def _first_step(labels: Codes, clusters: int, width: int, block: Sparse) -> tuple[Codes, Floats]:
    return labels[block.rows], _sums(block, labels[block.rows], clusters, width)


def _step(centroids: Floats, probes: int, block: Sparse) -> tuple[Codes, Floats]:
    width, clusters = centroids.shape
    distances = np.empty((len(block.rows), clusters))
    _distances(block, centroids, np.empty(clusters), distances)
    distances = np.nan_to_num(settle(distances), nan=np.inf)
    nearest = codes(np.argsort(distances, axis=1, kind="stable")[:, :probes])
    nearest[:, 1:][np.take_along_axis(distances, nearest[:, 1:], 1) == np.inf] = -1
    return nearest, _sums(block, nearest[:, 0], clusters, width)


def _sums(block: Sparse, labels: Codes, clusters: int, width: int) -> Floats:
    """Sums and counts x columns x clusters."""
    slots = block.columns * np.int64(clusters) + np.repeat(labels, block.lengths)
    return np.array([np.bincount(slots, weights, width * clusters) for weights in (block.values, None)], float).reshape(
        2, width, clusters
    )


def _start(matrix: Numbered[Any], clusters: int, seed: int) -> Codes:
    """First clusters, from a low-rank sketch of the rows. Single rows are too sparse to start from."""
    (height, width), columns = matrix.shape, matrix.matrix.summary.columns
    # Centered, rows differ by taste; the lift lets them differ by what they rated as well.
    center = columns.mean - (columns.overall.deviation[0] or 1) / 2
    lifted = matrix.mapped(lambda block: block._replace(values=block.values - center[block.columns]))
    unfilled = Filled(np.zeros(height), np.zeros(width), np.zeros(width))
    rank = min(clusters + 1, _SKETCH_RANK, height, width)
    _, basis = top_eigenvectors(partial(unfilled.gram, lifted), width, min(height, width), rank, _SKETCH_PASSES, seed)
    sketch, _ = lifted.sweep(lambda block: (times(block, basis), np.zeros(0)))
    sketch = np.round(sketch / np.maximum(np.linalg.norm(sketch, axis=1, keepdims=True), 1e-300), 6)
    random = np.random.default_rng(seed)
    sample = sketch[random.permutation(height)[: max(_SAMPLE, 20 * clusters)]]
    tries = [_lloyd(sample, clusters, random) for _ in range(_RESTARTS)]
    centers = min(tries, key=lambda centers: _squared_distances(sample, centers).min(1).sum())
    return codes(
        np.concatenate(
            [_squared_distances(part, centers).argmin(1) for part in np.array_split(sketch, height // _SAMPLE + 1)]
        )
    )


def _lloyd(points: Floats, clusters: int, random: np.random.Generator) -> Floats:
    """Ordinary k-means from a greedy k-means++ start."""
    centers = np.tile(points[random.integers(len(points))], (clusters, 1))
    gaps = _squared_distances(points, centers[:1])[:, 0]
    for n in range(1, clusters):
        drawn = points[random.choice(len(points), 4, p=(gaps + 1e-12) / (gaps + 1e-12).sum())]
        options = np.minimum(gaps[:, None], _squared_distances(points, drawn))
        chosen = options.sum(0).argmin()
        centers[n], gaps = drawn[chosen], options[:, chosen]
    for _ in range(10):
        members = _squared_distances(points, centers).argmin(1) == np.arange(clusters)[:, None]
        sizes = members.sum(1, keepdims=True)
        centers = np.where(sizes > 0, members @ points / np.maximum(sizes, 1), centers)
    return centers


def _squared_distances(points: Floats, centers: Floats) -> Floats:
    squared: Floats = (points**2).sum(1)[:, None] - 2 * points @ centers.T + (centers**2).sum(1)
    return squared.clip(0).round(10)


@kernel
def _distances(block: Sparse, centroids: Floats, shared: Floats, distances: Floats) -> None:
    for n in range(len(block.rows)):
        total = distances[n]
        for cluster in range(len(total)):
            total[cluster] = shared[cluster] = 0.0
        for at in span(block.indptr, n):
            centroid, value = centroids[unsigned(block.columns[at])], block.values[at]
            for cluster in range(len(total)):
                gap = abs(value - centroid[cluster])
                total[cluster] += gap if gap >= 0 else 0.0
                shared[cluster] += 1.0 if gap >= 0 else 0.0
        for cluster in range(len(total)):
            total[cluster] /= shared[cluster]
