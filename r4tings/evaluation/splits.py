"""Train and test splits. Each depends on the rows alone, never on their order or partitioning."""

from typing import Any

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from r4tings.engine.columns import column, type_of
from r4tings.engine.failures import naming_causes
from r4tings.errors import R4tingsError
from r4tings.io.times import epoch_seconds, moment

_TEST = "r4tings_test"


def random_split(
    ratings: DataFrame, testFraction: float = 0.2, seed: int = 0, userCol: str = "user", itemCol: str = "item"
) -> tuple[DataFrame, DataFrame]:
    """(train, test), where each rating is held out with probability `testFraction`.

    >>> train, test = random_split(ratings, seed=1)
    >>> train.count() + test.count()
    30
    """
    return _split(ratings, draw(ratings, seed, userCol, itemCol) < checked_fraction(testFraction))


def user_split(
    ratings: DataFrame,
    testFraction: float = 0.2,
    seed: int = 0,
    userCol: str = "user",
    itemCol: str = "item",
    timestampCol: str | None = None,
    last: int | None = None,
) -> tuple[DataFrame, DataFrame]:
    """(train, test), holding out that share of each user's ratings, rounded, but never all of them.

    They are drawn at random, or with `timestampCol` they are the user's latest. `last` is a number of ratings to
    hold out in place of a share.

    >>> user_split(ratings)[1].count()
    5
    """
    user, order = Window.partitionBy(column(userCol)), [draw(ratings, seed, userCol, itemCol)]
    if timestampCol:
        order.insert(0, moment(ratings, timestampCol).desc_nulls_last())
    if last is not None and (last < 1 or not timestampCol):
        raise R4tingsError("last must be at least 1, and needs timestampCol.")
    size = F.count("*").over(user)
    held_out = F.round(size * checked_fraction(testFraction)) if last is None else F.lit(last)
    return _split(ratings, F.row_number().over(user.orderBy(*order)) <= F.least(held_out, size - 1))


def time_split(
    ratings: DataFrame, testFraction: float = 0.2, timestampCol: str = "timestamp", at: Any = None
) -> tuple[DataFrame, DataFrame]:
    """(train, test), cut at one moment so that at most the latest `testFraction` is held out.

    With `at`, a date or a time, the rows from then on are held out instead.

    >>> dated = ratings.selectExpr("*", "cast(substring(item, 2) as int) as timestamp")
    >>> sorted({row["item"] for row in time_split(dated)[1].collect()})
    ['i10', 'i8', 'i9']
    """
    time = moment(ratings, timestampCol)
    if at is not None:
        given = ratings.sparkSession.range(1).select(F.lit(str(at)).alias("at"))
        with naming_causes():
            start = given.select(epoch_seconds(given, "at")).collect()[0][0]
        return _split(ratings, F.coalesce(epoch_seconds(ratings, timestampCol) >= start, F.lit(False)))
    cut = ratings.select(F.percentile(time, 1 - checked_fraction(testFraction))).collect()[0][0]
    if cut is None:
        raise R4tingsError(f"'{timestampCol}' holds no times. Write them as numbers or as 2024-01-31 18:00:00.")
    return _split(ratings, F.coalesce(time > cut, F.lit(False)))


def checked_fraction(fraction: float) -> float:
    """A share of the ratings that can be held out."""
    if not 0 < fraction < 1:
        raise R4tingsError(f"The test fraction must be between 0 and 1, not {fraction}.")
    return fraction


def draw(ratings: DataFrame, seed: int, *ids: str) -> Column:
    """For each row, a number in [0, 1) that follows from its ids and the seed. The lowest are held out."""
    for name in ids:
        type_of(ratings, name, "ratings", "Set userCol and itemCol.")
    return F.pmod(F.xxhash64(F.lit(seed), *(column(name).cast("string") for name in ids)), F.lit(2**52)) / 2**52


def _split(ratings: DataFrame, held_out: Column) -> tuple[DataFrame, DataFrame]:
    marked = ratings.withColumn(_TEST, held_out)
    return marked.where(~F.col(_TEST)).drop(_TEST), marked.where(F.col(_TEST)).drop(_TEST)
