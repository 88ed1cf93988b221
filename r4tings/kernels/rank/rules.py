"""Lists under business rules. A list is what filtering the uncut list would give, popular fill included."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from r4tings.kernels.core.arrays import Codes, Mask, codes, groups
from r4tings.kernels.core.ids import mixed
from r4tings.kernels.core.sparse import Sparse, stack
from r4tings.kernels.predict.neighborhood import Cells, Neighborhood
from r4tings.kernels.rank import ranking

_CELLS_AT_A_TIME = 2_000_000


@dataclass(frozen=True)
class ListRules:
    """The rules that differ from list to list. Each matrix has a row for every id that could get a list.

    `excluded` and `candidates` have the listed ids as their columns. `segments` has the segments of each id that gets a
    list, and `listed_in` has a row for each segment, with the ids that it offers.
    """

    exclude_seen: bool = True
    excluded: Sparse | None = None
    candidates: Sparse | None = None
    segments: Sparse | None = None
    listed_in: Sparse | None = None

    def lists(self, neighborhood: Neighborhood, axis: int, rows: Codes, allowed: Mask, top: int) -> Iterator[Cells]:
        """The best `top` for each of these ascending ids of `axis`, a bounded number of lists at a time."""
        seen = neighborhood.seen(axis)
        if not self.exclude_seen or self.excluded is not None:
            barred = [*[seen] * self.exclude_seen, *([] if self.excluded is None else [self.excluded])]
            seen = stack(barred, len(seen.rows))
        for alike, offered in self._by_segments(rows, allowed):
            sizes = np.full(len(alike), top) if self.candidates is None else self.candidates.lengths[alike]
            for chunk in np.split(alike, np.flatnonzero(np.diff(np.cumsum(sizes) // _CELLS_AT_A_TIME)) + 1):
                if self.candidates is None:
                    yield ranking.recommend(neighborhood, axis, chunk, offered, top, seen)
                else:
                    named = self.candidates.take(chunk)
                    yield ranking.rank_named(neighborhood, axis, named.filter(offered[named.columns]), top, seen)

    def _by_segments(self, rows: Codes, allowed: Mask) -> Iterator[tuple[Codes, Mask]]:
        """The rows in groups that have the same segments, each with what those offer. No segment offers nothing."""
        if self.segments is None or self.listed_in is None:
            yield from [(rows, allowed)] * bool(len(rows))
            return
        own = self.segments.take(rows[self.segments.lengths[rows] > 0])
        if not own.size:
            return
        signatures = np.add.reduceat(mixed(own.columns.astype(np.uint64) + np.uint64(1)), own.indptr[:-1])
        for _, at in groups(np.unique(signatures, return_inverse=True)[1]):
            offered = np.zeros(len(allowed), bool)
            offered[self.listed_in.take(own.take(at[:1]).columns).columns] = True
            yield codes(own.rows[at]), allowed & offered
