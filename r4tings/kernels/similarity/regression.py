"""Learned weights: a small ridge regression of each member's ratings on its candidates'.

A member's *system* is the Gram matrix of itself (place 0) and its candidates. Its entries are dot
products between members of any two batches, so each pair of batches computes a patch of every system.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Array, Floats, Offsets, groups, offsets
from r4tings.kernels.core.jit import kernel, span, unsigned
from r4tings.kernels.core.sparse import Sparse, stack
from r4tings.kernels.core.top_k import best
from r4tings.kernels.similarity.comparison import Members

_ENTRIES_AT_A_TIME = 2_000_000


class Patch(NamedTuple):
    """For each target: the places of the two batches' members in its system, and their dot products."""

    down: Sparse
    across: Sparse
    products: Floats


def places(candidates: Sparse, height: int) -> Sparse:
    """For each member, the targets whose system it is in, with its place there as the support."""
    place = np.arange(1, candidates.size + 1) - np.repeat(candidates.indptr[:-1], candidates.lengths)
    rows = candidates.rows[candidates.lengths > 0]
    own = Sparse(rows, np.arange(len(rows) + 1), rows, np.zeros(len(rows)), np.zeros(len(rows), np.int32))
    numbered = candidates._replace(values=np.zeros(candidates.size), support=place.astype(np.int32))
    return stack([own, numbered], height).by_column(height)


def patches(
    sides: Sequence[Members], placed: Sequence[Members], shape: tuple[int, int], homes: Array
) -> Iterator[tuple[int, Patch]]:
    """The patches of one batch with itself or with another, each with the partition `homes[target]` that solves it."""
    members, width = shape
    down, across = (side.stacked().transpose(members) for side in (placed[0], placed[-1]))
    targets = np.flatnonzero((down.lengths > 0) & (across.lengths > 0))
    targets = targets[np.argsort(homes[targets], kind="stable")]
    down, across = down.take(targets), across.take(targets)
    starts = offsets(down.lengths * across.lengths)
    # For each member of the first batch: the systems it is in, and where its row of each begins.
    within = np.arange(down.size) - np.repeat(down.indptr[:-1], down.lengths)
    begins = np.repeat(starts[:-1], down.lengths) + within * np.repeat(across.lengths, down.lengths)
    uses = down._replace(rows=np.arange(len(targets), dtype=np.int32), values=begins.astype(np.float64)).transpose(
        len(sides[0].codes)
    )
    products = np.empty(starts[-1])
    _multiply(
        sides[0].stacked(), sides[-1].stacked().transpose(width), uses, across, np.zeros(len(sides[-1].codes)), products
    )
    for number, at in groups(homes[targets]):
        yield number, Patch(down.take(at), across.take(at), products[starts[at[0]] : starts[at[-1] + 1]])


def solve(candidates: Sparse, found: Sequence[Patch], ridge: float) -> Sparse:
    """The candidates, whose rows must ascend, with their coefficients as values, largest first."""
    size = int(candidates.lengths.max(initial=0)) + 1
    step, weights = max(1, _ENTRIES_AT_A_TIME // size**2), []
    slots = [np.searchsorted(candidates.rows, patch.down.rows) for patch in found]
    starts = [offsets(patch.down.lengths * patch.across.lengths) for patch in found]
    for first in range(0, len(candidates.rows), step):
        lengths = candidates.lengths[first : first + step]
        systems = np.zeros((len(lengths), size, size))
        for patch, slot, start in zip(found, slots, starts, strict=True):
            low, high = np.searchsorted(slot, [first, first + step])
            _place(patch, start, slot, first, low, high, systems)
        systems.reshape(len(lengths), -1)[:, :: size + 1] += ridge
        solved = np.linalg.solve(systems[:, 1:, 1:], systems[:, 1:, :1])[:, :, 0]
        weights.append(solved[np.arange(size - 1) < lengths[:, None]])
    return best(candidates._replace(values=np.concatenate([[], *weights])))


@kernel
def _multiply(ratings: Sparse, raters: Sparse, uses: Sparse, across: Sparse, row: Floats, products: Floats) -> None:
    for member in range(len(uses.rows)):
        if uses.indptr[member] == uses.indptr[member + 1]:
            continue
        for at in span(ratings.indptr, member):
            rating = ratings.values[at]
            for other_at in span(raters.indptr, ratings.columns[at]):
                row[unsigned(raters.columns[other_at])] += rating * raters.values[other_at]
        for use in span(uses.indptr, member):
            to = int(uses.values[use])
            for at in span(across.indptr, uses.columns[use]):
                products[to] = row[unsigned(across.columns[at])]
                to += 1
        for n in range(len(row)):
            row[n] = 0


@kernel
def _place(patch: Patch, starts: Offsets, slots: Offsets, first: int, low: int, high: int, systems: Floats) -> None:
    for n in range(low, high):
        system, source = systems[slots[n] - first], starts[n]
        for down in span(patch.down.indptr, n):
            for across in span(patch.across.indptr, n):
                i, j = unsigned(patch.down.support[down]), unsigned(patch.across.support[across])
                system[i, j] = system[j, i] = patch.products[source]
                source += 1
