"""Ratings written as text, and the checks that keep them from being misread."""

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from r4tings.errors import R4tingsError
from r4tings.io.options import ReadOptions
from r4tings.io.sniffing import MISSING

_SPECIAL = "(?i)^[+-]?(nan|inf|infinity)$"


class Check(NamedTuple):
    """`found` is the offending text, or null.

    It does not count if `excused` holds for some row, or if `varies` has only one value.
    """

    found: Column
    message: str
    excused: Column | None = None
    varies: Column | None = None


def rating_from(text: Column, options: ReadOptions) -> tuple[Column, list[Check]]:
    """The rating that trimmed `text` spells: a number, or a word if there are labels. Enforce the checks first."""
    given = ~F.lower(text).isin(list(MISSING))
    if options.labels:
        return F.when(text.isin(list(options.labels)) | given, text), []
    mark, other = (options.decimal, ",.".replace(options.decimal, "")) if options.decimal else (".,", "")
    plain = f"^[+-]?(\\d+[{mark}]?\\d*|[{mark}]\\d+)([eE][+-]?\\d+)?$"
    grouped = f"|^[+-]?[1-9]\\d{{0,2}}([{other}]\\d{{3}})+([{mark}]\\d*)?$" if other else ""
    text = F.replace(text, F.lit("\u2212"), F.lit("-"))
    valid = text.rlike(f"{plain}{grouped}|{_SPECIAL}")
    number = F.replace(F.replace(text, F.lit(other)), F.lit(","), F.lit("."))
    words = (
        "If ratings are words, list them with --labels, worst first. "
        "Otherwise check --rating-col, --delimiter and --decimal."
    )
    checks = [Check(F.when(given & ~valid, text), "{!r} is not a rating. " + words)]
    if not options.decimal:
        unclear = (
            "The rating {!r} could have a decimal mark or a thousands separator. "
            "Say which mark is decimal with --decimal."
        )
        comma, point = (text.rlike(f"^[+-]?[1-9]\\d{{0,2}}[{sign}]\\d{{3}}$") for sign in ",.")
        checks.append(Check(F.when(comma, text), unclear, excused=text.contains(",") & ~comma))
        checks.append(
            Check(
                F.when(comma | point, text), unclear, varies=F.when(text.contains(","), 1).when(text.contains("."), 2)
            )
        )
    return F.when(given, number.cast("double")), checks


def enforce(frame: DataFrame, checks: Sequence[Check]) -> None:
    """One pass over `frame`, raising for the first check that finds something."""

    def verdict(check: Check) -> Column:
        found = F.max(F.substring(check.found, 1, 120).cast("binary"))
        if check.excused is not None:
            return F.when(~F.coalesce(F.max(check.excused), F.lit(False)), found)
        return found if check.varies is None else F.when(F.min(check.varies) < F.max(check.varies), found)

    for check, found in zip(checks, frame.agg(*map(verdict, checks)).collect()[0], strict=True):
        if found is not None:
            raise R4tingsError(check.message.format(bytes(found).decode(errors="backslashreplace")))
