"""Refusing requests that cannot finish, before any of the work is done."""

import pyarrow as pa

from r4tings.errors import R4tingsError

LEAST_BYTES = 50e9
BYTES_PER_RATING = 2_000
"""A step may need this many bytes of scratch and output for each rating, and `LEAST_BYTES` in any case."""

MOST_WORK = 1e15
"""Pairs of ratings compared for one table."""

_TEXT_ID_BYTES = 32


def id_bytes(kind: pa.DataType) -> int:
    """About what an id of this type takes in a file or a shuffle."""
    return _TEXT_ID_BYTES if pa.types.is_string(kind) else int(kind.byte_width)


def check_bytes(size: float, ratings: float, what: str, remedy: str, force: bool) -> None:
    """Raise if `what`, made from this many ratings, needs more bytes than the limit."""
    limit = max(LEAST_BYTES, BYTES_PER_RATING * ratings)
    if size > limit and not force:
        raise R4tingsError(
            f"{what} would need up to {size / 1e9:,.0f} GB of scratch space and output; the limit for "
            f"{ratings:,.0f} ratings is {limit / 1e9:,.0f} GB. {remedy}, or set force=true to insist."
        )


def check_work(work: float, force: bool) -> None:
    """Raise if `work` is past the limit."""
    if work > MOST_WORK and not force:
        raise R4tingsError(
            f"This table needs {work:.1e} pairs of ratings compared; the limit is {MOST_WORK:.0e}. "
            "Compare the other group, search within clusters (clusterCol), cap the ratings per user "
            "(RatingCleaner's maxPerUser), or set force=true to insist."
        )
