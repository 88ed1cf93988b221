"""Reducing each row of a rating matrix to a few dense numbers, without ever filling it in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from r4tings.choices import Fill
from r4tings.kernels.core.arrays import Floats
from r4tings.kernels.core.products import column_sums, times, transposed_times
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.similarity.numbered import Numbered

_OVERSAMPLING = 10
_EXACT_WIDTH = 1000
_EXACT_NUMBERS = 10_000_000


@dataclass(frozen=True)
class Filled:
    """The matrix whose missing cell (r, c) is `rows[r] + columns[c]`, less `center` in each row."""

    rows: Floats
    columns: Floats
    center: Floats

    @staticmethod
    def fit(matrix: Numbered[Any], fill: Fill, centered: bool) -> "Filled":
        """Fill with the rows' or the columns' means; `centered` then takes each column's mean off."""
        (height, width), by_column = matrix.shape, matrix.matrix.summary.columns
        if fill is Fill.COLUMN:
            return Filled(np.zeros(height), by_column.mean, by_column.mean * centered)
        by_row = matrix.row_stats
        filled = Filled(by_row.mean, np.zeros(width), np.zeros(width))
        if not centered:
            return filled
        means = by_row.mean
        _, replaced = matrix.sweep(
            lambda block: (np.zeros(len(block.rows)), column_sums(block, means[block.rows], width))
        )
        return replace(filled, center=(means.sum() - replaced + by_column.total) / np.count_nonzero(by_row.count))

    def _sparse_part(self, block: Sparse) -> Sparse:
        return block._replace(
            values=block.values - np.repeat(self.rows[block.rows], block.lengths) - self.columns[block.columns]
        )

    def times(self, block: Sparse, basis: Floats) -> Floats:
        """The block's filled rows times `basis`. A row with no ratings stays zero."""
        return self._times(self._sparse_part(block), basis)

    def _times(self, sparse: Sparse, basis: Floats) -> Floats:
        dense = np.outer(self.rows[sparse.rows], basis.sum(0)) + (self.columns - self.center) @ basis
        return (times(sparse, basis) + dense) * (sparse.lengths > 0)[:, None]

    def gram(self, matrix: Numbered[Any], basis: Floats) -> Floats:
        """FᵀF times `basis`, in one pass."""

        def share(block: Sparse) -> tuple[Floats, Floats]:
            sparse = self._sparse_part(block)
            product = self._times(sparse, basis)
            dense = self.rows[block.rows] @ product + np.outer(self.columns - self.center, product.sum(0))
            return np.zeros(len(block.rows)), transposed_times(sparse, product, len(basis)) + dense

        return matrix.sweep(share)[1]


def top_eigenvectors(
    multiply: Callable[[Floats], Floats], size: int, most_rank: int, wanted: int, passes: int, seed: int
) -> tuple[Floats, Floats]:
    """The top eigenvalues and eigenvectors of a symmetric operator, by subspace iteration.

    Each `multiply` is a pass over the data, which rules out solvers that take hundreds. Where the
    operator's whole range fits in one basis, the answer is exact after two.
    """
    exact = most_rank <= _EXACT_WIDTH and size * most_rank <= _EXACT_NUMBERS
    width = min(size, most_rank if exact else wanted + _OVERSAMPLING)
    product: Floats = np.random.default_rng(seed).normal(size=(size, width))
    for _ in range(1 if width == size else 2 if exact else max(passes, 2)):
        basis = np.linalg.qr(product)[0]
        product = multiply(basis)
    values, vectors = np.linalg.eigh(basis.T @ product)
    vectors = basis @ vectors[:, : -wanted - 1 : -1]
    signs = np.sign(np.random.default_rng(seed).normal(size=size) @ vectors)
    return values[: -wanted - 1 : -1], vectors * signs


def as_rows(block: Sparse, vectors: Floats) -> Sparse:
    """A vector for each of the block's rows, in the form in which the engine moves rows."""
    height, width = vectors.shape
    return Sparse(
        block.rows, np.arange(height + 1) * width, np.tile(np.arange(width, dtype=np.int32), height), vectors.ravel()
    )
