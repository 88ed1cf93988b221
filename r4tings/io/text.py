"""Reading delimited text."""

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from r4tings.io import lines as text_lines
from r4tings.io.listing import Listing
from r4tings.io.options import ANY_NAME, ReadOptions
from r4tings.io.sniffing import NO_ID, NO_NUMBER, PADDING, Layout, sniff
from r4tings.io.values import Check, enforce, rating_from

_BLANKS = PADDING + "\t"
_PLAIN_ID = r"[A-Za-z_-]*+\d[\w-]*+"  # with a digit, so no word for a missing id
_PLAIN = {"user": _PLAIN_ID, "item": _PLAIN_ID, "rating": r"-?\d++(?:\.\d++)?"}


def read_text(files: Listing, options: ReadOptions) -> tuple[DataFrame, dict[str, str]] | None:
    """A column for each role, and what the file calls it. None if the file turns out to be parquet."""
    lines = text_lines.read_lines(files, options.encoding)
    first = text_lines.first_lines(lines, options.encoding)
    if first is None:
        return None
    layout = sniff(first, options)
    unclosed = text_lines.open_quote(layout.delimiter)
    if options.multiline or any(re.search(unclosed, line) for line in first):
        lines = text_lines.read_lines(files, options.encoding, layout.delimiter)
        layout = sniff(text_lines.first_lines(lines, options.encoding) or [], options)
    names = {role: layout.names[n] if layout.names else str(n + 1) for role, n in layout.roles.items()}
    plain, lines = _are_plain(lines, layout, options), _without_titles(lines, layout)
    if plain:
        return _plain_columns(lines, layout), names
    return _checked_columns(*_parse(lines, layout, options, unclosed, len(files.uris) > 1), layout, options), names


def trimmed(text: Column) -> Column:
    """Without the spaces and byte order marks around it; null if nothing is left."""
    return F.nullif(F.btrim(text, F.lit(_BLANKS)), F.lit(""))


def _without_titles(lines: DataFrame, layout: Layout) -> DataFrame:
    """Without the title, the header and empty rows. One pattern, as a filter evaluates its input at each mention."""
    padding, filler = (f"[{text_lines.verbatim(marks)}]*+" for marks in (PADDING, f'{_BLANKS}"{layout.delimiter}'))
    titles = "".join(f"|{padding}{text_lines.verbatim(title.strip(PADDING))}{padding}" for title in layout.skipped)
    return lines.where(~F.col("line").rlike(f"^(?:{filler}{titles})\\z"))


def _are_plain(lines: DataFrame, layout: Layout, options: ReadOptions) -> bool:
    """Whether no line needs any care, as in most files that programs write. Those are read several times faster."""
    if options.labels or options.decimal or layout.delimiter not in (",", ";", "\t", "|", "::"):
        return False
    mark, roles = text_lines.verbatim(layout.delimiter), {n: role for role, n in layout.roles.items()}
    line = mark.join(_PLAIN.get(roles.get(n, ""), f'[^"{mark}\\x00\ufffd]*+') for n in range(layout.width))
    return not _without_titles(lines.where(~F.col("line").rlike(f"^{line}\\z")), layout).limit(1).count()


def _plain_columns(lines: DataFrame, layout: Layout) -> DataFrame:
    rows = lines.select(text_lines.split(F.col("line"), layout.delimiter).alias("fields"))
    columns = {role: F.get("fields", n) for role, n in layout.roles.items()}
    if "rating" in columns:
        columns["rating"] = columns["rating"].cast("double")
    for role in {"event", "timestamp"} & columns.keys():
        columns[role] = trimmed(columns[role])
    return rows.select(*(value.alias(role) for role, value in columns.items()))


def _checked_columns(rows: DataFrame, checks: list[Check], layout: Layout, options: ReadOptions) -> DataFrame:
    columns = {role: F.col(role) for role in layout.roles}
    for role in ("user", "item"):
        missing = NO_NUMBER if role in layout.numbered else NO_ID
        columns[role] = F.when(~columns[role].isin(list(missing)), columns[role])
    if "rating" in columns:
        columns["rating"], rating_checks = rating_from(F.col("rating"), options)
        checks += rating_checks
    # There are few distinct ratings, and few faults.
    enforce(rows.drop("user", "item", "event", "timestamp").distinct(), checks)
    return rows.select(*(value.alias(role) for role, value in columns.items()))


def _parse(
    lines: DataFrame, layout: Layout, options: ReadOptions, unclosed: str, several: bool
) -> tuple[DataFrame, list[Check]]:
    """The fields as text, beside a column for each thing that can be wrong with a line."""
    line, fields, delimiter = F.col("line"), F.col("fields"), layout.delimiter
    lines = lines.select(
        F.when(F.col("undecodable"), "?").otherwise(F.btrim(line, F.lit(PADDING))).alias("line"), "undecodable"
    )
    lines = text_lines.with_fields(lines, delimiter, layout.width)
    lines = lines.select("*", *(trimmed(F.get(fields, n)).alias(role) for role, n in layout.roles.items()))
    last = max(layout.roles[role] for role in options.needed)
    beyond = F.concat_ws("", F.slice(fields, layout.width + 1, 99))
    surplus = (F.size(fields) > layout.width) & (F.btrim(beyond, F.lit(_BLANKS)) != "")
    names = [name.lower() for name in layout.names]
    named = [F.lower(role).isin(names) for role in ("user", "item")]
    if several:
        named = [known | F.col(role).rlike(ANY_NAME) for known, role in zip(named, ("user", "item"), strict=True)]
    faults = {
        "undecodable": (F.col("undecodable"), text_lines.UNDECODABLE.format(encoding=options.encoding)),
        "unclosed": (
            line.contains('"') & line.rlike(unclosed),
            "A quote is never closed in the line {!r}. If fields hold line breaks, pass --multiline.",
        ),
        "ragged": (
            surplus | (F.size(fields) <= last),
            f"The line {{!r}} does not have the file's {layout.width} columns. "
            "Quote fields that hold the delimiter, or set --delimiter.",
        ),
        "heading": (
            named[0] & named[1],
            "The header {!r} differs from the first. Give every file the same columns.",
        ),
    }
    rows = lines.select(
        *layout.roles,
        *(F.when(wrong, line).alias(name) for name, (wrong, _) in faults.items()),
    )
    return rows, [Check(F.col(name), message) for name, (_, message) in faults.items()]
