"""What every measurer does around its own way of finding neighbors."""

import logging
from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pyspark.ml import Transformer
from pyspark.sql import DataFrame

from r4tings.choices import Group
from r4tings.engine.blocks import BlockMatrix
from r4tings.engine.plans import Demand, Plan, Scope
from r4tings.engine.searches import find_neighbors
from r4tings.kernels.arrays import Floats
from r4tings.kernels.comparison import Search
from r4tings.kernels.settings import TableKind
from r4tings.stages import checks, limits
from r4tings.stages.base import HasBlocks, HasForce, HasGroup
from r4tings.stages.columns import RatingColumns
from r4tings.stages.display import rating_matrix, similarity_matrix
from r4tings.stages.inputs import Prepared, raw_and_derived, values_of
from r4tings.stages.params import Getter, IdList, ListSetter, Option, Setter
from r4tings.stages.scopes import scope_of
from r4tings.stages.tables import Measured, publish

log = logging.getLogger("r4tings")
_CORNER = 12


class Measurer(HasGroup, HasBlocks, HasForce, Transformer):
    """Turns ratings into the table `lhs, rhs, similarity, support`."""

    tableKind: ClassVar[TableKind] = TableKind.COUNTED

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

    @property
    def axis(self) -> int:
        """The group's axis."""
        return Group(self.getGroup()).axis

    @abstractmethod
    def _measure(self, values: BlockMatrix, scope: Scope) -> BlockMatrix:
        """The table, in blocks."""

    def _values(self, dataset: DataFrame, columns: RatingColumns) -> tuple[BlockMatrix, Prepared | None]:
        return values_of(dataset, columns, self.getNumBlocks())

    def _transform(self, dataset: DataFrame) -> DataFrame:
        columns, axis = self.ratingColumnsOf(dataset), self.axis
        raw, derived = raw_and_derived(dataset, columns)
        values, ratings = self._values(dataset, columns)
        scope = scope_of(dataset, columns.ids[axis], axis, values.ids[axis], self.getIds(), self.getClusterCol())
        measured = Measured(self._measure(values, scope), ratings)
        table = publish(measured, dataset, raw, self.getOutputCol(), self.getGroup(), self.tableKind, self.getIds())
        if self.getVerbose():
            if derived or not raw.implicit:
                print(
                    rating_matrix(dataset, raw.userCol, raw.itemCol, derived or raw.ratingCol).to_string(), end="\n\n"
                )
            print(similarity_matrix(table, values.ids[axis][:_CORNER].to_pylist()).round(7).to_string(), end="\n\n")
        return table

    def _plan(self, matrix: BlockMatrix, sizes: Floats, scope: Scope, work: float, keep: int) -> tuple[Plan, float]:
        """Log the estimates and hold them to the limits. `work` is that of comparing everyone."""
        members = max(len(sizes), 2)
        demand = Demand(work * scope.pairs() / (members * (members - 1)), min(scope.pairs(), 2 * work))
        rows = min(demand.pairs, keep * float(np.count_nonzero(scope.wanted)))
        log.info(
            f"{len(sizes):,} {self.getGroup()}s: about {demand.work:,.0f} pairs of ratings to compare, at "
            f"most {rows:,.0f} rows"
        )
        limits.check_rows(rows, "similarity table", "Set maxNeighbors (100 is usual)", self.getForce())
        limits.check_work(demand.work, self.getForce())
        return Plan.make(sizes, scope, demand, keep, matrix.cores, self.getNumBlocks()), rows

    def _search(
        self, matrix: BlockMatrix, axis: int, sizes: Floats, scope: Scope, work: float, search: Search
    ) -> BlockMatrix:
        plan, rows = self._plan(matrix, sizes, scope, work, search.keep)
        return find_neighbors(matrix, axis, plan, search, rows, self.getNumBlocks())
