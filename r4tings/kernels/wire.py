"""The bytes that tasks of one job send each other. Never stored: saved models are parquet and JSON."""

import io
import pickle
import struct
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from r4tings.kernels.arrays import Array, Floats
from r4tings.kernels.jit import kernel

_FRAGMENT_BYTES = 200_000
"""Spark holds a finished Python task's largest row for two seconds, so quick tasks with large rows fill its heap.

At this size, the 10,000 rows that Spark puts in a batch also stay under Arrow's 2 GB.
"""

_HEADER = struct.Struct("<16sII")
_WORTH_NARROWING = 4096


def dumps(message: Any) -> list[bytes]:
    """Pickle into fragments, with arrays in the narrowest type that loses nothing: a star rating takes one byte."""
    buffer = io.BytesIO()
    with np.errstate(over="ignore"):  # a value too large for float32 just stays as it is
        _Narrowing(buffer, protocol=5).dump(message)
    whole, name = buffer.getbuffer(), uuid.uuid4().bytes
    starts = range(0, len(whole), _FRAGMENT_BYTES)
    return [_HEADER.pack(name, n, len(starts)) + whole[at : at + _FRAGMENT_BYTES] for n, at in enumerate(starts)]


def loads(fragments: Iterable[Any]) -> Iterator[Any]:
    """Each message, as soon as its fragments have come, in whatever order."""
    waiting: dict[bytes, dict[int, memoryview]] = defaultdict(dict)
    for fragment in fragments:
        name, number, count = _HEADER.unpack_from(fragment)
        waiting[name][number] = memoryview(fragment)[_HEADER.size :]
        if len(waiting[name]) == count:
            yield pickle.loads(b"".join(part for _, part in sorted(waiting.pop(name).items())))
    if waiting:
        raise RuntimeError("Part of a block was lost between tasks.")


class _Narrowing(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is not np.ndarray or obj.ndim != 1 or obj.size < _WORTH_NARROWING:
            return NotImplemented
        if obj.dtype == np.float64:
            halves = np.empty(obj.size, np.int8)
            if _count_halves(np.ascontiguousarray(obj), halves):
                return np.multiply, (halves, 0.5)
            if all(np.array_equal(part.astype(np.float32), part) for part in (obj[:64], obj)):
                return np.asarray, (obj.astype(np.float32), obj.dtype)
        elif obj.dtype in (np.int32, np.int64):
            least = obj.min()
            narrow = np.min_scalar_type(int(obj.max()) - int(least))
            if narrow.itemsize < obj.itemsize:
                # The lowest bits of a difference need only the lowest bits of its operands.
                return _widen, (obj.astype(narrow) - least.astype(narrow), least)
        return NotImplemented


def _widen(above: Array, least: Any) -> Array:
    widened: Array = np.add(above, least, dtype=least.dtype)
    return widened


@kernel
def _count_halves(values: Floats, halves: Array) -> bool:
    for start in range(0, len(values), 1024):
        source, target, wrong = values[start : start + 1024], halves[start : start + 1024], 0
        for n in range(len(source)):
            target[n] = np.int32(min(max(source[n] * 2, -128.0), 127.0))
            wrong += target[n] * 0.5 != source[n]
        if wrong:
            return False
    return True
