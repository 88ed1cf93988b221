"""Array types, and what counts as equal in floating point."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Codes: TypeAlias = NDArray[np.int32]
Offsets: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

ROUNDING = 1e-12
"""A difference this small, relative to what was subtracted, is zero."""

TIE = 1e-9
"""Scores further apart than this, relatively, are never tied."""

_ROWS_PER_BATCH = 65_536


def settle(value: Any) -> Any:
    """Round to 32 significant bits (Veltkamp's split), so values that differ by rounding tie."""
    scaled = value * (2.0**21 + 1)
    return scaled - (scaled - value)


def offsets(lengths: Array) -> Offsets:
    """Where each run starts when runs of these lengths are laid end to end, and where they end."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def batch_slices(rows: int) -> Iterator[slice]:
    """This many rows, cut into Arrow batches."""
    return (slice(start, min(start + _ROWS_PER_BATCH, rows)) for start in range(0, rows, _ROWS_PER_BATCH))


def codes(values: Any) -> Codes:
    """`values` as the one array type that kernels are compiled for."""
    return np.require(values, np.int32, ["C", "W"])


def aligned(size: int) -> Floats:
    """Zeros that start on a cache line."""
    room = np.zeros(size + 16)
    skip = -room.ctypes.data % 128 // 8
    return room[skip : skip + size]


def sums_by(labels: Array, values: Array, size: int = 0) -> Floats:
    """For each label from 0, the sum of its values."""
    return np.bincount(labels, values, size).astype(np.float64, copy=False)


def groups(labels: Array) -> list[tuple[int, Codes]]:
    """Each label that is not negative, with the positions that hold it."""
    order = codes(np.argsort(labels, kind="stable"))
    ordered = labels[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(order)])
    runs = zip(ordered[starts].tolist(), np.split(order, starts[1:]), strict=False)
    return [(label, positions) for label, positions in runs if label >= 0]


def compacted(used: Array, size: int) -> tuple[Mask, Codes]:
    """Which of the codes `range(size)` occur in `used`, and the new code of each once the others are dropped."""
    kept = np.zeros(size, bool)
    kept[used] = True
    return kept, np.cumsum(kept, dtype=np.int32) - 1
