"""Compiling kernels, and keeping them compiled."""

import hashlib
import os
import tempfile
import types
from collections.abc import Callable
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any, TypeVar, cast

import numba
from numba.cpython.unsafe.numbers import trailing_zeros

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counting in their loops.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _source(entry: Traversable) -> bytes:
    """The Python code in a file, or in all the files below a folder."""
    if entry.is_dir() and entry.name != "__pycache__":
        return b"".join(map(_source, sorted(entry.iterdir(), key=lambda child: child.name)))
    return entry.read_bytes() if entry.name.endswith(".py") else b""


_SOURCES = hashlib.sha256(_source(resources.files("r4tings.kernels"))).hexdigest()[:8]


def kernel(function: Function, variant: str = "") -> Function:
    """Compile `function` on its first call and cache it on disk, if there is anywhere to write.

    Numba checks only the file that defines a function, not those of the helpers that it calls, and
    two processes can mix up two variants saved under one name. So the cached name carries both.
    """
    named = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    named.__qualname__ = f"{function.__name__}_{_SOURCES}{variant}"
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(named)
        # For a module in a zip, Numba would find out only at the first call that it cannot write.
        os.makedirs(folder := compiled.stats.cache_path, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return cast(Function, compiled)
    except (RuntimeError, OSError):
        return cast(Function, numba.njit(**_OPTIONS)(named))


def helper(function: Function) -> Function:
    """Compile `function` for kernels to call. It is cached as part of them."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


@helper
def span(indptr: Any, row: int) -> range:
    """The positions of a row's entries. Unsigned, which spares the check for negative indices."""
    return range(numba.uint64(indptr[row]), numba.uint64(indptr[row + 1]))


unsigned: Callable[[Any], int] = numba.uint32
"""Marks an index as not negative, for the same reason."""

lowest_bit: Callable[[int], int] = trailing_zeros
"""The position of an integer's lowest set bit."""
