"""Explanations in words that suit the data."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from r4tings.recipe.steps import RatingColumns

_PLAIN = {
    "center": "the starting point, before neighbors",
    "fallback": "the bias estimate, as there are too few neighbors",
    "popular": "it is popular",
    "similar_users": "similar users on this item",
    "similar_items": "this user on similar items",
    "similar_both": "similar users on similar items",
    "clip": "held inside the rating range",
}
_VERBS = {"play|hour|listen": "played", "quantity|qty|purchase|buy|bought|order": "bought", "watch|view": "viewed"}
_MOST_LINES = 6


def titled(item: Any, titles: Mapping[str, str]) -> str:
    """An item's title with its id, or just the id."""
    return f"{titles[str(item)]} [{item}]" if str(item) in titles else str(item)


def reasons(
    parts: Iterable[Any], group: str, titles: Mapping[str, str], columns: RatingColumns
) -> list[tuple[float, str]]:
    """(contribution, reason) for the rows of one cell's explanation. Minor neighbors are pooled."""
    lines: list[tuple[float, str]] = []
    minor = []
    for _, _, part, neighbor, peers, similarity, value, contribution in parts:
        if part != "neighbor":
            lines.append((contribution, _PLAIN[part]))
        elif len(lines) >= _MOST_LINES:
            minor.append((contribution, peers))
        elif group == "item":
            lines.append(
                (contribution, f"{_did(titled(neighbor, titles), value, columns)} (similarity {similarity:.2f})")
            )
        else:
            who = f"{peers} similar user{'s' * (peers > 1)}" if neighbor is None else f"user {neighbor}"
            lines.append((contribution, f"{who} {_did('it', value, columns)} (similarity {similarity:.2f})"))
    if minor:
        count = sum(peers for _, peers in minor)
        lines.append((sum(share for share, _ in minor), f"{count} more {group}{'s' * (count > 1)}"))
    return lines


def _did(item: str, value: float, columns: RatingColumns) -> str:
    """What a user did with an item. The name of the column of values says whether that was playing or buying."""
    name = columns.ratingCol.lower()
    verb = next((verb for pattern, verb in _VERBS.items() if re.search(pattern, name) and "review" not in name), None)
    if columns.implicit or value == columns.missing:
        return f"used {item}"
    if columns.rated and not verb:
        return f"rated {item} {columns.labels[int(value) - 1] if columns.labels else format(value, 'g')}"
    return f"{verb or 'used'} {item}, {name} {value:g}"
