"""The bytes that tasks of one job send each other. Never stored: saved models are parquet and JSON."""

import io
import pickle
from typing import Any

import numpy as np

from r4tings.kernels.arrays import Array, Floats
from r4tings.kernels.jit import kernel

_WORTH_NARROWING = 4096


def dumps(message: Any) -> bytes:
    """Pickle, with arrays in the narrowest type that loses nothing: a star rating takes one byte."""
    buffer = io.BytesIO()
    _Narrowing(buffer, protocol=5).dump(message)
    return buffer.getvalue()


loads = pickle.loads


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
