"""Columns computed from per-id values, a batch at a time and without a join."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.functions import pandas_udf

from r4tings.engine.scans import column
from r4tings.kernels.arrays import Codes
from r4tings.kernels.ids import Ids, lookup
from r4tings.kernels.normalization import Scale
from r4tings.kernels.packing import numbers
from r4tings.kernels.sparse import Sparse

_udf: Callable[..., Callable[..., Column]] = pandas_udf


def rescaled(names: Sequence[str], labels: Sequence[str], ids: Sequence[Ids], scale: Scale) -> Column:
    """The normalized value of each row of the columns (user, item[, rating])."""

    def rescale(user: pd.Series, item: pd.Series, rating: pd.Series) -> pd.Series:
        users, items = lookup(pa.array(user), ids[0]), lookup(pa.array(item), ids[1])
        ratings = numbers(pa.array(rating), labels).to_numpy(zero_copy_only=False)
        rated = np.flatnonzero((users >= 0) & (items >= 0) & ~np.isnan(ratings))
        values = np.full(len(ratings), np.nan)
        values[rated] = scale.values(Sparse(users[rated], np.arange(len(rated) + 1), items[rated], ratings[rated]))
        return pd.Series(values)

    rating = column(names[2]) if len(names) > 2 else F.lit(1.0)
    return _udf(rescale, T.DoubleType())(
        column(names[0]), column(names[1]), rating if labels else rating.cast("double")
    )


def listed_for(name: str, ids: Ids, lists: Codes) -> Column:
    """For each row, its id's row of `lists`; null for an id that is not among `ids`."""

    def find(given: pd.Series) -> pd.Series:
        at = lookup(pa.array(given), ids)
        return pd.Series(list(lists[at]), dtype=object).where(at >= 0, None)

    return _udf(find, T.ArrayType(T.IntegerType()))(column(name))
