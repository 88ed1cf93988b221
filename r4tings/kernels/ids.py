"""Ids and their codes. Ids stay in Arrow arrays of their own type."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from r4tings.errors import R4tingsError
from r4tings.kernels.arrays import Array, Codes, Mask, codes

Ids: TypeAlias = Any
"""A `pyarrow.Array` of ids, distinct and ascending unless said otherwise."""

_TYPE_NAMES = {"int8": "tinyint", "int16": "smallint", "int32": "int", "int64": "bigint"}


def type_name(kind: pa.DataType) -> str:
    """An id type as Spark SQL writes it."""
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    return _TYPE_NAMES.get(str(kind), str(kind))


def common_type(known: pa.DataType, given: pa.DataType, what: str) -> pa.DataType:
    """The type that holds ids of both types. Text and numbers never match, so they are refused."""
    if pa.types.is_string(known) != pa.types.is_string(given):
        raise R4tingsError(
            f"The {what} ids are {type_name(known)} in the ratings but {type_name(given)} here. "
            f"Cast them to {type_name(known)}."
        )
    schemas = [pa.schema({"id": kind}) for kind in (known, given)]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def union(arrays: Sequence[Ids]) -> Ids:
    """The distinct ids in these arrays, ascending.

    Strings of digits come first and in the order of numbers, so that ties fall the same way
    whether ids were read from text or from integers.
    """
    distinct = pc.unique(pa.concat_arrays(arrays))
    if not pa.types.is_string(distinct.type):
        return distinct.sort()
    digits = pc.if_else(pc.ascii_is_decimal(distinct), pc.binary_length(distinct), 2**31 - 1)
    keys = pa.table({"digits": digits, "id": distinct})
    return distinct.take(pc.sort_indices(keys, [("digits", "ascending"), ("id", "ascending")]))


def lookup(wanted: Ids, known: Ids) -> Codes:
    """The code of each wanted id, which may come in any order; -1 if it is not known."""
    found = pc.index_in(wanted.cast(known.type), value_set=known)
    return codes(found.fill_null(-1).to_numpy())


def homes(ids: Ids, blocks: int) -> Array:
    """The block of each id, by a hash that is the same in every process."""
    hashes = pd.util.hash_array(ids.to_numpy(zero_copy_only=False), categorize=False)
    return np.asarray(hashes % blocks, np.min_scalar_type(blocks))


def listed(values: Sequence[Any], like: Ids, what: str) -> Ids:
    """Ids given in a Python list, in their order, with the type of `like`."""
    if not len(values):
        return like[:0]
    given = pa.array(values)
    common_type(like.type, given.type, what)
    try:
        return given.cast(like.type)
    except pa.ArrowInvalid as error:
        raise R4tingsError(f"The {what} ids are {type_name(like.type)}: {error}.") from None


def mask(values: Sequence[Any], known: Ids, what: str) -> Mask:
    """Which of the known ids are among `values`."""
    found = pc.is_in(known, value_set=listed(values, known, what))
    return np.array(found.to_numpy(zero_copy_only=False))
