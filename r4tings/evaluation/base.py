"""What the evaluators share."""

from abc import abstractmethod

from pyspark.ml.evaluation import Evaluator
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from r4tings.engine.columns import column, type_of
from r4tings.stages.params.mixins import HasRatingColumns


class MetricsEvaluator(HasRatingColumns, Evaluator):
    """Computes several metrics in one go, of which `evaluate` gives the one in `metricName`."""

    @abstractmethod
    def metrics(self, dataset: DataFrame) -> dict[str, float]:
        """Every metric, by name."""

    def _evaluate(self, dataset: DataFrame) -> float:
        return self.metrics(dataset)[self.valueOf("metricName")]

    def number(self, frame: DataFrame, name: str, remedy: str) -> Column:
        """A column as doubles, with words as their place among the labels, and null for NaN or a missing rating."""
        labels = self.getLabels()
        if type_of(frame, name, "data to evaluate", remedy).typeName() == "string" and labels:
            return F.nullif(F.array_position(F.array(*map(F.lit, labels)), column(name)), F.lit(0)).cast("double")
        value = F.nanvl(column(name).cast("double"), F.lit(None))
        missing = self.getMissing() if name == self.getRatingCol() else None
        return value if missing is None else F.nullif(value, F.lit(missing))
