"""Writing an array of doubles in fewer bytes, with nothing lost. Each form comes with what undoes it."""

import numpy as np

from r4tings.kernels.core.arrays import Array, Floats
from r4tings.kernels.core.jit import kernel, unsigned

_SLOT_BITS = 12


def as_codes(values: Floats) -> tuple[Floats, Array] | None:
    """The distinct values and a byte for each value, as star ratings allow; None if there are too many."""
    distinct, coded = np.empty(256, np.uint64), np.empty(len(values), np.uint8)
    count = _code(_bits(values), np.full(1 << _SLOT_BITS, -1, np.int16), distinct, coded)
    return None if count < 0 else (distinct[:count].view(np.float64), coded)


def from_codes(distinct: Floats, coded: Array) -> Floats:
    """The values that `as_codes` was given."""
    values = np.empty(len(coded))
    _decode(distinct, coded, values)
    return values


def without_zeros(values: Floats) -> tuple[Floats, Array, int]:
    """The values that are not zero, a bit for each value that says whether it is one of them, and how many there were.

    One more value follows them, so that `with_zeros` may always read the next.
    """
    kept, bits = np.empty(len(values) + 1, np.uint64), _bits(values)
    count = _compress(bits, kept)
    kept[count] = 0
    return kept[: count + 1].view(np.float64), np.packbits(bits != 0), len(values)


def with_zeros(kept: Floats, present: Array, size: int) -> Floats:
    """The values that `without_zeros` was given."""
    bits = np.empty(size, np.uint64)
    _expand(_bits(kept), np.unpackbits(present), bits)
    return bits.view(np.float64)


def _bits(values: Floats) -> Array:
    return np.require(values, np.float64, ["C", "W"]).view(np.uint64)


@kernel
def _code(values: Array, slots: Array, distinct: Array, coded: Array) -> int:
    count = 0
    for n, value in enumerate(values):
        slot = unsigned(value * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _SLOT_BITS))
        while slots[slot] >= 0 and distinct[unsigned(slots[slot])] != value:
            slot = unsigned((slot + 1) % len(slots))
        if slots[slot] < 0:
            if count == len(distinct):
                return -1
            slots[slot], distinct[count] = count, value
            count += 1
        coded[n] = slots[slot]
    return count


@kernel
def _decode(distinct: Floats, coded: Array, values: Floats) -> None:
    for n, code in enumerate(coded):
        values[n] = distinct[code]


@kernel
def _compress(values: Array, kept: Array) -> int:
    count = 0
    for value in values:
        kept[np.uint64(count)] = value
        count += value != 0
    return count


@kernel
def _expand(kept: Array, present: Array, values: Array) -> None:
    count = np.uint64(0)
    for n in range(len(values)):
        values[n] = kept[count] * present[n]
        count += present[n]
