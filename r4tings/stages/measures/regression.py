"""Learned weights."""

from typing import ClassVar

from pyspark.sql import DataFrame

from r4tings.choices import Group
from r4tings.engine import workers
from r4tings.engine.blocks import BlockMatrix
from r4tings.engine.plans import Demand, Plan, Scope
from r4tings.engine.regressions import learn_weights
from r4tings.kernels.lists import ALL
from r4tings.kernels.settings import TableKind
from r4tings.stages import checks
from r4tings.stages.columns import RatingColumns
from r4tings.stages.inputs import Prepared, prepare, raw_and_derived
from r4tings.stages.measurer import Measurer
from r4tings.stages.measures.cosine import CosineSimilarityMeasurer
from r4tings.stages.params import Getter, Option, Setter


class RegressionSimilarityMeasurer(Measurer):
    """Weights that best rebuild an item's ratings from its candidates': argmin ‖r_t − R_c w‖² + λ‖w‖².

    The candidates are its `maxNeighbors` best by zero-imputed cosine. Ratings are divided by the
    largest, and a missing one is 0. It reads the raw ratings even after a normalizer. The table is
    for ranking: it is not symmetric, may hold negative weights, and does not lower RMSE.

    >>> table = RegressionSimilarityMeasurer(regParam=1).transform(ratings)
    >>> NeighborPredictor(topN=1).transform(table).count()
    5
    """

    tableKind: ClassVar[TableKind] = TableKind.LEARNED

    group: Option[str] = Option(
        "item", checks.one_of([Group.USER, Group.ITEM]), "Whether users or items are regressed."
    )
    maxNeighbors: Option[int] = Option(100, checks.whole(1, 2000), "How many candidates each is regressed on.")  # type: ignore[assignment]

    regParam: Option[float] = Option(100.0, checks.number(above=0), "λ, the ridge penalty.")
    setRegParam, getRegParam = Setter(regParam), Getter(regParam)

    def _values(self, dataset: DataFrame, columns: RatingColumns) -> tuple[BlockMatrix, Prepared | None]:
        raw = prepare(dataset, raw_and_derived(dataset, columns)[0], self.getNumBlocks())
        return raw.matrix, raw

    def _measure(self, values: BlockMatrix, scope: Scope) -> BlockMatrix:
        shared = {name: self.valueOf(name) for name in ("group", "maxNeighbors", "numBlocks", "force")}
        candidates = CosineSimilarityMeasurer(imputeZero=True, **shared)._measure(values, scope)
        sizes, products = values.counts[self.axis], candidates.size * min(shared["maxNeighbors"], len(scope.wanted))
        everyone = Scope.everyone(len(sizes))
        demand = Demand(float((values.counts[1 - self.axis] ** 2).sum()), products)
        plan = Plan.make(sizes, everyone, demand, ALL, workers.cores(values.parcels.sparkSession), self.getNumBlocks())
        overall = values.stats[1].overall
        # Dividing the ratings by the largest is the same as multiplying λ by its square.
        ridge = self.getRegParam() * (float(max(overall.high[0], -overall.low[0])) or 1) ** 2
        table, least = learn_weights(values, self.axis, candidates, plan, products, ridge), self.getMinSimilarity()
        return table if least is None else table.mapped(lambda block: block.filter(block.values > least))
