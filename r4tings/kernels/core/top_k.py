"""Top-k selection: for each row, the entries with the highest keys, and on a tie the smaller code.

An offer is appended. When a row's room is full it is thinned to the entries worth keeping, which
raises its floor. That touches less memory than a heap.
"""

from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import TIE, Array, Codes, Floats, Offsets, codes, offsets, settle
from r4tings.kernels.core.jit import helper, kernel, span
from r4tings.kernels.core.sparse import Sparse

ALL = 2**30
"""As `keep`: no cut."""

_ENTRY = np.dtype([("key", "f8"), ("value", "f8"), ("code", "i4"), ("support", "i4")])
_settle = helper(settle)


class TopK(NamedTuple):
    """Row n has room at `start[n]:start[n + 1]`, filled up to `end[n]`.

    A key below `floor[n]` cannot make its list, so callers do not offer it.
    """

    start: Offsets
    end: Offsets
    floor: Floats
    entries: Array
    keep: int

    @staticmethod
    def empty(most_offers: Array, keep: int) -> "TopK":
        """Lists for rows that will get at most these many offers. With 0, a row takes none."""
        start = offsets(np.minimum(most_offers.astype(np.int64), 2 * keep))
        floor = np.where(most_offers > 0, -np.inf, np.inf)
        return TopK(start, start[:-1].copy(), floor, np.empty(start[-1], _ENTRY), keep)

    def finish(self, rows: Array, ordered: bool) -> Sparse:
        """The kept entries under these row codes, best first if `ordered`."""
        indptr = offsets(np.minimum(self.end - self.start[:-1], self.keep))
        size = indptr[-1]
        kept = Sparse(codes(rows), indptr, np.empty(size, np.int32), np.empty(size), np.empty(size, np.int32))
        _finish(self, ordered, np.empty(128, np.int64), kept)
        return kept


def best(matrix: Sparse, keep: int = ALL, keys: Floats | None = None) -> Sparse:
    """Each row's best entries by `keys` (by default their values), best first."""
    lists = TopK.empty(matrix.lengths, keep)
    _offer_rows(lists, matrix, matrix.values if keys is None else keys)
    return lists.finish(matrix.rows, ordered=True)


@helper
def offer(lists: TopK, row: int, key: float, value: float, code: int, support: int) -> None:
    """Offer an entry whose key has reached the row's floor."""
    entry = lists.entries[lists.end[row]]
    entry["key"], entry["value"] = _settle(key), value
    entry["code"], entry["support"] = code, support
    lists.end[row] += 1
    if lists.end[row] - lists.start[row] == 2 * lists.keep:
        thin(lists, row)


@helper
def thin(lists: TopK, row: int) -> None:
    """Cut a row down to its best entries, in no order, and raise its floor to the worst of them."""
    low, high = lists.start[row], lists.end[row]
    last = low + lists.keep - 1
    if high <= last:
        return
    while high - low > 1:
        pivot = _partition(lists.entries, low, high)
        if pivot == last:
            break
        low, high = (pivot + 1, high) if pivot < last else (low, pivot)
    worst = lists.entries[last]["key"]
    lists.end[row], lists.floor[row] = last + 1, worst - TIE * abs(worst)


@helper
def _swap(entries: Array, i: int, j: int) -> None:
    a, b = entries[np.uint64(i)], entries[np.uint64(j)]
    a["key"], b["key"] = b["key"], a["key"]
    a["value"], b["value"] = b["value"], a["value"]
    a["code"], b["code"] = b["code"], a["code"]
    a["support"], b["support"] = b["support"], a["support"]


@helper
def _partition(entries: Array, low: int, high: int) -> int:
    """Put the entries that beat a pivot before it, without branching, and return its place."""
    _swap(entries, low + ((high * 40503 + low * 30011) % 65536 * (high - low) >> 16), high - 1)
    key, code = entries[high - 1]["key"], entries[high - 1]["code"]
    place = low
    for at in range(low, high - 1):
        entry = entries[np.uint64(at)]
        wins = (entry["key"] > key) | ((entry["key"] == key) & (entry["code"] < code))
        _swap(entries, at, place)
        place += wins
    _swap(entries, place, high - 1)
    return place


@helper
def _sort(entries: Array, low: int, high: int, pending: Offsets) -> None:
    depth = 0
    while high - low > 1 or depth:
        if high - low <= 1:
            depth -= 2
            low, high = pending[depth], pending[depth + 1]
            continue
        pivot = _partition(entries, low, high)
        # The larger side waits, which bounds the depth by the logarithm of the length.
        if pivot - low > high - pivot:
            pending[depth], pending[depth + 1], low = low, pivot, pivot + 1
        else:
            pending[depth], pending[depth + 1], high = pivot + 1, high, pivot
        depth += 2


@kernel
def _finish(lists: TopK, ordered: bool, pending: Offsets, kept: Sparse) -> None:
    for row in range(len(lists.end)):
        if lists.end[row] - lists.start[row] > lists.keep:
            thin(lists, row)
        if ordered:
            _sort(lists.entries, lists.start[row], lists.end[row], pending)
        for n, to in enumerate(span(kept.indptr, row)):
            entry = lists.entries[lists.start[row] + n]
            kept.columns[to], kept.values[to], kept.support[to] = entry["code"], entry["value"], entry["support"]


@kernel
def _offer_rows(lists: TopK, matrix: Sparse, keys: Floats) -> None:
    support: Codes = matrix.support
    for row in range(len(matrix.rows)):
        for at in span(matrix.indptr, row):
            if keys[at] >= lists.floor[row]:
                offer(lists, row, keys[at], matrix.values[at], matrix.columns[at], support[at] if len(support) else 0)
