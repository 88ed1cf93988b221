"""A checksum of a matrix's content that does not depend on the order of its entries, or on its blocks."""

from functools import partial

import numpy as np

from r4tings.kernels.core.arrays import Array
from r4tings.kernels.core.ids import hashes, mixed
from r4tings.kernels.core.matrix import Block, Matrix


def checksum(matrix: Matrix, values: bool = True) -> tuple[int, int]:
    """The number of entries, and the sum of their hashes. Without `values`, only which cells there are counts."""
    return matrix.fold(
        partial(_of_block, hashes(matrix.columns), values),
        lambda parts: (sum(size for size, _ in parts), sum(total for _, total in parts) % 2**63),
    )


def _of_block(columns: Array, values: bool, block: Block) -> tuple[int, int]:
    entries = block.entries
    bits = np.repeat(mixed(hashes(block.ids)), entries.lengths) ^ columns[entries.columns]
    if values:
        beside = [] if block.extra is None else [np.nan_to_num(column.to_numpy()) for column in block.extra.columns]
        for numbers in entries.values, *beside:
            bits = mixed(bits + (numbers + 0.0).view(np.uint64))  # adding zero turns -0.0 into 0.0
        if len(entries.support):
            bits += (entries.support + 1).astype(np.uint64)  # so that "not counted", -1, is the same as no support
    return entries.size, int(mixed(bits).sum()) % 2**63
