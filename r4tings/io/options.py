"""How to read a ratings file, and which column is which."""

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from r4tings.errors import R4tingsError, suggestion

ROLES = ("user", "item", "rating", "timestamp")
_USERS = "user|customer|member|visitor|reviewer|buyer|shopper|listener|client|account|person|viewer|reader|player|cust"
_ITEMS = "item|movie|product|book|film|song|track|artist|article|business|game|anime|video|recipe|joke|course"
# Earlier patterns win, so that `movieId` is preferred to `title`, and `rating` to `score`.
_NAMES = {
    "user": ["user(id)?", f"({_USERS}|u)id", _USERS, f"({_USERS})(name|no|number|key)"],
    "item": [
        "item(id)?",
        f"({_ITEMS}|i)id",
        "isbn(10|13)?|asin|sku|stockcode",
        _ITEMS,
        f"({_ITEMS})(name|no|number|key|title)|title",
    ],
    "rating": ["ratings?", f"({_ITEMS}|user|star)rating", "stars?|score|overall|rate|grade|vote", "feedback|weight"],
    "timestamp": [
        "timestamp",
        "(rated|updated)(at|on)|ratingtimestamp|unixreviewtime",
        "ts|time|datetime|createdat|(rating|review)(date|time)",
        "date|(invoice|order|purchase|transaction|event)(date|time)|tdat",
    ],
}
ANY_NAME = (
    rf"(?i)^(({_USERS}|{_ITEMS})[\W_]?(id|name|title)?|[ui]id|isbn|asin|sku|title|ratings?|stars?|score|timestamp)$"
)
"""A pattern for a field that is a column's name, and so belongs to a header."""

KINDS_OF_INPUT = (
    "Name a column of ratings with --rating-col; one of counts or hours with --strength-col, or of events with "
    "--event-col and --event-weights; or pass --implicit if every row is just a click or a purchase."
)


@dataclass(frozen=True)
class ReadOptions:
    """What `read_ratings` would otherwise work out. Each is also a flag, such as `--user-col`.

    A column is given by its name or, in a text file, by its position from 1.
    """

    userCol: str | None = None
    itemCol: str | None = None
    ratingCol: str | None = None
    timestampCol: str | None = None
    implicit: bool = False
    labels: Sequence[str] | None = None
    delimiter: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    multiline: bool = False
    format: str | None = None
    strengthCol: str | None = None
    eventCol: str | None = None
    wide: bool = False
    table: str | None = None
    options: Mapping[str, Any] | None = None
    where: str | None = None

    def __post_init__(self) -> None:
        if (self.strengthCol or self.eventCol) and (self.implicit or self.ratingCol or self.labels):
            raise R4tingsError(
                "Strengths and events do not go with --rating-col, --labels or --implicit. Choose one kind."
            )
        if self.decimal not in (None, ".", ","):
            raise R4tingsError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if not isinstance(self.delimiter, str | None):
            raise R4tingsError(f"--delimiter must be text, such as ';' or 'tab', not {self.delimiter!r}.")
        for name in ("implicit", "header", "multiline", "wide"):
            if not isinstance(getattr(self, name), bool | None):
                raise R4tingsError(f"{name} must be true or false, not {getattr(self, name)!r}.")
        try:
            codecs.lookup(self.encoding)
        except (LookupError, TypeError):
            raise R4tingsError(f"--encoding {self.encoding} is not known. Try cp1252, latin-1 or utf-16.") from None

    @property
    def needed(self) -> Sequence[str]:
        """The roles that a file must fill."""
        valued = self.strengthCol or not (self.implicit or self.eventCol)
        return [*ROLES[: 3 if valued else 2], *["event"] * bool(self.eventCol)]

    def given(self, role: str) -> str | None:
        """The column that was named for a role."""
        name = self.strengthCol if role == "rating" and self.strengthCol is not None else getattr(self, f"{role}Col")
        return None if name is None else str(name)


def candidates(role: str, names: Sequence[str]) -> list[int]:
    """The positions of the names that best suit a role."""
    plain = [re.sub(r"[\W_]", "", name.lower().partition(":")[0]) for name in names]
    for pattern in _NAMES.get(role, ()):
        if found := [n for n, name in enumerate(plain) if re.fullmatch(pattern, name)]:
            return found
    return []


def assign(names: Sequence[str], options: ReadOptions) -> dict[str, int]:
    """The position of each role's column: as given, or else by its name."""
    if options.wide:
        return {"user": _position("user", given, names) if (given := options.given("user")) else 0}
    roles = [*options.needed, "timestamp"]
    found = {role: _position(role, given, names) for role in roles if (given := options.given(role))}
    for role in roles:
        if role in found:
            continue
        suited = candidates(role, ["" if n in found.values() else name for n, name in enumerate(names)])
        if len(suited) > 1:
            raise R4tingsError(
                f"Both '{names[suited[0]]}' and '{names[suited[1]]}' could be the {role} column. "
                f"Choose with --{role}-col."
            )
        if suited:
            found[role] = suited[0]
    for role in options.needed:
        if role not in found:
            remedy = KINDS_OF_INPUT if role == "rating" else f"Name it with --{role}-col."
            matrix = " If each column is an item, pass --wide." * (role != "rating" and len(names) > 4)
            shown = f"{list(names[:12])}{' ...' * (len(names) > 12)}"
            raise R4tingsError(f"Found no {role} column among {shown}. {remedy}{matrix}")
    if len(set(found.values())) < len(found):
        raise R4tingsError(
            "One column was given for two purposes. Check --user-col, --item-col, --rating-col and --timestamp-col."
        )
    return {role: found[role] for role in roles if role in found}


def assign_ids(names: Sequence[str], roles: Mapping[str, str], other: Sequence[str] | None) -> dict[str, int]:
    """In a table of ids: each role's column, by the name given for it, by a usual name, or else by position.

    With `other`, the role `other` goes to the first column with one of those names, or to the only one left.
    The name "" stands for any.
    """
    lowered, found = [name.lower() for name in names], {}
    for role, name in roles.items():
        if suited := candidates(role, names)[:1] if name.lower() not in lowered else [lowered.index(name.lower())]:
            found[role] = suited[0]
    wanted = [*roles, *["other"] * (other is not None)]
    for name in other or ():
        if name and name in lowered and lowered.index(name) not in found.values():
            found.setdefault("other", lowered.index(name))
    left = [n for n in range(len(names)) if n not in found.values()]
    unnamed = [role for role in wanted if role not in found]
    if len(left) < len(unnamed) or (unnamed and len(left) > len(unnamed) and "" not in (other or ())):
        raise R4tingsError(
            f"Cannot tell which of the columns {list(names)} are {' and '.join(wanted).replace('other', 'one more')}."
        )
    found |= dict(zip(unnamed, left, strict=False))
    return {role: found[role] for role in wanted}


def _position(role: str, given: str, names: Sequence[str]) -> int:
    exact = [n for n, name in enumerate(names) if name == given]
    found = exact or [n for n, name in enumerate(names) if name.lower() == given.lower()]
    if len(found) == 1:
        return found[0]
    if given.isdecimal() and 1 <= int(given) <= len(names):
        return int(given) - 1
    raise R4tingsError(f"There is no single column '{given}' for --{role}-col. {suggestion(given, names)}")
