"""The stage that narrows the search for neighbors to clusters."""

from dataclasses import asdict

from pyspark.ml import Transformer
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from r4tings.recipe.steps import Clustering, RatingColumns, from_params
from r4tings.stages.params import Getter, Option, Setter, checks
from r4tings.stages.params.mixins import HasBlocks, HasGroup, HasSeed
from r4tings.stages.support import handoff
from r4tings.stages.support.notes import noted, with_fields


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

    def step(self, columns: RatingColumns) -> Clustering:
        """These Params as a step of a recipe, for ratings in these columns."""
        return from_params(Clustering, self.allValues() | vars(columns))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        (dataset, columns), name = self.ratingsOf(dataset), self.getOutputCol()
        added = [T.StructField(name, T.IntegerType()), T.StructField(f"{name}_probes", T.ArrayType(T.IntegerType()))]
        fields = with_fields(dataset, [noted(one, "cluster", columns=asdict(columns)) for one in added], "cluster")
        ratings = handoff.ratings_in(dataset, columns, self.getNumBlocks(), every_column=True)
        return handoff.ratings_out(ratings.clustered(self.step(columns)), fields, columns)
