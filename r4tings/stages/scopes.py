"""Which members a measurer compares: from its `ids` and its `clusterCol`."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from r4tings.engine.leases import attached
from r4tings.engine.plans import Scope
from r4tings.engine.scans import column
from r4tings.errors import R4tingsError
from r4tings.kernels import ids as id_arrays
from r4tings.kernels.arrays import Codes
from r4tings.kernels.ids import Ids
from r4tings.stages.columns import notes, type_of
from r4tings.stages.inputs import Prepared


def scope_of(frame: DataFrame, id_column: str, axis: int, members: Ids, ids: Any, cluster_column: str | None) -> Scope:
    """The scope of a search among `members`, the ids in `id_column`."""
    what = ("user", "item")[axis]
    wanted = np.ones(len(members), bool) if ids is None else id_arrays.mask(ids, members, what)
    if ids and not wanted.any():
        raise R4tingsError(f"None of the ids {ids[:5]} is among the {what}s that have ratings. Check ids and group.")
    if cluster_column is None:
        return Scope(wanted, np.zeros((len(members), 1), np.int32))
    type_of(frame, cluster_column, "ratings", "Set clusterCol, or put a NeighborClusterer first.")
    known = attached(frame, Prepared)
    if known and known.clusters.get(cluster_column, (None,))[0] == axis and known.matrix.ids[axis].equals(members):
        return Scope(wanted, known.clusters[cluster_column][1])
    return Scope(wanted, _probes(frame, id_column, members, cluster_column, what))


def _probes(frame: DataFrame, id_column: str, members: Ids, cluster_column: str, what: str) -> Codes:
    """Members x clusters searched, from a column of any type. A null is no cluster."""
    probe_column = notes(frame, "cluster").get(cluster_column, {}).get("probes")
    searched = column(probe_column) if probe_column in frame.columns else F.array(column(cluster_column))
    rows = frame.select(column(id_column), searched).distinct().collect()
    if len({row[0] for row in rows}) < len(rows):
        raise R4tingsError(
            f"Some {what}s have several values in '{cluster_column}'. Cluster the group that is being compared."
        )
    numbers: dict[Any, int] = {None: -1}
    probes = np.full((len(members), max(len(row[1] or [0]) for row in rows)), -1, np.int32)
    codes = id_arrays.lookup(pa.array([row[0] for row in rows], members.type), members)
    for code, (_, clusters) in zip(codes, rows, strict=True):
        if code >= 0 and clusters:
            probes[code] = [numbers.setdefault(cluster, len(numbers) - 1) for cluster in clusters]
    return probes
