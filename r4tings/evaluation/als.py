"""Spark's ALS, with any ids and without the items that a user has rated, as a yardstick."""

import numpy as np
import pyarrow as pa
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from r4tings.engine import workers
from r4tings.engine.leases import Lease
from r4tings.engine.workers import Batches


class AlsBaseline:
    """ALS at rank 20 on `user, item, rating`, with `implicitPrefs` or without."""

    def __init__(self, train: DataFrame, implicit: bool, seed: int) -> None:
        self._users, self._items = (
            train.select(side)
            .distinct()
            .select(side, (F.row_number().over(Window.partitionBy(F.lit(0)).orderBy(side)) - 1).alias(side[0]))
            for side in ("user", "item")
        )
        self._leases = [Lease(self._users), Lease(self._items)]
        self._train, blocks = self._coded(train), workers.cores(train.sparkSession)
        als = ALS(
            rank=20,
            regParam=0.15,
            implicitPrefs=implicit,
            userCol="u",
            itemCol="i",
            seed=seed,
            numUserBlocks=blocks,
            numItemBlocks=blocks,
        )
        self._model = als.fit(self._train)

    def predict(self, test: DataFrame) -> DataFrame:
        """The test rows with `prediction`, which is NaN for an unknown user or item."""
        return self._model.transform(self._coded(test).fillna(-1, ["u", "i"]))

    def recommend(self, top: int) -> DataFrame:
        """`user, item, rank`."""
        factors = np.array([row["features"] for row in self._model.itemFactors.orderBy("id").collect()])
        schema = pa.schema(dict.fromkeys(("u", "i", "rank"), pa.int32()))

        def best(batches: Batches) -> Batches:
            for batch in batches:
                rows = []
                for user, vector, seen in zip(*batch.to_pydict().values(), strict=True):
                    scores = factors @ vector
                    scores[seen] = -np.inf
                    chosen = np.argpartition(-scores, min(top, len(scores) - 1))[:top]
                    chosen = chosen[np.argsort(-scores[chosen])][: len(scores) - len(seen)]
                    rows += [{"u": user, "i": item, "rank": place + 1} for place, item in enumerate(chosen)]
                yield pa.RecordBatch.from_pylist(rows, schema)

        seen = self._train.groupBy(F.col("u").alias("id")).agg(F.collect_list("i"))
        lists = workers.emit(
            self._model.userFactors.join(seen, "id", "inner").toDF("u", "vector", "seen"), best, schema
        )
        return lists.join(self._users, "u", "inner").join(self._items, "i", "inner").select("user", "item", "rank")

    def _coded(self, ratings: DataFrame) -> DataFrame:
        return ratings.join(self._users, "user", "left").join(self._items, "item", "left")
