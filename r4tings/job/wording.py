"""Explanations in words."""

from collections.abc import Iterable, Mapping
from typing import Any

_PLAIN = {
    "center": "the starting point, before neighbors",
    "fallback": "the bias estimate, as there are too few neighbors",
    "popular": "no evidence: it is popular",
    "similar_users": "similar users on this item",
    "similar_items": "this user on similar items",
    "similar_both": "similar users on similar items",
    "clip": "held inside the rating range",
}
_MOST_LINES = 6


def titled(item: Any, titles: Mapping[str, str]) -> str:
    """An item's title with its id, or just the id."""
    return f"{titles[str(item)]} [{item}]" if str(item) in titles else str(item)


def reasons(parts: Iterable[Any], group: str, titles: Mapping[str, str], labels: Any = ()) -> list[tuple[float, str]]:
    """(contribution, reason) for the rows of one cell's explanation. Minor neighbors are pooled."""
    lines: list[tuple[float, str]] = []
    minor = []
    for _, _, part, neighbor, peers, similarity, rating, contribution in parts:
        if part != "neighbor":
            lines.append((contribution, _PLAIN[part]))
            continue
        if len(lines) >= _MOST_LINES:
            minor.append((contribution, peers))
            continue
        given = labels[int(rating) - 1] if labels else f"{rating:g}"
        if group == "item":
            lines.append((contribution, f"rated {titled(neighbor, titles)} {given} (similarity {similarity:.2f})"))
        else:
            who = f"{peers} similar user{'s' * (peers > 1)}" if neighbor is None else f"user {neighbor}"
            lines.append((contribution, f"{who} rated it {given} (similarity {similarity:.2f})"))
    if minor:
        count = sum(peers for _, peers in minor)
        lines.append((sum(share for share, _ in minor), f"{count} more {group}{'s' * (count > 1)}"))
    return lines
