"""The items most like an item, from its rows of a similarity table."""

import numpy as np

from r4tings.kernels.core.sparse import NO_SUPPORT, Sparse
from r4tings.kernels.core.top_k import ALL, best

_SHRINKAGE = 100
_UNSUPPORTED = -1e100


def similar(table: Sparse, top: int = ALL) -> Sparse:
    """Each row's `top` neighbors with their likeness, most alike first. One that speaks against the item is left out.

        likeness = similarity × (support − 1) / (support − 1 + 100)

    So a neighbor that rests on one shared user has a likeness of 0, and comes after all others. Learned weights are
    not used: they favor what only this item's users have, such as small games beside a hit.
    """
    rows = table.filter(table.values > 0)
    likeness = rows.values
    if len(rows.support):
        others = np.maximum(rows.support - 1, 0)
        likeness = np.where(rows.support < 0, likeness, likeness * others / (others + _SHRINKAGE))
    keys = np.where(likeness > 0, likeness, _UNSUPPORTED / np.maximum(rows.values, 1e-100))
    return best(rows._replace(values=likeness), top, keys)._replace(support=NO_SUPPORT)
