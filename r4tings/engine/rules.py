"""Packed rules: sending them to the tasks that rank, and counting how many of their rows the model knows."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from r4tings.engine.block_matrix import BlockMatrix
from r4tings.engine.shuffle import Inbox, Kind, Message, Messages, shuffle
from r4tings.kernels.core.arrays import Mask
from r4tings.kernels.core.ids import Ids, among, common_type, extended, lookup
from r4tings.kernels.core.matrix import Block, by_axis
from r4tings.kernels.core.sparse import Sparse, stack
from r4tings.kernels.rank.rules import ListRules

PAIR_RULES = (Kind.EXCLUDE, Kind.CANDIDATES)
_SAMPLE = 2_000


@dataclass(frozen=True)
class Rules:
    """Each rule as a matrix, blocked like the ratings, whose `row_axis` says whether its rows are users or items.

    The columns are items for the rules on pairs, segments for the segments, and of no meaning for the rest.
    """

    matrices: Mapping[Kind, BlockMatrix] = field(default_factory=dict)
    exclude_seen: bool = True


class Match(NamedTuple):
    """How many of a rule's rows have ids that the ratings have too, and how its row ids are spelled."""

    matched: int
    spellings: frozenset[str]


def under_known(blocks: Iterable[Block], ids: Ids) -> Sparse:
    """The blocks' entries with a row for each of `ids`. Rows of other ids are left out."""
    parts = []
    for block in blocks:
        kind = common_type(ids.type, block.ids.type, "rule's")
        rows = block.entries.recode(lookup(block.ids, ids.cast(kind)), None)
        parts.append(rows.take(np.flatnonzero(rows.rows >= 0)))
    return stack(parts, len(ids))


def offered(listed: Mapping[Kind, Sparse], size: int) -> Mask:
    """Which items the allowed and the blocked list leave in, given each as a matrix with a row for every item."""
    mask = listed[Kind.ALLOWED].lengths > 0 if Kind.ALLOWED in listed else np.ones(size, bool)
    return mask & (listed[Kind.BLOCKED].lengths == 0) if Kind.BLOCKED in listed else mask


def list_rules(listed: Mapping[Kind, Sparse], axis: int, segments: int, exclude_seen: bool) -> ListRules:
    """The rules for the lists of `axis`, from a task's matrices. Those of pairs have the ids of `axis` as rows."""
    own, other = (listed.get(kind) for kind in by_axis(axis, Kind.USER_SEGMENTS, Kind.ITEM_SEGMENTS))
    listed_in = None if other is None else other.transpose(segments)
    return ListRules(exclude_seen, listed.get(Kind.EXCLUDE), listed.get(Kind.CANDIDATES), own, listed_in)


def among_columns(matrix: BlockMatrix, columns: Ids) -> BlockMatrix:
    """The matrix under the codes of `columns`, without its entries in other columns."""
    known = len(columns)
    return matrix.under(extended(columns, matrix.columns, "rule's")).mapped(
        lambda rows: rows.filter(rows.columns < known)
    )


def spellings(ids: Ids) -> frozenset[str]:
    """How a sample of ids is written: with any run of letters as `a` and of digits as `9`, but leading zeros kept."""
    sample = ids[:: len(ids) // _SAMPLE + 1].to_pylist()
    return frozenset(re.sub(r"(^0(?=\d))?\d+", r"\g<1>9", re.sub(r"[^\W\d_]+", "a", str(one))) for one in sample)


def matches(rules: Rules, ratings: BlockMatrix, items: Ids) -> tuple[dict[Kind, Match], frozenset[str]]:
    """One pass: each rule's match with these items and the ratings' users, and how those users' ids are spelled."""
    count = ratings.count
    sent = dict(rules.matrices) | (
        {Kind.RATINGS: ratings} if any(not m.row_axis for m in rules.matrices.values()) else {}
    )
    axes = {kind: matrix.row_axis for kind, matrix in rules.matrices.items()}
    known = {kind: _known(sent[kind].columns, items) for kind in PAIR_RULES if kind in sent}
    readers: dict[Kind, Callable[[Inbox], Iterable[Block]]] = {
        kind: matrix.reader(kind) for kind, matrix in sent.items()
    }

    def tally(inbox: Inbox) -> Messages:
        blocks = {kind: next(iter(read(inbox))) for kind, read in readers.items()}
        matched: Counter[Kind] = Counter()
        for kind, axis in axes.items():
            block = blocks[kind]
            entries = block.entries.filter(known[kind][block.entries.columns]) if kind in known else block.entries
            matched[kind] = int(entries.lengths[_known(block.ids, items if axis else blocks[Kind.RATINGS].ids)].sum())
        found = {kind: Match(matched[kind], spellings(block.ids)) for kind, block in blocks.items()}
        yield Message(
            [inbox.partition], Kind.SUMMARY, {kind: (one.matched, sorted(one.spellings)) for kind, one in found.items()}
        )

    def combine(parts: list[dict[Kind, tuple[int, list[str]]]]) -> dict[Kind, tuple[int, list[str]]]:
        return {
            kind: (sum(part[kind][0] for part in parts), sorted({one for part in parts for one in part[kind][1]}))
            for kind in parts[0]
        }

    sources = [matrix.records().forwarded([[n] for n in range(count)], kind) for kind, matrix in sent.items()]
    totals = shuffle(sources, count).map(tally).gather(combine, count)
    found = {kind: Match(matched, frozenset(spelled)) for kind, (matched, spelled) in totals.items()}
    return found, found.pop(Kind.RATINGS, Match(0, frozenset())).spellings


def _known(ids: Ids, known: Ids) -> Mask:
    return among(ids.cast(common_type(known.type, ids.type, "rule's")), known)
