"""Finding out whether ratings fit in a byte each."""

import numpy as np

from r4tings.kernels.core.arrays import Array, Floats
from r4tings.kernels.core.jit import kernel


@kernel
def count_halves(values: Floats, halves: Array) -> bool:
    """Write twice each value to the int8 array `halves`, and say whether that lost nothing."""
    for start in range(0, len(values), 1024):
        source, target, wrong = values[start : start + 1024], halves[start : start + 1024], 0
        for n in range(len(source)):
            target[n] = np.int32(min(max(source[n] * 2, -128.0), 127.0))
            wrong += target[n] * 0.5 != source[n]
        if wrong:
            return False
    return True
