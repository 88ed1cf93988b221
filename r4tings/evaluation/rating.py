"""Scoring predicted ratings."""

import math

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from r4tings.errors import R4tingsError
from r4tings.evaluation.base import MetricsEvaluator
from r4tings.stages.params import Getter, Option, Setter, checks
from r4tings.stages.support.notes import notes


class RatingEvaluator(MetricsEvaluator):
    """`rmse` and `mae` over the rated rows that have a prediction, and `coverage`, their share.

    Spark's RegressionEvaluator gives the same errors, but NaN if one prediction is, and
    CrossValidator picks a NaN as the best. With no prediction at all, the errors here are infinite.

    >>> scored = spark.createDataFrame([(4.0, 3.0), (2.0, 2.0), (5.0, float("nan"))], ["rating", "prediction"])
    >>> {name: round(value, 3) for name, value in RatingEvaluator().metrics(scored).items()}
    {'rmse': 0.707, 'mae': 0.5, 'coverage': 0.667}
    """

    metricName: Option[str] = Option("rmse", checks.one_of(["rmse", "mae", "coverage"]), "rmse, mae or coverage.")
    setMetricName, getMetricName = Setter(metricName), Getter(metricName)

    predictionCol: Option[str] = Option("prediction", checks.text, "The column of predictions.")
    setPredictionCol, getPredictionCol = Setter(predictionCol), Getter(predictionCol)

    def metrics(self, dataset: DataFrame) -> dict[str, float]:
        if not self.ratingColumns({}).rated or self.getPredictionCol() in notes(dataset, "score"):
            raise R4tingsError(
                "Strengths and clicks have no ratings to predict: the prediction is a ranking score. "
                "Score the lists with TopNEvaluator."
            )
        rating = self.number(dataset, self.getRatingCol(), "Set ratingCol.")
        error = self.number(dataset, self.getPredictionCol(), "Set predictionCol.") - rating
        squared, absolute, predicted, rated = dataset.agg(
            F.avg(error * error), F.avg(F.abs(error)), F.count(error), F.count(rating)
        ).collect()[0]
        if not predicted:
            return {"rmse": math.inf, "mae": math.inf, "coverage": 0.0}
        return {"rmse": math.sqrt(squared), "mae": absolute, "coverage": predicted / rated}

    def isLargerBetter(self) -> bool:
        return self.getMetricName() == "coverage"
