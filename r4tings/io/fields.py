"""From a stretch of a text file to its columns, each checked against the file's layout."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r4tings.errors import R4tingsError
from r4tings.io.delimited import PADDING, fields_of, parse, records, restored, standardized
from r4tings.io.numbers import ratings_in
from r4tings.io.options import ANY_NAME, ReadOptions
from r4tings.io.sniffing import NO_ID, NO_NUMBER, Layout

UNDECODABLE = (
    "The file is not {encoding} text. Name its encoding with --encoding: cp1252 for most "
    "Windows programs, utf-16 for Excel's Unicode text."
)


def decoded(content: bytes, encoding: str) -> str:
    """The text, with its lines ending in a line feed. Bytes that do not decode are an error."""
    try:
        text = content.decode(encoding)
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise R4tingsError(UNDECODABLE.format(encoding=encoding))
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def columns_of(text: str, layout: Layout, kinds: Mapping[int, str], options: ReadOptions) -> pa.Table:
    """The columns at the positions in `kinds`, each read as its kind: an `id`, a `rating`, a `number` or `text`."""
    text, delimiter = standardized(text, layout.delimiter)
    for title in layout.skipped:
        if title.strip(PADDING) in text:
            text = re.sub(f"(?m)^[{PADDING}]*{re.escape(title.strip(PADDING))}[{PADDING}]*$", "", text)
    fields, ragged = parse(text, delimiter, layout.width, list(kinds))
    if '"' in text and not layout.multiline:
        _refuse_open_quotes(text, delimiter, len(fields) + len(ragged))
    if mended := _mended(ragged, delimiter, layout):
        columns = {str(n): pa.array([row[n] for row in mended]).dictionary_encode() for n in kinds}
        fields = pa.concat_tables([fields, pa.table(columns)])
    encoded = {n: fields[str(n)].combine_chunks() for n in kinds}
    # Whatever follows is done once for each distinct value.
    values = {n: restored(pc.utf8_trim(column.dictionary, PADDING), layout.delimiter) for n, column in encoded.items()}
    _refuse_headers(encoded, values, layout)
    blank = np.logical_and.reduce([_rows(pc.equal(values[n], ""), encoded[n]) for n in kinds])
    read = {str(n): _read(values[n], kind, n, layout, options).take(encoded[n].indices) for n, kind in kinds.items()}
    return pa.table(read).filter(~blank) if blank.any() else pa.table(read)


def _read(values: Any, kind: str, position: int, layout: Layout, options: ReadOptions) -> Any:
    sample = layout.sample(position)
    if kind in ("rating", "number"):
        return ratings_in(values, sample, options)
    known = {value for value in sample if value not in ("", *NO_NUMBER)}
    # pandas writes a column of integers as 101.0 as soon as one is missing.
    floats = kind == "id" and known and all(re.fullmatch(r"\d+\.0", value) for value in known)
    numbered = floats or (known and all(map(str.isdecimal, known)))
    nothing = ["", *(() if kind != "id" else NO_NUMBER if numbered else NO_ID)]
    values = pc.if_else(pc.is_in(values, pa.array(nothing)), None, values)
    return pc.replace_substring_regex(values, r"^(\d+)\.0$", r"\1") if floats else values


def _rows(holds: Any, column: Any) -> Any:
    """For each row of a dictionary-encoded column, whether something holds of its value."""
    return holds.to_numpy(zero_copy_only=False)[column.indices.to_numpy()]


def _mended(ragged: list[tuple[str, int]], delimiter: str, layout: Layout) -> list[list[str]]:
    """Records that only lack optional fields or have empty ones to spare, at the file's width. Others are an error."""
    needed, mended = max(n for role, n in layout.roles.items() if role != "timestamp"), []
    for (text, _), row in zip(ragged, fields_of(ragged, delimiter), strict=True):
        if any(row) and (len(row) <= needed or any(row[layout.width :])):
            raise R4tingsError(
                f"The line {text[:120].replace(delimiter, layout.delimiter)!r} does not have the file's {layout.width} "
                "columns. Quote fields that hold the delimiter, or set --delimiter."
            )
        mended += [[*row, *[""] * layout.width]] * any(row)
    return mended


def _refuse_open_quotes(text: str, delimiter: str, found: int) -> None:
    """A quote that is never closed swallows line breaks, which leaves fewer records than lines."""
    lines = (
        text.count("\n") + 1 - len(re.findall("(?:^|\n)(?=\n|$)", text))
        if "\n\n" in f"\n{text}\n"
        else text.count("\n") + 1
    )
    last = text[text.rfind("\n") + 1 :]
    for record in (
        records(f"{text if found < lines else last}\nend", delimiter)[0] if found < lines or '"' in last else ()
    ):
        if "\n" in record:
            raise R4tingsError(
                f"A quote is never closed in the line {record.partition(chr(10))[0][:120]!r}. "
                "If fields hold line breaks, pass --multiline."
            )


def _refuse_headers(encoded: Mapping[int, Any], values: Mapping[int, Any], layout: Layout) -> None:
    """A row whose ids are both names of columns is another file's header."""
    names, ids = (
        pa.array([name.lower() for name in layout.names if name], pa.string()),
        [layout.roles.get(role) for role in ("item", "user")],
    )
    heading: Any = True
    for n in ids:
        if n is None:
            return
        named = pc.or_(pc.is_in(pc.utf8_lower(values[n]), names), pc.match_substring_regex(values[n], ANY_NAME))
        if not pc.any(named).as_py():
            return
        heading = heading & _rows(named, encoded[n])
    for row in np.flatnonzero(heading)[:1]:
        header = [column[int(row)].as_py() for column in encoded.values()]
        raise R4tingsError(f"The header {header} differs from the first. Give every file the same columns.")
