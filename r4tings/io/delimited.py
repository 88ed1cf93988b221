"""Splitting delimited text into fields. PyArrow's CSV reader does all the splitting, for a sample and for the file."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

PADDING = " \u00a0\ufeff\r\t"
_STAND_IN = "\x1f"
"""For a delimiter of several characters, since the reader takes one."""

_QUOTED = r'"(?:[^"]++|"")*+"'


class Parsed(NamedTuple):
    """The records that have the expected number of fields, and the text of the others, each with its number."""

    fields: pa.Table
    ragged: list[tuple[str, int]]


def standardized(text: str, delimiter: str) -> tuple[str, str]:
    """The text as RFC 4180 would have it, and its delimiter as one character."""
    if len(delimiter) > 1 or not delimiter.isascii():
        text, delimiter = text.replace(delimiter, _STAND_IN), _STAND_IN
    if '\\"' in text:
        text = "\n".join(map(_doubled_quotes, text.split("\n")))
    if delimiter == " ":
        return re.sub(f"({_QUOTED})|^ +| +$|( ) +", r"\1\2", text, flags=re.MULTILINE), delimiter
    if ' "' in text:
        text = re.sub(f"(^|{re.escape(delimiter)}) *+({_QUOTED})", r"\1\2", text, flags=re.MULTILINE)
    return text, delimiter


def restored(values: Any, delimiter: str) -> Any:
    """An Arrow array of fields, with a long delimiter that stood inside quotes as it was."""
    return pc.replace_substring(values, _STAND_IN, delimiter) if len(delimiter) > 1 else values


def parse(text: str, delimiter: str, width: int, wanted: list[int] | None = None) -> Parsed:
    """Standardized text as dictionary-encoded columns named by their position: the `wanted` ones, or all."""
    content, names, ragged = text.encode() + b"\n", [str(n) for n in range(width)], []

    def set_aside(row: Any) -> str:
        ragged.append((row.text, row.actual_columns))
        return "skip"

    fields = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=set_aside),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string())),
            include_columns=[names[n] for n in wanted or ()],
            check_utf8=False,
        ),
    )
    return Parsed(fields, ragged)


def fields_of(ragged: list[tuple[str, int]], delimiter: str) -> list[list[str]]:
    """The fields of records of any widths, without their padding."""
    by_width = defaultdict(list)
    rows: dict[str, Any] = {}
    for text, width in ragged:
        by_width[width].append(text)
    for width, texts in by_width.items():
        columns = parse("\n".join(texts), delimiter, width).fields.to_pydict().values()
        rows.update(zip(texts, zip(*columns, strict=True), strict=False))
    return [[field.strip(PADDING) for field in rows.get(text, [text])] for text, _ in ragged]


def records(sample: str, delimiter: str) -> tuple[list[str], list[list[str]]]:
    """A sample's records as standardized text, and their fields."""
    text, delimiter = standardized(sample, delimiter)
    # No record is this wide, so the reader sets them all aside, in order.
    ragged = parse(text, delimiter, min(text.count(delimiter), 20_000) + 2, [0]).ragged
    return [record for record, _ in ragged], fields_of(ragged, delimiter)


def _doubled_quotes(line: str) -> str:
    r"""Spark's own CSV writer puts \" for a quote inside a field, where everyone else doubles it."""
    escaped = re.search(r'\\"[^,;\t|:\x1f]', line) and not re.search(r'(?<!\\)""[^,;\t|:\x1f]', line)
    return line.replace('\\"', '""') if escaped else line
