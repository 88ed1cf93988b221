"""The bytes that tasks of one job send each other. Never stored: saved models are parquet and JSON.

Equal objects give equal bytes, so a task that is run again writes what it wrote the first time.
"""

import hashlib
import io
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from r4tings.kernels.core import narrowing
from r4tings.kernels.core.arrays import Array, offsets

_WORTH_NARROWING = 4096
_ZEROS_WORTH_DROPPING = 0.25
_WORD = 8


class Serialized(NamedTuple):
    """An object as bytes."""

    body: memoryview

    @staticmethod
    def of(value: Any) -> "Serialized":
        """Pickle, with each array in the narrowest form that loses nothing: a star rating takes one byte.

        The body is the number of parts, their sizes, and the parts: the pickle, then the buffers of its arrays.
        """
        file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
        pickler = _Pickler(file, protocol=5, buffer_callback=buffers.append)
        pickler.fast = True  # no memo, which would make the bytes depend on which objects are shared
        with np.errstate(over="ignore"):  # a value too large for float32 just stays as it is
            pickler.dump(value)
        parts = [file.getbuffer(), *(buffer.raw() for buffer in buffers)]
        sizes = np.array([len(parts), *map(len, parts)], np.int64)
        return Serialized.joined([sizes, *(one for part in parts for one in (part, bytes(-len(part) % _WORD)))])

    @staticmethod
    def joined(fragments: Sequence[Any]) -> "Serialized":
        """From its bytes in several buffers."""
        return Serialized(np.concatenate([np.frombuffer(fragment, np.uint8) for fragment in fragments]).data)

    def load(self) -> Any:
        """The object. Its arrays are not copied, but lie in the body."""
        words = np.frombuffer(self.body, np.int64)
        sizes = words[1 : words[0] + 1]
        starts = offsets(sizes + -sizes % _WORD) + _WORD * (len(sizes) + 1)
        parts = [self.body[start : start + size] for start, size in zip(starts.tolist(), sizes.tolist(), strict=False)]
        return pickle.loads(parts[0], buffers=parts[1:])

    def fingerprint(self) -> str:
        """A short digest of the bytes."""
        return hashlib.sha256(self.body).hexdigest()[:16]


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # Arrow's own pickles include whatever else lies in an array's buffers.
        if isinstance(obj, pa.Array):
            return _read_array, (_written(pa.table({"array": obj})),)
        if isinstance(obj, pa.Table):
            return _read_table, (_written(obj.combine_chunks()),)
        if type(obj) is not np.ndarray or obj.ndim != 1 or obj.size < _WORTH_NARROWING:
            return NotImplemented
        if obj.dtype == np.float64:
            if coded := narrowing.as_codes(obj):
                return narrowing.from_codes, coded
            if np.mean(obj[:: obj.size // _WORTH_NARROWING] == 0) > _ZEROS_WORTH_DROPPING:
                return narrowing.with_zeros, narrowing.without_zeros(obj)
            if all(np.array_equal(part.astype(np.float32), part) for part in (obj[:64], obj)):
                return np.asarray, (obj.astype(np.float32), obj.dtype)
        elif obj.dtype in (np.int32, np.int64):
            least = obj.min()
            narrow = np.min_scalar_type(int(obj.max()) - int(least))
            if narrow.itemsize < obj.itemsize:
                # The lowest bits of a difference need only the lowest bits of its operands.
                return _widen, (obj.astype(narrow) - least.astype(narrow), least)
        return NotImplemented


def _written(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _read_table(stream: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(stream).read_all()


def _read_array(stream: pa.Buffer) -> pa.Array:
    column = _read_table(stream).column(0)
    return column.chunk(0) if column.num_chunks == 1 else pa.array([], column.type)


def _widen(above: Array, least: Any) -> Array:
    widened: Array = np.add(above, least, dtype=least.dtype)
    return widened
