"""Small tools that the tests share."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from r4tings import NeighborPredictor, OnlineModel
from r4tings.io.model_rows import packed_table
from r4tings.kernels.core.arrays import codes
from r4tings.kernels.core.packing import in_memory
from r4tings.kernels.core.sparse import stack
from r4tings.kernels.similarity.comparison import Members
from r4tings.recipe.ratings import PackedRatings
from r4tings.stages.support.chain import Chain

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
FORMAT_1 = DATA / "format-1"
COLUMNS = ["user", "item", "rating"]
_FILES = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
SCRATCH = tempfile.mkdtemp(dir=_FILES.name)
"""Where this process's Spark keeps its shuffles and snapshots."""


def frame(spark, rows):
    """A Spark DataFrame of rows or of a pandas table. Spark reads it from parquet, as on a cluster."""
    table = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows, columns=COLUMNS[: len(rows[0])])
    path = Path(tempfile.mkdtemp(dir=_FILES.name), "rows.parquet")
    pq.write_table(pa.Table.from_pandas(pd.DataFrame(dict(table.items())), preserve_index=False), path)
    return spark.read.parquet(str(path))


@contextlib.contextmanager
def configured(spark, settings):
    """Spark with these settings, for the length of the block."""
    before = {key: spark.conf.get(key) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)


def by_pair(result, column=2):
    """{(first column, second column): a third} of a Spark or a pandas table."""
    rows = result.itertuples(index=False) if isinstance(result, pd.DataFrame) else result.collect()
    rows = list(rows)
    found = {(row[0], row[1]): row[column] for row in rows}
    assert len(found) == len(rows), "a pair appears twice"
    return found


def random_ratings(seed, users=14, items=11, density=0.55, values=(0, 0.5, 1, 2, 3, 3.5, 4, 5)):
    """Users x items, NaN where missing, with no empty row or column."""
    random = np.random.default_rng(seed)
    present = random.random((users, items)) < density
    present[np.arange(users), random.integers(items, size=users)] = True
    present[random.integers(users, size=items), np.arange(items)] = True
    return np.where(present, random.choice(values, (users, items)), np.nan)


def long(matrix):
    users, items = np.nonzero(~np.isnan(matrix))
    return pd.DataFrame({"user": users, "item": items, "rating": matrix[users, items]})


def square(table, size, column=2):
    """A similarity table as a matrix, NaN where it has no row."""
    matrix = np.full((size, size), np.nan)
    for pair, similarity in by_pair(table, column).items():
        matrix[pair] = similarity
    return matrix


def measure(measurer, table, normalizer=None, blocks=1):
    """What a measurer gives for a pandas table, from the kernels alone."""
    ratings = PackedRatings(measurer.ratingColumns({}), in_memory(pa.Table.from_pandas(table, preserve_index=False)))
    ratings = ratings.normalized(normalizer.step(ratings.columns)) if normalizer else ratings
    step = measurer.step(ratings.columns)
    values = step.prepare(ratings.values(ratings.compared("rating"), step.group.axis))
    search, ids, weigh = step.search(), values.columns, step.weights(values)
    weights = weigh(values.block.entries) if weigh else np.ones(len(values.block.ids))
    rows = values.block.entries.transpose(len(ids))
    order = codes(np.argsort(-rows.lengths, kind="stable"))
    sides = [
        Members(codes(order[n::blocks]), np.arange(len(order))[n::blocks], [rows.take(order[n::blocks])], True)
        for n in range(min(blocks, len(order)))
    ]
    found = [
        lists
        for a, side in enumerate(sides)
        for other in [[], *([b] for b in sides[:a])]
        for lists in search([side, *other], weights)
    ]
    best = search.merge(stack(found, len(order)))
    return pd.DataFrame(
        {
            "lhs": ids.take(best.entry_rows()),
            "rhs": ids.take(best.columns),
            "similarity": best.values,
            "support": best.support,
        }
    )


def serve(table, measurer, normalizer=None, similarities=None, **params):
    """An online model of a pandas table, made without Spark."""
    chain = Chain.of([*filter(None, [normalizer]), measurer, NeighborPredictor(**params)])
    similarities = measure(measurer, table, normalizer) if similarities is None else similarities
    ratings, rows = (pa.Table.from_pandas(part, preserve_index=False) for part in (table, similarities))
    matrix, step = in_memory(ratings), chain.recipe.measurings[0]
    members = matrix.comparing(step.group.axis).columns
    return OnlineModel(chain.recipe, matrix, packed_table(rows, step, "similarity").under(members).block)


def held_out(table):
    """(train, test): rows 0, 5, 10, ... are the test set."""
    test = np.arange(len(table)) % 5 == 0
    return table[~test], table[test]


def ndcg(lists, test, relevant=4):
    """nDCG@10 of {user: items}, over every user with a relevant test rating."""
    gains = 1 / np.log2(np.arange(2, 12))
    liked = test[test.rating >= relevant].groupby("user").item.agg(set)
    return np.mean(
        [
            sum(gain for gain, item in zip(gains, lists.get(user, []), strict=False) if item in items)
            / gains[: len(items)].sum()
            for user, items in liked.items()
        ]
    )


def lists_of(result):
    return result.toPandas().sort_values("rank").groupby("user").item.agg(list).to_dict()


def rmse(result, test):
    predicted = by_pair(result)
    return np.sqrt(
        np.mean([(predicted[user, item] - rating) ** 2 for user, item, rating in test.itertuples(index=False)])
    )
