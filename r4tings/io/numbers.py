"""Ratings written as text, and the checks that keep them from being misread."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from r4tings.errors import R4tingsError
from r4tings.io.delimited import PADDING
from r4tings.io.options import ReadOptions

MISSING = ("", "na", "n/a", "#n/a", "null", "none", "\\n")
"""What people and programs write for no rating, in lower case."""

_SPECIAL = "(?i)^[+-]?(nan|inf|infinity)$"
_WORDS = "If ratings are words, list them with --labels, worst first. Or check --rating-col, --delimiter and --decimal."


def ratings_in(text: Any, sample: Sequence[str], options: ReadOptions) -> Any:
    """The rating that each of an Arrow array's strings spells: a number, or a word if there are labels.

    `sample` has more of the same column. With it, 1,234 is read only if the column shows which mark is decimal.
    """
    text = pc.utf8_trim(text, PADDING)
    given = pc.invert(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)))
    if options.labels:
        return pc.if_else(pc.or_(given, pc.is_in(text, pa.array(options.labels))), text, None)
    text = pc.replace_substring(pc.if_else(given, text, None), "\u2212", "-")
    mark, other = (options.decimal, ",.".replace(options.decimal, "")) if options.decimal else (".,", "")
    plain = f"^[+-]?(\\d+[{mark}]?\\d*|[{mark}]\\d+)([eE][+-]?\\d+)?$"
    grouped = f"|^[+-]?[1-9]\\d{{0,2}}([{other}]\\d{{3}})+([{mark}]\\d*)?$" if other else ""
    for wrong in text.filter(pc.invert(pc.match_substring_regex(text, f"{plain}{grouped}|{_SPECIAL}")))[:1]:
        raise R4tingsError(f"{wrong.as_py()[:120]!r} is not a rating. {_WORDS}")
    if other:
        text = pc.replace_substring(text, other, "")
    else:
        _refuse_unclear(pa.concat_arrays([text.drop_null(), pa.array(sample, pa.string())]))
    return pc.utf8_ltrim(pc.replace_substring(text, ",", "."), "+").cast(pa.float64())


def _refuse_unclear(numbers: Any) -> None:
    commas = numbers.filter(pc.match_substring(numbers, ","))
    if not len(commas):
        return
    unclear = numbers.filter(pc.match_substring_regex(numbers, "^[+-]?[1-9]\\d{0,2}[.,]\\d{3}$"))
    comma_is_decimal = len(commas) > len(unclear) and not pc.any(pc.match_substring(numbers, ".")).as_py()
    if len(unclear) and not comma_is_decimal:
        raise R4tingsError(
            f"The rating {unclear[0].as_py()!r} could have a decimal mark or a thousands separator. "
            "Say which mark is decimal with --decimal."
        )
