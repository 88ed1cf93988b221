"""RePlay and MLlib: `on_spark.py NAME RATINGS FOLDER`. Prints seconds as JSON, after a small warm-up run."""

import json
import os
import sys
import time
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F


def replay(ratings: DataFrame, folder: str) -> None:
    from replay.data import Dataset, FeatureHint, FeatureInfo, FeatureSchema, FeatureType
    from replay.models import ItemKNN

    features = [
        FeatureInfo("user_id", FeatureType.CATEGORICAL, FeatureHint.QUERY_ID),
        FeatureInfo("item_id", FeatureType.CATEGORICAL, FeatureHint.ITEM_ID),
        FeatureInfo("rating", FeatureType.NUMERICAL, FeatureHint.RATING),
    ]
    dataset = Dataset(FeatureSchema(features), ratings.toDF("user_id", "item_id", "rating"), check_consistency=False)
    model = ItemKNN(num_neighbours=100, use_rating=True)
    model.fit(dataset)
    model.similarity.toDF("lhs", "rhs", "similarity").write.mode("overwrite").parquet(f"{folder}/similarities")
    model.predict(dataset, k=10).write.mode("overwrite").parquet(f"{folder}/predictions")


def mllib(ratings: DataFrame, folder: str) -> None:
    from pyspark.mllib.common import callMLlibFunc
    from pyspark.mllib.linalg.distributed import CoordinateMatrix

    matrix: Any = (
        CoordinateMatrix(ratings.repartition(os.cpu_count() or 1).rdd.map(tuple)).toRowMatrix().columnSimilarities()
    )
    # Asking the JVM for the entries keeps them from passing through Python.
    entries = callMLlibFunc("getMatrixEntries", matrix._java_matrix_wrapper._java_model)
    entries.toDF("lhs", "rhs", "similarity").write.mode("overwrite").parquet(f"{folder}/similarities")


if __name__ == "__main__":
    peer, source, output = sys.argv[1:]
    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.driver.memory": "12g",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
    }
    data = SparkSession.builder.config(map=dict(settings)).getOrCreate().read.parquet(source)
    work = {"replay": replay, "mllib": mllib}[peer]
    work(data.where(F.col("user") < 20), output)
    started = time.perf_counter()
    work(data, output)
    print(json.dumps({"seconds": time.perf_counter() - started}))
