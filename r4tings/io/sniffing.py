"""Working out a delimited file's layout from its first lines."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from r4tings.errors import R4tingsError
from r4tings.io.delimited import PADDING, records
from r4tings.io.numbers import MISSING
from r4tings.io.options import KINDS_OF_INPUT, ROLES, ReadOptions, assign, assign_ids, candidates

_DELIMITERS = ("::", "\t", ";", ",", "|", " ")
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")
_TIME = re.compile(
    r"\d{9,19}([.,]\d*)?|\d[.,]\d+[eE]\+?\d+|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*"
    r"|(\d\d?[- ][A-Za-z]{3,9}\.?|[A-Za-z]{3,9}\.? \d\d?,?)[- ]\d{2,4}.*"
)
NO_ID = ("\\N", "NULL", "#N/A")
"""What databases and spreadsheets write for no id."""
NO_NUMBER = (*NO_ID, "NA", "N/A", "null", "None", "NaN", "nan")
"""These too mean no id where the other ids are numbers. Among names they could be real."""


@dataclass(frozen=True)
class Layout:
    """`skipped` lines are the title and header; `names` are empty without a header. `rows` are the sample's data."""

    delimiter: str
    width: int
    skipped: Sequence[str]
    names: Sequence[str]
    roles: dict[str, int]
    rows: Sequence[Sequence[str]]
    multiline: bool

    def sample(self, position: int) -> list[str]:
        """The sample's values in a column."""
        return [row[position] for row in self.rows if len(row) > position]

    def is_numeric(self, position: int) -> bool:
        """Whether those are all numbers."""
        return all(_NUMBER.fullmatch(value) for value in self.sample(position) if value.lower() not in MISSING)


def _filled(sample: str, delimiter: str) -> tuple[list[str], list[list[str]]]:
    """The sample's records that are not empty, and their fields."""
    kept = [
        (line, row)
        for line, row in zip(*records(sample, delimiter), strict=True)
        if line.strip(PADDING + ",;") and any(row)
    ]
    return [line for line, _ in kept], [row for _, row in kept]


def sniff_ids(sample: str, roles: Mapping[str, str], other: Sequence[str] | None) -> Layout:
    """The layout of a table of ids, which may have a single column or no rows. See `assign_ids`.

    Only a row that names a column is a header. Any other is data, so that no id is ever lost.
    """
    needed, names = (
        len(roles) + (other is not None),
        {name.lower() for name in (*roles.values(), *(other or ())) if name},
    )

    def merit(delimiter: str) -> int:
        widths = [len(row) for row in _filled(sample, delimiter)[1]]
        width = Counter(widths).most_common(1)[0][0] if widths else 1
        return widths.count(width) if width > 1 and widths.count(width) > 0.75 * len(widths) else 0

    delimiter = max(_DELIMITERS if needed > 1 else _DELIMITERS[:4], key=merit)
    delimiter = delimiter if merit(delimiter) else "\t"
    lines, rows = _filled(sample, delimiter)
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0] if rows else needed
    named = (
        n
        for n, row in enumerate(rows[:5])
        if names & set(map(str.lower, row)) or any(candidates(role, row) for role in roles)
    )
    start = next((n + 1 for n in named if len(rows[n]) == width and not any(map(_NUMBER.fullmatch, rows[n]))), 0)
    header = rows[start - 1] if start else []
    found = assign_ids(header or [""] * (width if other == () else min(width, needed)), roles, other)
    return Layout(delimiter, width, lines[:start], header, found, rows[start:], any("\n" in line for line in lines))


def sniff(sample: str, options: ReadOptions) -> Layout:
    """The layout of a file of ratings that begins with this text."""
    if not sample.strip(PADDING + "\n,;"):
        raise R4tingsError("There are no ratings: the file is empty.")
    delimiter = _SPELLED.get(options.delimiter or "", options.delimiter) or _delimiter(sample, options)
    lines, rows = _filled(sample, delimiter)
    multiline = options.multiline or any("\n" in line for line in lines)
    if options.wide:
        width = Counter(map(len, rows)).most_common(1)[0][0]
        start = next(n for n, row in enumerate(rows) if len(row) == width and sum(map(bool, row)) >= width - 1) + 1
        return Layout(
            delimiter, width, lines[:start], rows[start - 1], assign(rows[start - 1], options), rows[start:], multiline
        )
    header = None if options.header is False else _named_header(rows, options)
    body = rows if header is None else rows[header + 1 :] or [rows[header]]
    width = Counter(len(row) for row in body[::-1]).most_common(1)[0][0]
    if header is None:
        # A title has one field, or at least no number where the data has one.
        start = next((n for n, row in enumerate(rows) if not _is_title(row, width)), 0)
        if not (_looks_like_header(rows[start:], options) if options.header is None else options.header):
            roles = _by_position(rows[start:], width, options)
            return Layout(delimiter, width, lines[:start], (), roles, rows[start:], multiline)
        header = start
    names = rows[header]
    if (
        width == len(names) + 1
        and all(row[0] == str(int(body[0][0]) + n) for n, row in enumerate(body) if body[0][0].isdecimal())
        and body[0][0] in "01"
        and body[0][0]
    ):
        names = ["", *names]  # R numbers its rows, and leaves their column out of the header.
    try:
        roles = assign(names, options)
    except R4tingsError as error:
        usual = dict(zip(options.needed, range(len(names)), strict=False))
        named = any(options.given(role) or candidates(role, names) not in ([], [usual.get(role)]) for role in ROLES)
        if named or len(names) != len(usual):
            raise
        if not options.header:
            raise R4tingsError(f"{error} If the columns are in the usual order, --header is enough.") from None
        roles = usual
    return Layout(delimiter, len(names), lines[: header + 1], names, roles, rows[header + 1 :], multiline)


