"""Spark's ALS, with any ids and without the items that a user has rated, as a yardstick."""

import numpy as np
import pyarrow as pa
from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from r4tings.engine.block_matrix import block_count
from r4tings.engine.snapshot import Snapshot
from r4tings.engine.workers import Batches, map_batches


class AlsBaseline:
    """ALS at rank 20 on `size` rows of `user, item, rating`. The ids are numbered once for all its fits."""

    def __init__(self, train: DataFrame, size: float, seed: int) -> None:
        blocks = block_count(size)
        self._users, self._items = (_numbered(train, side, blocks) for side in ("user", "item"))
        self._train = self._coded(train).coalesce(blocks).cache()
        self._als = ALS(
            rank=20, regParam=0.15, userCol="u", itemCol="i", seed=seed, numUserBlocks=blocks, numItemBlocks=blocks
        )

    def fit(self, implicit: bool) -> ALSModel:
        """The model with `implicitPrefs` or without."""
        return self._als.setImplicitPrefs(implicit).fit(self._train)

    def predict(self, model: ALSModel, test: DataFrame) -> DataFrame:
        """The test rows with `prediction`, which is NaN for an unknown user or item."""
        return model.transform(self._coded(test).fillna(-1, ["u", "i"]))

    def recommend(self, model: ALSModel, top: int, users: DataFrame) -> DataFrame:
        """`user, item, rank`, for those of these users that it knows."""
        rows = model.itemFactors.orderBy("id").collect()
        factors = np.array([row["features"] for row in rows])
        items = np.array([row["id"] for row in rows])
        schema = pa.schema(dict.fromkeys(("u", "i", "rank"), pa.int32()))

        def best(batches: Batches) -> Batches:
            for batch in batches:
                found = []
                for user, vector, seen in zip(*batch.to_pydict().values(), strict=True):
                    scores = factors @ vector
                    scores[np.searchsorted(items, seen)] = -np.inf
                    chosen = np.argpartition(-scores, min(top, len(scores) - 1))[:top]
                    chosen = chosen[np.argsort(-scores[chosen])][: len(scores) - len(seen)]
                    found += [{"u": user, "i": items[item], "rank": place + 1} for place, item in enumerate(chosen)]
                yield pa.RecordBatch.from_pylist(found, schema)

        seen = self._train.join(users, "user", "left_semi").groupBy(F.col("u").alias("id")).agg(F.collect_list("i"))
        lists = map_batches(model.userFactors.join(seen, "id", "inner").toDF("u", "vector", "seen"), best, schema)
        return lists.join(self._users, "u", "inner").join(self._items, "i", "inner").select("user", "item", "rank")

    def _coded(self, ratings: DataFrame) -> DataFrame:
        return ratings.join(self._users, "user", "left").join(self._items, "item", "left")


def _numbered(train: DataFrame, side: str, blocks: int) -> DataFrame:
    """Each id of a side with the integer that ALS knows it by, counted within its own block of ids."""
    block = F.pmod(F.xxhash64(side), F.lit(blocks))
    number = (F.row_number().over(Window.partitionBy(block).orderBy(side)) * blocks + block).cast("int")
    return Snapshot.of(train.select(side).distinct().select(side, number.alias(side[0])), lasting=False).frame
