"""LensKit: `with_lenskit.py NAME RATINGS FOLDER`. Lists are timed for a sample of users, and scaled up to all."""

import json
import sys
import time

import pandas as pd
from lenskit import batch, topn_pipeline
from lenskit.data import from_interactions_df
from lenskit.knn import ItemKNNScorer

SAMPLE = 2000

if __name__ == "__main__":
    started, ratings = (
        time.perf_counter(),
        pd.read_parquet(sys.argv[2]).set_axis(["user_id", "item_id", "rating"], axis=1),
    )
    pipeline = topn_pipeline(ItemKNNScorer(save_nbrs=100, feedback="implicit"), n=10)
    pipeline.train(from_interactions_df(ratings))
    fitting, users = time.perf_counter() - started, ratings["user_id"].drop_duplicates()
    started = time.perf_counter()
    batch.recommend(pipeline, users.sample(SAMPLE, random_state=0).tolist(), n=10)
    print(json.dumps({"seconds": fitting + (time.perf_counter() - started) * len(users) / SAMPLE}))
