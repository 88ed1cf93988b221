"""Which members a measurer compares: from its `ids` and its `clusterCol`."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.planning import Scope
from r4tings.errors import R4tingsError
from r4tings.kernels.core.ids import SIDES, Ids, among, listed, lookup
from r4tings.kernels.core.matrix import Block
from r4tings.recipe.ratings import Clusters, PackedRatings
from r4tings.recipe.steps import Measuring

_Found = set[tuple[Any, tuple[Any, ...]]]


def scope_of(ratings: PackedRatings[BlockMatrix], members: Ids, step: Measuring) -> Scope:
    """The scope of the step's search among `members`."""
    axis, ids = step.group.axis, step.ids
    wanted = np.ones(len(members), bool) if ids is None else among(members, listed(ids, members.type, SIDES[axis]))
    if ids and not wanted.any():
        raise R4tingsError(
            f"None of the ids {ids[:5]} is among the {step.group}s that have ratings. Check ids and group."
        )
    if step.cluster_col is None:
        return Scope(wanted, np.zeros((len(members), 1), np.int32))
    clusters = ratings.clusters.get(step.cluster_col) or _carried_clusters(
        ratings.matrix, step.cluster_col, members, axis
    )
    if clusters.axis != axis:
        raise _several_clusters(axis, step.cluster_col)
    at = lookup(members, clusters.members)
    return Scope(wanted, np.where(at[:, None] < 0, np.int32(-1), clusters.probes[at]))


def _carried_clusters(matrix: BlockMatrix, name: str, members: Ids, axis: int) -> Clusters:
    """From a column of any type that came with the ratings. A null is no cluster."""
    visit = partial(_distinct, name, matrix.columns, axis)
    found: _Found = matrix.changed(lambda block: block, reads_extra=True).fold(visit, lambda parts: set().union(*parts))
    ids = [member for member, _ in found]
    if len(set(ids)) < len(found):
        raise _several_clusters(axis, name)
    numbers: dict[Any, int] = {None: -1}
    probes = np.full((len(found), max(len(searched) for _, searched in found)), -1, np.int32)
    rows = sorted(found, key=lambda row: row[0])
    for row, (_, searched) in zip(probes, rows, strict=True):
        row[: len(searched)] = [numbers.setdefault(cluster, len(numbers) - 1) for cluster in searched]
    return Clusters(axis, pa.array(sorted(ids), members.type), probes)


def _distinct(name: str, items: Ids, axis: int, block: Block) -> _Found:
    """The block's distinct (member, clusters that it searches). `<name>_probes` lists those, if it is there."""
    if block.extra is None:
        return set()
    codes = block.entries.columns if axis else block.entries.entry_rows()
    rows = pa.table({"member": codes, "cluster": block.extra[name], "at": np.arange(len(codes))})
    first = rows.group_by(["member", "cluster"], use_threads=False).aggregate([("at", "min")])
    searched: list[Any] = [[cluster] for cluster in first["cluster"].to_pylist()]
    if f"{name}_probes" in block.extra.column_names:
        listed = block.extra[f"{name}_probes"].take(first["at_min"]).to_pylist()
        searched = [probes or [None] for probes in listed]
    ids = (items if axis else block.ids).take(first["member"]).to_pylist()
    return set(zip(ids, map(tuple, searched), strict=True))


def _several_clusters(axis: int, name: str) -> R4tingsError:
    return R4tingsError(
        f"Some {SIDES[axis]}s have several values in '{name}'. Cluster the group that is being compared."
    )
