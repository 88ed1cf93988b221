"""Which members are compared with which, and in which task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from r4tings.kernels.arrays import Codes, Floats, Mask, codes, groups
from r4tings.kernels.comparison import Members
from r4tings.kernels.sparse import Sparse

RATINGS_PER_SIDE = 50_000_000
_LIST_ENTRIES_PER_SIDE = 16_000_000
_WORK_WORTH_SHARING = 1e8


class Task(NamedTuple):
    """One block with itself, or two with each other; and which of them want neighbors."""

    blocks: tuple[int, ...]
    seek: tuple[bool, ...]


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
        """For each cluster: members that seek, members that do not, and visitors, each in `order`."""
        probes, wanted = self.probes[order], self.wanted[order]
        visits = np.where(wanted[:, None], probes[:, 1:], -1)
        visitors = {cluster: order[at // visits.shape[1]] for cluster, at in groups(visits.ravel())}
        for cluster, at in groups(probes[:, 0]):
            yield order[at[wanted[at]]], order[at[~wanted[at]]], visitors.get(cluster, order[:0])

    def pairs(self) -> float:
        """The number of ordered pairs in scope."""
        sizes = np.bincount(self.probes[:, 0] + 1, minlength=self.probes.max(initial=0) + 2).astype(float)
        sizes[0] = 0
        homed = self.probes[self.wanted, 0] >= 0
        return float(sizes[self.probes[self.wanted] + 1].sum() - homed.sum())


class Demand(NamedTuple):
    """Upper estimates of a search: terms summed, and pairs that get a value."""

    work: float
    pairs: float


@dataclass(frozen=True)
class Plan:
    """Blocks of members, each in the order of `rank`, and the tasks of each partition."""

    rank: Codes
    blocks: Sequence[Codes]
    partitions: Sequence[Sequence[Task]]

    @staticmethod
    def make(sizes: Floats, scope: Scope, demand: Demand, keep: int, cores: int, blocks: int | None) -> "Plan":
        """Split each cluster into blocks that bound a task's memory and leave no core idle."""
        order = codes(np.argsort(-sizes, kind="stable"))
        members: list[Codes] = []
        tasks: list[Task] = []
        shared = cores > 1 and demand.work > _WORK_WORTH_SHARING
        for_cores = next(n for n in range(1, cores + 2) if n * (n + 1) > 2 * cores) if shared else 1
        for_lists = min(2 * keep * len(sizes) / _LIST_ENTRIES_PER_SIDE, sqrt(demand.pairs / _LIST_ENTRIES_PER_SIDE))

        def split(group: Codes) -> range:
            share = len(group) / len(sizes)
            needed = blocks or max(sizes[group].sum() / RATINGS_PER_SIDE, share * for_cores, share * for_lists)
            count = min(ceil(needed), len(group))
            members.extend(np.ascontiguousarray(group[n::count]) for n in range(count))
            return range(len(members) - count, len(members))

        for cluster in scope.clusters(order):
            seekers, bystanders, visitors = map(split, cluster)
            tasks += [Task(pair, (True, True)) for pair in combinations(seekers, 2)]
            tasks += [Task((block,), (True,)) for block in seekers]
            one_way = [*product([*seekers, *visitors], bystanders), *product(visitors, seekers)]
            tasks += [Task(pair, (True, False)) for pair in one_way]
        loads = [sizes[block].sum() for block in members]
        tasks.sort(key=lambda task: -loads[task.blocks[0]] * loads[task.blocks[-1]] * len(task.blocks))
        moved = sum(loads[block] for task in tasks for block in task.blocks)
        count = min(
            len(tasks), max(4 * cores if shared else blocks or 1, ceil(moved / RATINGS_PER_SIDE), ceil(for_lists**2))
        )
        return Plan(codes(np.argsort(order)), members, [tasks[n::count] for n in range(count)])

    def members(self, task: Task, pieces: Mapping[tuple[int, str], Sequence[Sparse]], tag: str) -> list[Members]:
        """A task's blocks, with their pieces of one kind."""
        return [
            Members(self.blocks[block], self.rank[self.blocks[block]], pieces[block, tag], seek)
            for block, seek in zip(*task, strict=True)
        ]

    def destinations(self) -> list[list[int]]:
        """For each block, the partitions that need it."""
        needed: list[set[int]] = [set() for _ in self.blocks]
        for number, tasks in enumerate(self.partitions):
            for block in (block for task in tasks for block in task.blocks):
                needed[block].add(number)
        return [sorted(partitions) for partitions in needed]

    def memberships(self) -> Codes:
        """Layers x members: the blocks that each member is in, then -1."""
        depth = np.zeros(len(self.rank), np.int64)
        layers = np.full((np.bincount(np.concatenate([[0], *self.blocks]).astype(int)).max(), len(depth)), -1, np.int32)
        for number, block in enumerate(self.blocks):
            layers[depth[block], block] = number
            depth[block] += 1
        return layers
