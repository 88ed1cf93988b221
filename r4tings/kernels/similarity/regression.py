"""Learned weights: a small ridge regression of each member's vector on its candidates'.

A target's *system* is the Gram matrix of itself (place 0) and its candidates (places 1, 2, ...). Its entries are dot
products between members of any two batches, so each pair of batches computes a *patch* of every system.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Array, Codes, Floats, Offsets, codes, groups, offsets
from r4tings.kernels.core.jit import kernel, span, unsigned
from r4tings.kernels.core.sparse import Sparse, from_cells, stack
from r4tings.kernels.similarity.comparison import Comparison, Members
from r4tings.kernels.similarity.traversal import Requests

_ENTRIES_AT_A_TIME = 500_000


class Patch(NamedTuple):
    """Part of the systems of some `targets`, in ascending order.

    Target n has the places `down[starts[n]:starts[n + 1]]`. The e-th of all those is paired with the `lengths[e]`
    places from `across[begins[e]]` on, and the pairs' `values` follow each other in that order.
    """

    targets: Codes
    starts: Offsets
    down: Codes
    begins: Offsets
    lengths: Offsets
    across: Codes
    values: Floats

    def offsets(self) -> Offsets:
        """Where each target's values start."""
        return offsets(self.lengths)[self.starts]


def places(candidates: Sparse, height: int) -> Sparse:
    """For each member, the targets whose system it is in, with its place there as the support."""
    rows = candidates.rows[candidates.lengths > 0]
    own = Sparse(rows, np.arange(len(rows) + 1), rows, np.zeros(len(rows)), np.zeros(len(rows), np.int32))
    numbered = candidates._replace(values=np.zeros(candidates.size), support=candidates.places() + 1)
    return stack([own, numbered], height).by_column(height)


def patches(
    comparison: Comparison,
    batches: Sequence[Members],
    placed: Sequence[Members],
    weights: Floats,
    homes: Array,
    whole: bool,
) -> Iterator[tuple[int, Patch]]:
    """The patches of one batch with itself or with another, each with the partition `homes[target]` that takes it.

    `placed` are the same batches with their `places`. Unless systems are wanted `whole`, only a target's pairs with
    its candidates are computed.
    """
    systems = [batch.stacked().transpose(len(homes)) for batch in placed]
    targets = np.flatnonzero((systems[0].lengths > 0) & (systems[-1].lengths > 0))
    targets = targets[np.argsort(homes[targets], kind="stable")]
    systems, pairing = [system.take(targets) for system in systems], comparison.paired(batches, weights)
    for n, down in enumerate(systems):
        across, first = systems[-1 - n], pairing.first_partners(n, with_self=whole)
        begins, ends = np.empty((2, down.size), np.int64)
        _pair_up(down, across, first, whole, begins, ends)
        outs = offsets(ends - begins)
        uses = from_cells(down.columns, np.arange(down.size), down.values, len(first))
        requests = Requests(uses.indptr, uses.columns, begins, ends, outs, across.columns, np.empty(outs[-1]))
        pairing.walk(n, first, requests)
        for home, at in groups(homes[targets]):
            starts, low = down.indptr[at[0] : at[-1] + 2], across.indptr[at[0]]
            own = slice(starts[0], starts[-1])
            yield (
                home,
                Patch(
                    codes(targets[at]),
                    starts - starts[0],
                    down.support[own],
                    begins[own] - low,
                    ends[own] - begins[own],
                    across.support[low : across.indptr[at[-1] + 1]],
                    requests.values[outs[starts[0]] : outs[starts[-1]]],
                ),
            )


def first_rows(candidates: Sparse, found: Sequence[Patch]) -> Floats:
    """From patches that are not whole: the value of each target with each of its candidates. Rows must ascend."""
    values = np.zeros(candidates.size)
    for patch in found:
        _place_first_row(patch, candidates.indptr[np.searchsorted(candidates.rows, patch.targets)], values)
    return values


