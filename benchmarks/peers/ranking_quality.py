"""Top 10 lists from implicit's kNN and ALS, dense EASE and popularity: `ranking_quality.py TRAIN FOLDER`."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from threadpoolctl import threadpool_limits


def scorers(matrix: Any) -> Iterator[tuple[str, Any]]:
    """Each peer's name and setting, with a function from some users to their scores for every item."""
    counts = np.asarray((matrix > 0).sum(0), np.float32)
    yield "popularity", lambda users: counts.repeat(len(users), 0)
    for name, kind in ("cosine", CosineRecommender), ("BM25", BM25Recommender):
        model = kind(K=101)
        model.fit(matrix.astype(np.float64), show_progress=False)
        yield f"implicit kNN, {name}", lambda users, model=model: (matrix[users] @ model.similarity).toarray()
    for factors, alpha, penalty in (32, 1, 1), (64, 3, 10), (64, 10, 100):
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(factors, penalty, alpha, iterations=15, random_state=0)
            model.fit(matrix, show_progress=False)
        yield (
            f"implicit ALS, {factors} {alpha} {penalty}",
            lambda users, m=model: m.user_factors[users] @ m.item_factors.T,
        )
    gram = (matrix.T @ matrix).toarray()
    for penalty in 30, 100, 300:
        inverse = scipy.linalg.inv(gram + np.float32(penalty) * np.eye(len(gram), dtype=np.float32))
        weights = inverse / -np.diag(inverse)
        np.fill_diagonal(weights, 0)
        yield f"dense EASE, {penalty}", lambda users, weights=weights: matrix[users] @ weights


if __name__ == "__main__":
    train, folder = pd.read_parquet(sys.argv[1]), sys.argv[2]
    (rows, user_ids), (columns, item_ids) = pd.factorize(train["user"]), pd.factorize(train["item"])
    values = np.maximum(train["rating"] / train["rating"].max(), 1e-6)
    ratings = sp.csr_matrix((values.to_numpy(np.float32), (rows, columns)))
    for peer, scorer in scorers(ratings):
        best = []
        for some in np.array_split(np.arange(len(user_ids)), len(user_ids) // 1000 + 1):
            scores = np.array(scorer(some))
            scores[ratings[some].nonzero()] = -np.inf
            top = np.argpartition(-scores, 10)[:, :10]
            best.append(np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1))
        lists = {"user": user_ids.repeat(10), "item": item_ids[np.vstack(best).ravel()]}
        pd.DataFrame(lists | {"rank": np.tile(np.arange(1, 11), len(user_ids))}).to_parquet(f"{folder}/{peer}")