def _delimiter(sample: str, options: ReadOptions) -> str:
    def merit(delimiter: str) -> tuple[bool, bool, bool]:
        rows = _filled(sample, delimiter)[1] or [[]]
        width, agreeing = Counter(len(row) for row in rows[::-1]).most_common(1)[0]
        regular = agreeing * 2 >= len(rows)
        return (
            _named_header(rows, options) is not None and width > 1,
            regular and width >= len(options.needed),
            regular and width > 1,
        )

    best = max(_DELIMITERS, key=merit)
    if not any(merit(best)):
        raise R4tingsError(
            f"Could not tell what separates the columns in {sample.strip().splitlines()[-1][:80]!r}. "
            "Say so with --delimiter."
        )
    return best


def _named_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """The row near the top that names the most columns, if one names two."""

    def named(row: Sequence[str]) -> int:
        given = {name.lower() for role in (*ROLES, "event") if (name := options.given(role)) and not name.isdecimal()}
        known = {n for role in ROLES for n in candidates(role, row)}
        return len(known | {n for n, name in enumerate(row) if name.lower() in given}) * (
            not any(map(_NUMBER.fullmatch, row[1:]))
        )

    best = max(range(min(len(rows), 30)), key=lambda n: (named(rows[n]), -n))
    return best if named(rows[best]) >= 2 else None


def _is_title(row: Sequence[str], width: int) -> bool:
    """Whether a row is no data. An id may begin with #, so a comment needs a space after it, or another width."""
    filled = [field for field in row if field]
    if len(filled) < 2 or re.match(r"#+(\s|$)", row[0]):
        return True
    return len(row) != width and (row[0].startswith("#") or not any(map(_NUMBER.fullmatch, filled)))


def _looks_like_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> bool:
    """Whether the first row names a column, or has no number though others have. If nothing tells, it is an error."""
    first, rest = rows[0], rows[1:]
    if any(map(_NUMBER.fullmatch, first)) or set(first) & set(options.labels or ()):
        return False
    if len(first) > 2 and first[2].lower() in (*MISSING, "nan"):
        return False
    if any(candidates(role, first) for role in ROLES) or any(_NUMBER.fullmatch(field) for row in rest for field in row):
        return True
    # All is text. The first row is data if one of its ids recurs, or is written like the others in its column.
    if not rest or any(_pattern(row[n]) == _pattern(field) for n, field in enumerate(first) for row in rest if row[n:]):
        return False
    if len(first) < len(options.needed):
        return False
    raise R4tingsError(
        f"The first row, {list(first)}, could be a header or data. Say which with --header or --no-header."
    )


def _pattern(field: str) -> str:
    """What ids of one kind share: the text around their numbers, or for a long code just its length."""
    if len(field) >= 8 and re.fullmatch(r"[\w-]*\d[\w-]*", field):
        return str(len(field))
    return re.sub(r"\d+", "0", field)


def _by_position(rows: Sequence[Sequence[str]], width: int, options: ReadOptions) -> dict[str, int]:
    """Without a header the order is user, item, rating, timestamp, if the values bear that out."""
    if any(options.given(role) for role in (*ROLES, "event")):
        usual: dict[str, Any] = {
            f"{role}Col": str(n + 1) for n, role in enumerate(options.needed) if not options.given(role)
        }
        return assign([str(n + 1) for n in range(width)], replace(options, **usual))
    columns = [[row[n] for row in rows if len(row) > n and row[n]] for n in range(width)]
    while columns and not columns[-1] and len(columns) > len(options.needed):
        columns.pop()
    times = [bool(column) and all(map(_TIME.fullmatch, column)) for column in columns]
    if options.implicit and len(columns) >= 2:
        return {"user": 0, "item": 1}
    if len(columns) == 2 or times[2:] == [True]:
        raise R4tingsError(f"The file has no rating column. {KINDS_OF_INPUT}")
    if times[2:] not in ([False], [False, True]):
        raise R4tingsError(
            f"The file has no header, and {list(rows[0])} is not plainly user, item, rating and timestamp. "
            "Give their positions, such as --user-col 1 --item-col 2 --rating-col 3."
        )
    return {role: n for n, role in enumerate(ROLES[: len(columns)])}
