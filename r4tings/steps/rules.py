"""Packing the rules that lists must follow, and refusing those that cannot be about these ratings."""

import warnings
from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.columns import check_id, column
from r4tings.engine.packing import pack
from r4tings.engine.rules import PAIR_RULES, Rules, matches, spellings
from r4tings.engine.shuffle import Kind
from r4tings.errors import R4tingsError, R4tingsWarning
from r4tings.kernels.core.ids import SIDES, Ids, among, common_type, pool
from r4tings.recipe.steps import RatingColumns

RULES = {
    "allowed": Kind.ALLOWED,
    "blocked": Kind.BLOCKED,
    "exclude": Kind.EXCLUDE,
    "candidates": Kind.CANDIDATES,
    "userSegments": Kind.USER_SEGMENTS,
    "itemSegments": Kind.ITEM_SEGMENTS,
}
"""The rules that are tables, by their public names."""


def keyed_by(rule: str) -> list[int]:
    """The axes whose ids a rule's rows have."""
    return [0, 1] if RULES[rule] in PAIR_RULES else [0] if rule == "userSegments" else [1]


def pack_rules(
    frames: Mapping[str, DataFrame], exclude_seen: bool, columns: RatingColumns, ratings: BlockMatrix, items: Ids
) -> tuple[Rules, dict[str, dict[str, int]]]:
    """The rules in blocks like those of `ratings`, and for each its distinct `rows` and how many of those `matched`.

    A row matches if its user is in `ratings` and its item among `items`.
    """
    if ("userSegments" in frames) != ("itemSegments" in frames):
        raise R4tingsError("userSegments and itemSegments go together: a user and an item must share a segment.")
    types = ratings.inventory.row_type, items.type
    matrices = {}
    for name, frame in frames.items():
        axes = keyed_by(name)
        matrix = pack(frame, _cells(frame, name, columns), blocks=ratings.count, row_axis=axes[0])[0]
        for axis, kind in zip(axes, (matrix.inventory.row_type, matrix.columns.type), strict=False):
            common_type(types[axis], kind, f"{name} rule's {SIDES[axis]}")
        matrices[RULES[name]] = matrix
    rules = Rules(matrices, exclude_seen)
    if not matrices:
        return rules, {}
    found, users = matches(rules, ratings, items)
    for name in frames:
        matrix, match, known = matrices[RULES[name]], found[RULES[name]], (users, spellings(items))
        if matrix.size and not match.matched:
            for axis, spelled in zip(keyed_by(name), (match.spellings, spellings(matrix.columns)), strict=False):
                if not spelled & known[axis]:
                    raise R4tingsError(
                        f"None of the {SIDES[axis]} ids in the rule {name} is in the ratings or written like those. "
                        "Check that it is the right column, with its ids spelled the same way."
                    )
            warnings.warn(f"No row of the rule {name} has ids that are in the ratings.", R4tingsWarning, stacklevel=2)
    counts = {name: {"rows": int(matrices[RULES[name]].size), "matched": found[RULES[name]].matched} for name in frames}
    return Rules(_with_shared_segments(matrices), exclude_seen), counts


def _cells(frame: DataFrame, name: str, columns: RatingColumns) -> list[Column]:
    ids = [columns.ids[axis] for axis in keyed_by(name)]
    for own in ids:
        check_id(frame, own, f"rule {name}", f"It needs the column{'s' * (len(ids) > 1)} {' and '.join(ids)}.")
    if not name.endswith("Segments"):
        return [*map(column, ids), F.lit(0)][:2]
    if len(others := [own for own in frame.columns if own != ids[0]]) != 1:
        raise R4tingsError(f"{name} must have '{ids[0]}' and one more column, such as region, not {frame.columns}.")
    return [column(ids[0]), column(others[0]).cast("string")]


def _with_shared_segments(matrices: dict[Kind, BlockMatrix]) -> dict[Kind, BlockMatrix]:
    """The matrices, with the users' and the items' segments under the same codes."""
    if Kind.USER_SEGMENTS not in matrices:
        return matrices
    users, items = matrices[Kind.USER_SEGMENTS], matrices[Kind.ITEM_SEGMENTS]
    if users.size and items.size and not among(users.columns, items.columns).any():
        raise R4tingsError(
            f"The users' segments, such as {users.columns[0].as_py()!r}, and the items', such as "
            f"{items.columns[0].as_py()!r}, have none in common. Spell them the same way."
        )
    segments = pool([users.columns, items.columns])[0]
    return matrices | {Kind.USER_SEGMENTS: users.under(segments), Kind.ITEM_SEGMENTS: items.under(segments)}
