"""The default job's accuracy on public data, beside implicit's kNN and ALS and dense EASE."""

import os
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.rivals import environment
from benchmarks.workloads import WORK, stock_session
from r4tings import NeighborRecommender, RatingEvaluator, TopNEvaluator

_SETS: dict[str, tuple[str, dict[str, Any], float | None, dict[str, Any]]] = {
    "ml-latest-small": ("ml-latest-small/ratings.csv", {}, 4, {}),
    "MovieTweetings": ("movietweetings/ratings.dat", {"sep": "::", "engine": "python", "header": None}, 8, {}),
    "Steam hours": ("steam/game_play.dat", {"sep": "\t"}, None, {"strengthCol": "rating"}),
    "Steam purchases": ("steam/game_purchase.dat", {"sep": "\t"}, None, {"implicit": True}),
}
"""Each set's file, how pandas reads it, its lowest relevant rating, and its kind of input."""


def quality() -> None:
    """nDCG@10 and RMSE, with rows 0, 5, 10, ... as the test set. A peer gets the best of its settings on that set."""
    if "R4TINGS_DATA" not in os.environ:
        print("Skipped: set R4TINGS_DATA to a folder that holds ml-latest-small/, movietweetings/ and steam/.")
        return
    spark, folder = stock_session(), WORK / "quality"
    table: dict[str, dict[str, float]] = defaultdict(dict)
    for name, (file, reading, relevant, kind) in _SETS.items():
        rows = pd.read_csv(Path(os.environ["R4TINGS_DATA"], file), **reading).iloc[:, :3]
        rows = rows.set_axis(["user", "item", "rating"], axis=1).drop_duplicates(["user", "item"])
        held_out = np.arange(len(rows)) % 5 == 0
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "lists").mkdir(parents=True)
        # The peers do better with ones than with hours.
        rows[~held_out].assign(**{"rating": 1.0} if kind else {}).to_parquet(folder / "train")
        script = Path(__file__).parent / "peers/ranking_quality.py"
        subprocess.run([environment("implicit") / "bin/python", script, folder / "train", folder / "lists"], check=True)
        train, test = spark.createDataFrame(rows[~held_out]), spark.createDataFrame(rows[held_out])
        evaluator = TopNEvaluator(test=test, relevantFrom=relevant)
        popular = pd.DataFrame({"item": rows[~held_out].item.value_counts().index[:10], "rank": range(1, 11)})
        new = pd.DataFrame({"user": np.setdiff1d(rows.user[held_out], rows.user[~held_out])}).merge(popular, "cross")
        for lists in sorted((folder / "lists").iterdir()):
            score = evaluator.evaluate(spark.createDataFrame(pd.concat([pd.read_parquet(lists), new])))
            peer = lists.name.partition(",")[0]
            table[name][peer] = max(table[name].get(peer, 0), score)
        model: Any = NeighborRecommender(**kind).fit(train)
        table[name]["r4tings"] = evaluator.evaluate(model.recommend(10, test))
        if not kind:
            table[name]["r4tings, RMSE"] = RatingEvaluator().evaluate(model.transform(test))
    print(pd.DataFrame(table).round(3).to_string(na_rep=""))