def solve(candidates: Sparse, found: Sequence[Patch], ridge: float, dropout: float) -> Floats:
    """Each candidate's weight w, from (G_CC + diag(ridge + dropout × G_jj)) w = G_Ct. Rows must ascend."""
    size, weights = int(candidates.lengths.max(initial=0)) + 1, np.empty(candidates.size)
    step, lengths = max(1, _ENTRIES_AT_A_TIME // size**2), candidates.lengths
    firsts, systems = np.arange(0, len(candidates.rows) + step, step), np.empty((step, size, size))
    slots = [np.searchsorted(candidates.rows, patch.targets) for patch in found]
    parts = [
        (patch, patch.offsets(), slot, np.searchsorted(slot, firsts)) for patch, slot in zip(found, slots, strict=True)
    ]
    for n, first in enumerate(firsts[:-1]):
        for patch, starts, slot, bounds in parts:
            _place(patch, starts, slot, first, bounds[n], bounds[n + 1], lengths, systems)
        _solve(systems, candidates.indptr[first : first + step + 1], ridge, dropout, weights)
    return weights


@kernel
def _pair_up(down: Sparse, across: Sparse, first: Codes, whole: bool, begins: Offsets, ends: Offsets) -> None:
    """For each entry of `down`, the entries of the same target in `across` that it is visited from."""
    for n in range(len(down.rows)):
        begin, end, target = across.indptr[n], across.indptr[n + 1], -1
        for at in range(begin, end):
            target = at if across.support[at] == 0 else target
        for entry in span(down.indptr, n):
            while begin < end and across.columns[begin] < first[down.columns[entry]]:
                begin += 1
            if whole or down.support[entry] == 0:
                begins[entry], ends[entry] = begin, end
            else:
                begins[entry], ends[entry] = (target, target + 1) if target >= begin else (begin, begin)


@kernel
def _place_first_row(patch: Patch, rows: Offsets, values: Floats) -> None:
    source = 0
    for n in range(len(patch.targets)):
        for entry in span(patch.starts, n):
            for at in range(patch.begins[entry], patch.begins[entry] + patch.lengths[entry]):
                values[rows[n] + max(patch.down[entry], patch.across[at]) - 1] = patch.values[source]
                source += 1


@kernel
def _place(
    patch: Patch, starts: Offsets, slots: Offsets, first: int, low: int, high: int, sizes: Offsets, systems: Floats
) -> None:
    """Fill in the systems' upper triangles, with the candidates in order and the target last."""
    for n in range(low, high):
        system, source, last = systems[slots[n] - first], np.uint64(starts[n]), sizes[slots[n]]
        for entry in span(patch.starts, n):
            i = patch.down[entry] - 1 if patch.down[entry] else last
            for at in range(np.uint64(patch.begins[entry]), np.uint64(patch.begins[entry] + patch.lengths[entry])):
                j = patch.across[at] - 1 if patch.across[at] else last
                system[unsigned(min(i, j)), unsigned(max(i, j))] = patch.values[source]
                source += np.uint64(1)


@kernel
def _solve(systems: Floats, indptr: Offsets, ridge: float, dropout: float, weights: Floats) -> None:
    """Gaussian elimination on upper triangles, which needs no pivoting as the matrices are positive definite."""
    for n in range(len(indptr) - 1):
        system, size = systems[n], indptr[n + 1] - indptr[n]
        for i in range(size):
            row, k = system[i, i : size + 1], 0
            row[0] += ridge + dropout * row[0]
            # An eliminated row keeps the reciprocal of its pivot. Taking four at a time saves loads and stores.
            while k + 4 <= i:
                a, b, c, d = system[k, i:], system[k + 1, i:], system[k + 2, i:], system[k + 3, i:]
                p, q = a[0] * system[k, k], b[0] * system[k + 1, k + 1]
                r, s = c[0] * system[k + 2, k + 2], d[0] * system[k + 3, k + 3]
                for j in range(len(row)):
                    row[j] -= (p * a[j] + q * b[j]) + (r * c[j] + s * d[j])
                k += 4
            while k < i:
                a = system[k, i:]
                p = a[0] * system[k, k]
                for j in range(len(row)):
                    row[j] -= p * a[j]
                k += 1
            row[0] = 1 / row[0]
        own = weights[indptr[n] : indptr[n + 1]]
        for i in range(size - 1, -1, -1):
            total = system[i, size]
            for j in range(i + 1, size):
                total -= system[i, j] * own[j]
            own[i] = total * system[i, i]
