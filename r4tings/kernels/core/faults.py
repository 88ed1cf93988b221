"""What can be wrong with an input row, and the tally of such rows."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

import pyarrow as pa


class Fault(StrEnum):
    """Why a row cannot be used as it is."""

    NULL_ID = auto()
    EMPTY = auto()
    NOT_FINITE = auto()
    NOT_A_LABEL = auto()
    REPEATED = auto()
    UNREADABLE_TIME = auto()
    NO_STRENGTH = auto()


@dataclass
class Faults:
    """How many rows have each fault, and one such row."""

    counts: Counter[Fault] = field(default_factory=Counter)
    examples: dict[Fault, Any] = field(default_factory=dict)

    def note(self, fault: Fault, count: int, example: Any) -> None:
        """Count rows with a fault."""
        self.counts[fault] += count
        self.examples.setdefault(fault, example)

    def note_rows(self, fault: Fault, rows: pa.Table) -> None:
        """Count these rows, if there are any, as having a fault."""
        if len(rows):
            self.note(fault, len(rows), tuple(column[0].as_py() for column in rows.columns))

    @staticmethod
    def merge(parts: "list[Faults]") -> "Faults":
        """The faults of all these parts of the input."""
        merged = Faults()
        for part in parts:
            for fault, count in part.counts.items():
                merged.note(fault, count, part.examples[fault])
        return merged
