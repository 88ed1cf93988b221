"""Planning a neighbor search: which members are compared with which, and in which task.

Members are dealt into *batches*, and a task compares one batch with itself or two with each other. The plan follows
from the size of the data alone, so it is the same on a laptop and on a cluster.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from r4tings.kernels.core.arrays import Codes, Floats, Mask, codes, groups
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.similarity.comparison import Members

_RATINGS_PER_BATCH = 50_000_000
_LIST_ENTRIES_PER_BATCH = 16_000_000
_WORK_WORTH_SHARING = 1e8
_RATINGS_WORTH_SHARING = 5_000_000
_WORK_PER_TASK = 1e10
_REQUESTS_PER_TASK = 70_000_000


class Task(NamedTuple):
    """One batch with itself, or two with each other; and for each, whether its members get neighbors."""

    batches: tuple[int, ...]
    query: tuple[bool, ...]


@dataclass(frozen=True)
class Scope:
    """Who is compared. A `wanted` member gets neighbors from the clusters in its row of `probes`.

    `probes[:, 0]` is its own cluster; -1 is none.
    """

    wanted: Mask
    probes: Codes

    @staticmethod
    def everyone(members: int) -> "Scope":
        """All members, in one cluster."""
        return Scope(np.ones(members, bool), np.zeros((members, 1), np.int32))

    def clusters(self, order: Codes) -> Iterator[tuple[Codes, Codes, Codes]]:
        """For each cluster, in `order`: its wanted members, its others, and the outsiders that probe it."""
        probes, wanted = self.probes[order], self.wanted[order]
        further = np.where(wanted[:, None], probes[:, 1:], -1)
        outsiders = {cluster: order[at // further.shape[1]] for cluster, at in groups(further.ravel())}
        for cluster, at in groups(probes[:, 0]):
            yield order[at[wanted[at]]], order[at[~wanted[at]]], outsiders.get(cluster, order[:0])

    def pairs(self) -> float:
        """The number of ordered pairs in scope."""
        sizes = np.bincount(self.probes[:, 0] + 1, minlength=self.probes.max(initial=0) + 2).astype(float)
        sizes[0] = 0
        homed = self.probes[self.wanted, 0] >= 0
        return float(sizes[self.probes[self.wanted] + 1].sum() - homed.sum())


class Demand(NamedTuple):
    """Upper estimates of a search: terms summed, pairs that get a value, and values that are asked for by name."""

    work: float
    pairs: float
    requested: float = 0.0


@dataclass(frozen=True)
class Plan:
    """Each member's `rank` by number of ratings, the batches in that order, and the tasks of each partition."""

    rank: Codes
    batches: Sequence[Codes]
    partitions: Sequence[Sequence[Task]]

    @staticmethod
    def make(sizes: Floats, scope: Scope, demand: Demand, keep: int, blocks: int | None) -> "Plan":
        """Split each cluster into batches that bound a task's memory and its time, or into `blocks` batches.

        `sizes` are the members' numbers of ratings, and `keep` is how many neighbors each one keeps.
        """
        order = codes(np.argsort(-sizes, kind="stable"))
        batches: list[Codes] = []
        tasks: list[Task] = []
        shared = demand.work > _WORK_WORTH_SHARING or sizes.sum() > _RATINGS_WORTH_SHARING
        # B batches make about B² / 2 tasks.
        for_time = max(2, sqrt(2 * demand.work / _WORK_PER_TASK)) if shared else 1
        for_lists = min(2 * keep * len(sizes) / _LIST_ENTRIES_PER_BATCH, sqrt(demand.pairs / _LIST_ENTRIES_PER_BATCH))

        for_lists = max(for_lists, sqrt(2 * demand.requested / _REQUESTS_PER_TASK))

        def split(members: Codes) -> range:
            share = len(members) / len(sizes)
            needed = blocks or max(sizes[members].sum() / _RATINGS_PER_BATCH, share * for_time, share * for_lists)
            count = min(ceil(needed), len(members))
            batches.extend(np.ascontiguousarray(members[n::count]) for n in range(count))
            return range(len(batches) - count, len(batches))

        for cluster in scope.clusters(order):
            wanted, others, outsiders = map(split, cluster)
            tasks += [Task(pair, (True, True)) for pair in combinations(wanted, 2)]
            tasks += [Task((batch,), (True,)) for batch in wanted]
            one_way = [*product([*wanted, *outsiders], others), *product(outsiders, wanted)]
            tasks += [Task(pair, (True, False)) for pair in one_way]
        loads = [sizes[batch].sum() for batch in batches]
        tasks.sort(key=lambda task: -loads[task.batches[0]] * loads[task.batches[-1]] * len(task.batches))
        moved = sum(loads[batch] for task in tasks for batch in task.batches)
        needed = max(8 if shared else blocks or 1, moved / _RATINGS_PER_BATCH, for_time**2, for_lists**2)
        count = min(len(tasks), ceil(needed))
        return Plan(codes(np.argsort(order)), batches, [tasks[n::count] for n in range(count)] or [[]])

    def members(self, task: Task, pieces: Mapping[int, Sequence[Sparse]]) -> list[Members]:
        """A task's batches, given the pieces that hold each batch's rows."""
        return [
            Members(self.batches[batch], self.rank[self.batches[batch]], pieces[batch], query)
            for batch, query in zip(*task, strict=True)
        ]

    def destinations(self) -> list[list[int]]:
        """For each batch, the partitions that need it."""
        needed: list[set[int]] = [set() for _ in self.batches]
        for number, tasks in enumerate(self.partitions):
            for batch in (batch for task in tasks for batch in task.batches):
                needed[batch].add(number)
        return [sorted(partitions) for partitions in needed]

    def memberships(self) -> Codes:
        """Layers x members: the batches that each member is in, then -1."""
        depth = np.zeros(len(self.rank), np.int64)
        most = np.bincount(np.concatenate([[0], *self.batches]).astype(int)).max()
        layers = np.full((most, len(depth)), -1, np.int32)
        for number, batch in enumerate(self.batches):
            layers[depth[batch], batch] = number
            depth[batch] += 1
        return layers
