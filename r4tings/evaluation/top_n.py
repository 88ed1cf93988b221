"""Scoring top-N lists."""

import math
from itertools import accumulate

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from r4tings.engine.columns import check_ids, check_same_ids, column, type_of
from r4tings.errors import R4tingsError
from r4tings.evaluation.base import MetricsEvaluator
from r4tings.stages.params import Getter, Option, Setter, checks
from r4tings.stages.params.predictor import Source
from r4tings.stages.support.inputs import frame_of

ACCURACY = ("precision", "recall", "ndcg", "map", "mrr")
APART = ("ndcg_known", "ndcg_new")
VARIETY = ("catalog_coverage", "novelty")


class TopNEvaluator(MetricsEvaluator):
    """Scores the first `k` places of each list, averaged over every user with a relevant item.

    A user with no list scores 0. `map` divides by min(k, relevant items), and gains are 1.
    The input is flat lists (`user, item, rank`), judged against `test`. Without `test` it is the
    test rows with their `rank`, as a model with `rankDepth` gives them to a CrossValidator.

    With `train` too: `catalog_coverage`, the share of its items that are in some list, and
    `novelty`, the mean of −log2(share of users who rated the item).

    >>> lists = spark.createDataFrame([("a", "x", 1), ("a", "y", 2)], ["user", "item", "rank"])
    >>> test = spark.createDataFrame([("a", "y", 5.0)], ["user", "item", "rating"])
    >>> TopNEvaluator(k=2, metricName="mrr", test=test).evaluate(lists)
    0.5
    """

    metricName: Option[str] = Option(
        "ndcg", checks.one_of(ACCURACY + VARIETY), "One of " + ", ".join(ACCURACY + VARIETY) + "."
    )
    setMetricName, getMetricName = Setter(metricName), Getter(metricName)

    k: Option[int] = Option(10, checks.whole(1, 10_000), "How many places count.")
    setK, getK = Setter(k), Getter(k)

    relevantFrom: Option[float | None] = Option(
        None, checks.number(), "The lowest test rating that is relevant. By default every one is."
    )
    setRelevantFrom, getRelevantFrom = Setter(relevantFrom), Getter(relevantFrom)

    rankCol: Option[str] = Option("rank", checks.text, "The column of places, from 1.")
    setRankCol, getRankCol = Setter(rankCol), Getter(rankCol)

    test: Option[Source] = Option(None, checks.frame_or_path, "The held-out ratings.")
    setTest, getTest = Setter(test), Getter(test)

    train: Option[Source] = Option(
        None, checks.frame_or_path, "The training ratings, for catalog_coverage and novelty."
    )
    setTrain, getTrain = Setter(train), Getter(train)

    def metrics(self, dataset: DataFrame) -> dict[str, float]:
        spark, columns, both = dataset.sparkSession, self.ratingColumns({}), self.isSet("test") and self.isSet("train")
        if self.getMetricName() in VARIETY and not both:
            raise R4tingsError(
                f"{self.getMetricName()} is a property of whole lists. Evaluate those, and set test and train."
            )
        check_ids(dataset, columns, "lists")
        type_of(dataset, self.getRankCol(), "lists", "Evaluate top-N lists, or set rankDepth on the recommender.")
        lists = (
            dataset.select(*map(column, (*columns.ids, self.getRankCol())))
            .toDF("user", "item", "rank")
            .where(F.col("rank") <= self.getK())
        )
        test = frame_of(self.getTest(), spark, "test") if self.isSet("test") else dataset
        check_ids(test, columns, "test ratings")
        check_same_ids(dataset, test, columns.ids, ("lists", "test ratings"))
        if (least := self.getRelevantFrom()) is not None:
            test = test.where(self.number(test, columns.ratingCol, "Set ratingCol.") >= least)
        relevant = test.select(*map(column, columns.ids)).toDF("user", "item").distinct()
        scores = self.accuracy(lists, relevant)
        if both:
            train = frame_of(self.getTrain(), spark, "train")
            check_ids(train, columns, "training ratings")
            check_same_ids(dataset, train, columns.ids, ("lists", "training ratings"))
            scores |= _variety(lists, train.select(*map(column, columns.ids)).toDF("user", "item"))
        return scores

    def accuracy(self, lists: DataFrame, relevant: DataFrame) -> dict[str, float]:
        """From `user, item, rank` within the first `k`, and the distinct relevant `user, item`.

        If a column `known` is null for some of those users, nDCG is also given for the known and the new apart.
        """
        k, rank, known = self.getK(), F.col("rank"), F.col("known") if "known" in relevant.columns else F.lit(True)
        # Few rows are hits, so only those are ordered.
        hits = lists.join(relevant, ["user", "item"], "left_semi")
        ranks = hits.groupBy("user", "item").agg(F.min(rank).alias("rank"))
        ranks = ranks.withColumn("hit", F.count(rank).over(Window.partitionBy("user").orderBy(rank)))
        found = ranks.groupBy("user").agg(
            F.count(rank).alias("hits"),
            F.sum(1 / F.log2(rank + 1)).alias("gain"),
            F.sum(F.col("hit") / rank).alias("precisions"),
            F.min(rank).alias("first"),
        )
        wanted = relevant.groupBy("user").agg(F.count("*").alias("relevant"), F.max(known).alias("known"))
        ideal = F.array(*map(F.lit, accumulate(1 / math.log2(place + 1) for place in range(1, k + 1))))
        reachable = F.least(F.col("relevant"), F.lit(k)).cast("int")
        per_user = [
            F.col("hits") / k,
            F.col("hits") / F.col("relevant"),
            F.col("gain") / F.element_at(ideal, reachable),
            F.col("precisions") / reachable,
            1 / F.col("first"),
        ]
        users = wanted.join(found, "user", "left").select(
            *(F.coalesce(score, F.lit(0.0)).alias(name) for name, score in zip(ACCURACY, per_user, strict=True)),
            "known",
        )
        apart = [F.avg(F.when(F.col("known").isNull() == new, F.col("ndcg"))) for new in (False, True)]
        means = users.agg(*map(F.avg, ACCURACY), *apart).collect()[0]
        if means[0] is None:
            raise R4tingsError(
                "No test rating is relevant, so lists cannot be scored. "
                "Lower relevantFrom (--relevant), or hold out more."
            )
        names = ACCURACY if means[-1] is None else (*ACCURACY, *APART)
        return {name: mean or 0.0 for name, mean in zip(names, means, strict=False)}


def _variety(lists: DataFrame, train: DataFrame) -> dict[str, float]:
    users, items = train.agg(F.count_distinct("user"), F.count_distinct("item")).collect()[0]
    listed = lists.join(train.groupBy("item").count(), "item", "inner")
    distinct, novelty = listed.agg(F.count_distinct("item"), F.avg(F.log2(users / F.col("count")))).collect()[0]
    return dict(zip(VARIETY, (distinct / items, novelty or 0.0), strict=True))
