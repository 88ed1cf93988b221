"""The stage that narrows the search for neighbors to clusters."""

import logging
from dataclasses import asdict, replace

import numpy as np
from pyspark.ml import Transformer
from pyspark.sql import DataFrame

from r4tings.choices import Group
from r4tings.engine.leases import attach
from r4tings.engine.lookups import listed_for
from r4tings.errors import R4tingsError
from r4tings.kernels.kmeans import cluster
from r4tings.stages import checks
from r4tings.stages.base import HasBlocks, HasGroup, HasSeed
from r4tings.stages.columns import noted, with_columns
from r4tings.stages.inputs import values_of
from r4tings.stages.params import Getter, Option, Setter

log = logging.getLogger("r4tings")


class NeighborClusterer(HasGroup, HasSeed, HasBlocks, Transformer):
    """k-means on the incomplete matrix. Adds `cluster`, for a measurer's `clusterCol`, and `cluster_probes`.

    A centroid's coordinate is the mean of its members' values there. Distance is Manhattan over the
    coordinates that both have, divided by their number. A member looks for neighbors in its
    `numProbes` nearest clusters; 1 is the textbook method. It reads normalized ratings if there are any.

    >>> clustered = NeighborClusterer(numClusters=2).transform(ratings)
    >>> CosineSimilarityMeasurer(clusterCol="cluster").transform(clustered).count()
    20
    """

    numClusters: Option[int | None] = Option(None, checks.whole(1, 1000), "By default √members / 8.")
    setNumClusters, getNumClusters = Setter(numClusters), Getter(numClusters)

    numProbes: Option[int] = Option(2, checks.whole(1), "How many clusters a member searches, its own included.")
    setNumProbes, getNumProbes = Setter(numProbes), Getter(numProbes)

    maxIter: Option[int] = Option(3, checks.whole(1, 1000), "The most passes that reassign members.")
    setMaxIter, getMaxIter = Setter(maxIter), Getter(maxIter)

    outputCol: Option[str] = Option("cluster", checks.text, "The column to add.")
    setOutputCol, getOutputCol = Setter(outputCol), Getter(outputCol)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        columns, axis, name = self.ratingColumnsOf(dataset), Group(self.getGroup()).axis, self.getOutputCol()
        values, prepared = values_of(dataset, columns, self.getNumBlocks())
        members = values.shape[axis]
        clusters = self.getNumClusters() or min(max(round(members**0.5 / 8), 1), 1000)
        if clusters > members:
            raise R4tingsError(
                f"numClusters is {clusters}, but there are only {members:,} {self.getGroup()}s. Lower it."
            )
        probes = cluster(
            values.by(axis), clusters, min(self.getNumProbes(), clusters), self.getMaxIter(), self.getSeed()
        )
        sizes = np.bincount(probes[:, 0])
        log.info(
            f"{np.count_nonzero(sizes)} clusters; the largest has {sizes.max():,} of {members:,} {self.getGroup()}s"
        )
        searched = listed_for(columns.ids[axis], values.ids[axis], probes)
        facts = {"columns": asdict(columns), "probes": f"{name}_probes"}
        added = {
            label: noted(value, label, "cluster", **facts)
            for label, value in ((name, searched[0]), (f"{name}_probes", searched))
        }
        clustered = with_columns(dataset, added, "cluster")
        return attach(clustered, prepared and replace(prepared, clusters={**prepared.clusters, name: (axis, probes)}))
