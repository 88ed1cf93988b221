"""The neighbor search among dense vectors: BLAS screens the pairs, and those that pass are computed exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import ROUNDING, TIE, Array, Codes, Floats
from r4tings.kernels.core.jit import helper, kernel, unsigned
from r4tings.kernels.core.sparse import NO_SUPPORT, Sparse
from r4tings.kernels.core.top_k import TopK, offer
from r4tings.kernels.similarity.comparison import Members, Search

_TILE = 256
_STRIDE = 32
_LANDMARKS = 64


class _Side(NamedTuple):
    codes: Codes
    vectors: Floats
    lists: TopK
    screens: Array


@dataclass(frozen=True)
class DenseSearch(Search):
    """Cosines of vectors with `rank` numbers. One shorter than `least_norm` has no direction."""

    rank: int
    least_norm: float
    min_similarity: float
    keep: int

    def __call__(self, batches: Sequence[Members], weights: Floats) -> list[Sparse]:
        vectors = [batch.stacked().values.reshape(-1, self.rank) for batch in batches]
        landmarks = vectors[0][:: len(vectors[0]) // _LANDMARKS + 1]
        sides = [
            self._side(batch, own, landmarks, len(other.codes))
            for batch, own, other in zip(batches, vectors, batches[::-1], strict=True)
        ]
        own, other, alone = sides[0], sides[-1], len(sides) == 1
        left, right = own.vectors.astype(np.float32), other.vectors.astype(np.float32)
        # No float32 dot product of unit vectors is further than this from the true one.
        margin = (self.rank + 4) * float(np.finfo(np.float32).eps)
        least = self.min_similarity + TIE * abs(self.min_similarity)
        # Tiles that point the same way go first. They raise the floors early, so few later pairs pass.
        likeness = _centers(left) @ _centers(right).T
        for row, column in (
            np.array(np.unravel_index(np.argsort(-likeness, axis=None), likeness.shape)).T * _TILE
        ).tolist():
            if column >= row or not alone:
                tile = left[row : row + _TILE] @ right[column : column + _TILE].T
                _offer_tile(tile, own, row, other, column, alone, margin, least)
        return [side.lists.finish(side.codes, ordered=False) for side in sides]

    def merge(self, lists: Sparse) -> Sparse:
        return super().merge(lists)._replace(support=NO_SUPPORT)

    def _side(self, batch: Members, vectors: Floats, landmarks: Floats, partners: int) -> _Side:
        """The unit vectors, in the order of their nearest landmark."""
        norms = np.linalg.norm(vectors, axis=1)
        kept = np.flatnonzero(norms > self.least_norm)
        landmarks = landmarks / np.maximum(np.linalg.norm(landmarks, axis=1, keepdims=True), 1e-300)
        kept = kept[np.argsort((vectors[kept] @ landmarks.T).argmax(1), kind="stable")]
        lists = TopK.empty(np.full(len(kept), partners * batch.query), self.keep)
        return _Side(batch.codes[kept], vectors[kept] / norms[kept, None], lists, lists.floor.astype(np.float32))


def _centers(vectors: Array) -> Array:
    """The direction of each tile."""
    sums = np.array([vectors[start : start + _TILE].sum(0) for start in range(0, len(vectors), _TILE)]).reshape(
        -1, vectors.shape[1]
    )
    directions: Array = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30)
    return directions


@helper
def _offer(side: _Side, row: int, value: float, code: int, margin: float) -> None:
    if value >= side.lists.floor[row]:
        offer(side.lists, row, value, value, code, 0)
        side.screens[row] = side.lists.floor[row] - margin


@kernel
def _offer_tile(
    tile: Array, own: _Side, row: int, other: _Side, column: int, alone: bool, margin: float, least: float
) -> None:
    width, screens = tile.shape[1], other.screens[column:]
    for n in range(tile.shape[0]):
        i, rough = row + n, tile[n]
        for start in range(0, width, _STRIDE):
            screen, hopeful = own.screens[i], start + _STRIDE > width
            if not hopeful:
                for offset in range(_STRIDE):
                    at = unsigned(start) + offset
                    hopeful |= (rough[at] >= screen) | (rough[at] >= screens[at])
            for m in range(start, min(start + _STRIDE, width) if hopeful else start):
                j = column + m
                if (rough[unsigned(m)] < screen) & (rough[unsigned(m)] < screens[unsigned(m)]) or (alone and j <= i):
                    continue
                value = 0.0
                for d in range(own.vectors.shape[1]):
                    value += own.vectors[unsigned(i), d] * other.vectors[unsigned(j), d]
                value = 0.0 if abs(value) < ROUNDING else min(max(value, -1.0), 1.0)
                if value > least:
                    _offer(own, i, value, other.codes[j], margin)
                    _offer(other, j, value, own.codes[i], margin)
