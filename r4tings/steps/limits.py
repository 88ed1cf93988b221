"""Refusing requests that cannot finish, before any of the work is done."""

from r4tings.errors import R4tingsError

MOST_ROWS = 5e9
"""Rows of one similarity table or one set of predictions."""

MOST_WORK = 1e15
"""Pairs of ratings compared for one table."""


def check_rows(rows: float, what: str, remedy: str, force: bool) -> None:
    """Raise if `rows` is past the limit."""
    if rows > MOST_ROWS and not force:
        raise R4tingsError(
            f"The {what} could have {rows:,.0f} rows; the limit is {MOST_ROWS:,.0f}. "
            f"{remedy}, or set force=true to insist."
        )


def check_work(work: float, force: bool) -> None:
    """Raise if `work` is past the limit."""
    if work > MOST_WORK and not force:
        raise R4tingsError(
            f"This table needs {work:.1e} pairs of ratings compared; the limit is {MOST_WORK:.0e}. "
            "Compare the other group, search within clusters (clusterCol), cap the ratings per user "
            "(RatingCleaner's maxPerUser), or set force=true to insist."
        )
