"""Ids and their codes. Ids stay in Arrow arrays of their own type."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import Array, Codes, Mask, codes
from r4tings.kernels.core.jit import kernel, span

Ids: TypeAlias = Any
"""A `pyarrow.Array` of ids, distinct unless said otherwise."""

SIDES = ("user", "item")
"""What the ids of each axis are called."""

_FEW = 4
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


def ascending(ids: Ids) -> Codes:
    """The positions of distinct ids, from the smallest id to the largest.

    Strings of digits come first and in the order of numbers, so that ties fall the same way
    whether ids were read from text or from integers.
    """
    if pa.types.is_integer(ids.type):
        return codes(np.argsort(ids.to_numpy()))
    keys = {"id": ids}
    if pa.types.is_string(ids.type):
        keys = {"digits": pc.if_else(pc.ascii_is_decimal(ids), pc.binary_length(ids), 2**31 - 1), **keys}
    return codes(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]).to_numpy())


def inverse(order: Codes) -> Codes:
    """For a permutation that lists old positions in their new order, the new position of each old one."""
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return places


def pool(arrays: Sequence[Ids]) -> tuple[Ids, list[Codes]]:
    """The distinct ids in these arrays, ascending, and each array as codes among them."""
    encoded = pc.dictionary_encode(pa.concat_arrays(arrays))
    order = ascending(encoded.dictionary)
    ends = np.cumsum([len(array) for array in arrays])
    return encoded.dictionary.take(order), np.split(inverse(order)[encoded.indices.to_numpy()], ends[:-1])


def extended(known: Ids, more: Ids, what: str) -> Ids:
    """`known`, followed by the ids in `more` that it lacks, so that existing codes keep their meaning."""
    if not len(more) or more.equals(known):
        return known
    kind = common_type(known.type, more.type, what)
    known, more = known.cast(kind), more.cast(kind)
    return pa.concat_arrays([known, pc.unique(more.filter(pc.invert(pc.is_in(more, value_set=known))))])


def lookup(wanted: Ids, known: Ids) -> Codes:
    """The code of each wanted id, which may repeat; -1 if it is not known."""
    wanted = wanted.cast(known.type)
    if len(wanted) * _FEW < len(known):  # it is building a hash table that takes the time, so the few go into it
        present = np.flatnonzero(among(known, wanted))
        return codes(np.append(present, -1)[_positions(wanted, known.take(present))])
    return _positions(wanted, known)


def _positions(wanted: Ids, known: Ids) -> Codes:
    return codes(pc.index_in(wanted, value_set=known).fill_null(-1).to_numpy())


def hashes(ids: Ids) -> Array:
    """64 well-mixed bits for each id: the same in every process, and for a number whatever its type."""
    if not len(ids):
        return np.empty(0, np.uint64)
    if pa.types.is_string(ids.type):
        _, starts, text = ids.buffers()
        bits = np.empty(len(ids), np.uint64)
        _hash_text(np.frombuffer(starts, np.int32)[ids.offset :], np.frombuffer(text or b"", np.uint8), bits)
    elif pa.types.is_decimal(ids.type):
        whole = ids.cast(pa.decimal128(38, 0), safe=False)
        bits = np.frombuffer(whole.buffers()[1], np.uint64)[2 * whole.offset :: 2][: len(ids)]
    else:
        bits = ids.to_numpy().astype(np.uint64)
    return mixed(bits)


def mixed(bits: Array) -> Array:
    """Each 64-bit number scrambled, so that every bit depends on all the others (SplitMix64's finalizer)."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ bits >> np.uint64(31))


def homes(ids: Ids, blocks: int) -> Array:
    """The block that each id belongs to. Ids in the order of their `hashes` are in the order of their blocks."""
    return ((hashes(ids) >> np.uint64(32)) * np.uint64(blocks) >> np.uint64(32)).astype(np.min_scalar_type(blocks))


def listed(values: Sequence[Any], like: pa.DataType, what: str) -> Ids:
    """Ids given in a Python list, in their order, as an array of the type `like`."""
    if not len(values):
        return pa.array([], like)
    given = pa.array(values)
    common_type(like, given.type, what)
    try:
        return given.cast(like)
    except pa.ArrowInvalid as error:
        raise R4tingsError(f"The {what} ids are {type_name(like)}: {error}.") from None


def among(ids: Ids, chosen: Ids) -> Mask:
    """Which of `ids` are in `chosen`."""
    return np.array(pc.is_in(ids, value_set=chosen.cast(ids.type)).to_numpy(zero_copy_only=False))


@kernel
def _hash_text(starts: Array, text: Array, bits: Array) -> None:
    """FNV-1a of each string's bytes."""
    for n in range(len(bits)):
        state = np.uint64(0xCBF29CE484222325)
        for at in span(starts, n):
            state = (state ^ np.uint64(text[at])) * np.uint64(0x100000001B3)
        bits[n] = state
