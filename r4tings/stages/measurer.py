"""What every measurer does around its own way of finding neighbors."""

from abc import abstractmethod
from typing import Any

from pyspark.ml import Transformer
from pyspark.sql import DataFrame

from r4tings.engine.table import NeighborTable
from r4tings.errors import R4tingsError
from r4tings.recipe.recipe import is_timed
from r4tings.recipe.steps import Measuring, RatingColumns, Regressing
from r4tings.stages.display import rating_matrix, similarity_matrix
from r4tings.stages.params import Getter, IdList, ListSetter, Option, Setter, checks
from r4tings.stages.params.mixins import PREFERENCES, HasBlocks, HasForce, HasGroup
from r4tings.stages.support import handoff
from r4tings.steps.measuring import measure, pack_table

_CORNER = 12


class Measurer(HasGroup, HasBlocks, HasForce, Transformer):
    """Turns ratings into the table `lhs, rhs, similarity, support`."""

    ids: Option[IdList] = Option(None, checks.id_list, "Only these ids get neighbors. Everyone can still be one.")
    setIds, getIds = ListSetter(ids), Getter(ids)

    minSimilarity: Option[float | None] = Option(None, checks.number(), "Rows at or below this similarity are dropped.")
    setMinSimilarity, getMinSimilarity = Setter(minSimilarity), Getter(minSimilarity)

    maxNeighbors: Option[int | None] = Option(None, checks.whole(1), "How many rows each lhs keeps.")
    setMaxNeighbors, getMaxNeighbors = Setter(maxNeighbors), Getter(maxNeighbors)

    clusterCol: Option[str | None] = Option(
        None, checks.text, "Neighbors are sought only in the clusters that this column names."
    )
    setClusterCol, getClusterCol = Setter(clusterCol), Getter(clusterCol)

    outputCol: Option[str] = Option("similarity", checks.text, "The name of the similarity column.")
    setOutputCol, getOutputCol = Setter(outputCol), Getter(outputCol)

    verbose: Option[bool] = Option(False, checks.flag, "Print the rating and similarity matrices, or a corner of them.")
    setVerbose, getVerbose = Setter(verbose), Getter(verbose)

    def step(self, columns: RatingColumns) -> Measuring:
        """These Params as a step of a recipe, for ratings in these columns."""
        if (name := self.getOutputCol()).lower() in ("lhs", "rhs", "support", *["weight"] * self.hasParam("dropout")):
            raise R4tingsError(f"outputCol cannot be '{name}', which the table already has. Choose another name.")
        return self._step(self.allValues() | vars(columns))

    def preferences(self) -> dict[str, Any]:
        """The Params that have been set and that a predictor takes over."""
        return {name: value for name, value in self.chosen().items() if name in PREFERENCES}

    def packTable(self, rows: DataFrame, similarityCol: str | None = None) -> NeighborTable:
        """The table that this measurer once gave, from its stored rows."""
        step = self.step(self.ratingColumns({}))
        learned = isinstance(step, Regressing) and similarityCol is None
        return pack_table(rows, similarityCol or step.output_col, step.group.axis, learned, step.ids, step.num_blocks)

    @abstractmethod
    def _step(self, params: dict[str, Any]) -> Measuring:
        """This measurer's kind of step, from its Params."""

    def _transform(self, dataset: DataFrame) -> DataFrame:
        dataset, columns = self.ratingsOf(dataset)
        step = self.step(columns)
        ratings = handoff.ratings_in(
            dataset, columns, self.getNumBlocks(), cluster_col=step.cluster_col, timed=is_timed(step)
        )
        table = measure(ratings, step)
        rows = handoff.table_out(table, step.output_col, ratings, dataset, self.preferences())
        if self.getVerbose():
            if (compared := ratings.compared(step.rating_col)) in ratings.derived or not columns.implicit:
                print(rating_matrix(dataset, columns.userCol, columns.itemCol, compared).to_string(), end="\n\n")
            print(similarity_matrix(rows, table.matrix.columns[:_CORNER].to_pylist()).round(7).to_string(), end="\n\n")
        return rows
