"""implicit, similaripy, sparse_dot_topn and Surprise: `single_machine.py NAME RATINGS FOLDER`."""

import json
import os
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

THREADS = os.cpu_count() or 1
NEIGHBORS = 101  # these libraries count an item among its own neighbors


def read(path: str) -> tuple[Any, Any, Any]:
    ratings = pd.read_parquet(path)
    (rows, users), (columns, items) = pd.factorize(ratings["user"]), pd.factorize(ratings["item"])
    return sp.csr_matrix((ratings["rating"].to_numpy(), (rows, columns))), users, items


def write(similarities: Any, items: Any, folder: str) -> None:
    table = similarities.tocoo()
    pd.DataFrame({"lhs": items[table.row], "rhs": items[table.col], "similarity": table.data}).to_parquet(
        f"{folder}/similarities"
    )


def write_lists(model: Any, matrix: Any, users: Any, items: Any, folder: str) -> None:
    ids, scores = model.recommend(np.arange(len(users), dtype=np.int32), matrix, N=10)
    pd.DataFrame({"user": users.repeat(10), "item": items[ids.ravel()], "score": scores.ravel()}).to_parquet(
        f"{folder}/predictions"
    )


def implicit_cosine(path: str, folder: str) -> dict[str, float]:
    from implicit.nearest_neighbours import CosineRecommender

    started = time.perf_counter()
    matrix, users, items = read(path)
    model, fitting = CosineRecommender(K=NEIGHBORS, num_threads=THREADS), time.perf_counter()
    model.fit(matrix, show_progress=False)
    kernel = time.perf_counter() - fitting
    write(model.similarity, items, folder)
    write_lists(model, matrix, users, items, folder)
    return {"seconds": time.perf_counter() - started, "kernel": kernel}


def implicit_als(path: str, folder: str) -> dict[str, float]:
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    started = time.perf_counter()
    matrix, users, items = read(path)
    with threadpool_limits(1, "blas"):  # as implicit advises: it has threads of its own
        model = AlternatingLeastSquares(factors=64, iterations=15, num_threads=THREADS, random_state=0)
        model.fit(matrix, show_progress=False)
    write_lists(model, matrix, users, items, folder)
    return {"seconds": time.perf_counter() - started}


def kernel_only(name: str, path: str, folder: str) -> dict[str, float]:
    import similaripy
    import sparse_dot_topn

    matrix, _, items = read(path)
    unit = (sp.diags(1 / sp.linalg.norm(matrix, axis=0)) @ matrix.T).tocsr()
    turned, started = unit.T.tocsr(), time.perf_counter()
    if name == "similaripy":
        table = similaripy.dot_product(unit, turned, k=NEIGHBORS, verbose=False, num_threads=THREADS)
    else:
        table = sparse_dot_topn.sp_matmul_topn(unit, turned, NEIGHBORS, n_threads=THREADS)
    seconds = time.perf_counter() - started
    write(table, items, folder)
    return {"seconds": seconds}


def surprise_pairs(path: str, _folder: str) -> dict[str, float]:
    import surprise

    started, ratings = time.perf_counter(), pd.read_parquet(path)
    test, train = ratings.iloc[::5], ratings.drop(ratings.index[::5])
    model = surprise.KNNBaseline(sim_options={"name": "pearson_baseline", "user_based": False}, verbose=False)
    model.fit(surprise.Dataset.load_from_df(train, surprise.Reader(rating_scale=(0.5, 5))).build_full_trainset())
    error = surprise.accuracy.rmse(model.test(test.itertuples(index=False)), verbose=False)
    return {"seconds": time.perf_counter() - started, "rmse": error}


if __name__ == "__main__":
    peer, source, output = sys.argv[1:]
    jobs = {"implicit": implicit_cosine, "implicit-als": implicit_als, "surprise": surprise_pairs}
    print(json.dumps(jobs.get(peer, partial(kernel_only, peer))(source, output)))
