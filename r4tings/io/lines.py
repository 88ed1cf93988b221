"""A text file as a DataFrame of lines."""

import codecs
import csv
import io
import re

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from r4tings.engine.workers import Batches, map_batches
from r4tings.errors import R4tingsError
from r4tings.io.listing import Listing

UNDECODABLE = (
    "The file is not {encoding} text. Name its encoding with --encoding: cp1252 for most "
    "Windows programs, utf-16 for Excel's Unicode text."
)
_SCHEMA = pa.schema({"line": pa.string(), "undecodable": pa.bool_()})


def read_lines(files: Listing, encoding: str, quoted_by: str | None = None) -> DataFrame:
    """`line, undecodable`. With the delimiter as `quoted_by`, a quoted line break stays in its line.

    That, or an encoding other than UTF-8, has each file read whole by one task.
    """
    utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    if utf8 and quoted_by is None:
        line = F.col("value")
        # Java's regular expressions see a replacement character where the bytes hold none.
        broken = line.contains("\0") | (line.rlike("\ufffd") & ~line.contains("\ufffd"))
        return (
            files.reader().text(files.pattern).select(_standard_quotes(line).alias("line"), broken.alias("undecodable"))
        )

    def decode(batches: Batches) -> Batches:
        for content in (content for batch in batches for content in batch.column(0).to_pylist()):
            try:
                lines = _records(content.decode(encoding), quoted_by)
            except UnicodeError:
                yield pa.record_batch([["?"], [True]], schema=_SCHEMA)
            else:
                yield pa.record_batch([lines, ["\0" in line for line in lines]], schema=_SCHEMA)

    contents = files.reader().text(files.pattern, wholetext=True).select(F.col("value").cast("binary"))
    return map_batches(contents, decode, _SCHEMA)


def first_lines(lines: DataFrame, encoding: str) -> list[str] | None:
    """The lines to work the layout out from; None if this is parquet under another name."""
    rows = lines.select(F.col("line").cast("binary"), "undecodable").head(200)
    start = bytes(rows[0][0]) if rows else b""
    if start.startswith(b"PAR1"):
        return None
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise R4tingsError("This is a spreadsheet or a zip archive. Save it as CSV, or unpack it.")
    if re.match(rb'\s*\[?\s*\{\s*"[^"]+"\s*:', start):
        raise R4tingsError(
            "This is JSON. Save it as CSV or parquet, such as with spark.read.json(...).write.parquet(...)."
        )
    if any(row[1] for row in rows):
        raise R4tingsError(UNDECODABLE.format(encoding=encoding))
    return [bytes(row[0]).decode() for row in rows]


def verbatim(text: str) -> str:
    """A pattern for exactly this text, which Python and Java read alike, in a character class too."""
    return "".join(f"\\x{ord(character):02x}" if character.isascii() else character for character in text)


def open_quote(delimiter: str) -> str:
    """A pattern for a line that ends inside a quoted field."""
    mark = verbatim(delimiter)
    field = f'(?: *+"(?:[^"]++|"")*+"|(?! *"))(?:(?!{mark}).)*+'
    return f'^\ufeff?+(?:{field}{mark})*+ *"(?:[^"]++|"")*+$'


def split(line: Column, delimiter: str) -> Column:
    """The fields of a line without quotes. Java splits at a single character without its regular expressions."""
    return F.split(line, "\\|" if delimiter == "|" else delimiter if delimiter in ",;\t " else verbatim(delimiter))


def with_fields(lines: DataFrame, delimiter: str, width: int) -> DataFrame:
    """The lines with an array of their `fields`. Only lines with quotes pay for the CSV parser."""
    line, parsed = F.col("line"), F.col("parsed")
    options = {"sep": delimiter, "escape": '"', "ignoreLeadingWhiteSpace": "true", "ignoreTrailingWhiteSpace": "true"}
    if delimiter == " ":
        line = F.regexp_replace(line, ' +(?=(?:[^"]*"[^"]*")*[^"]*$)', " ")
    names = [f"f{n}" for n in range(width + 1)]
    parser = F.from_csv(line, ", ".join(f"{name} string" for name in names), options)
    fields = F.when(parsed.isNull(), split(line, delimiter)).otherwise(F.array(*(parsed[name] for name in names)))
    return lines.withColumn("parsed", F.when(line.contains('"'), parser)).select(*lines.columns, fields.alias("fields"))


def _standard_quotes(line: Column) -> Column:
    r"""Spark's own CSV writer puts \" for a quote inside a field, where everyone else doubles it."""
    escaped = line.contains('\\"') & line.rlike(r'\\"[^,;\t|:]') & ~line.rlike(r'(?<!\\)""[^,;\t|:]')
    return F.when(escaped, F.replace(line, F.lit('\\"'), F.lit('""'))).otherwise(line)


def _records(text: str, delimiter: str | None) -> list[str]:
    lines = io.StringIO(text, newline=None).readlines()
    ends = range(1, len(lines) + 1)
    if delimiter is not None:
        # Only the quotes and delimiters matter here, and the csv module refuses a long field.
        skeleton = re.compile(f'[^" {verbatim(delimiter[-1])}][^"{verbatim(delimiter[-1])}]*')
        reader = csv.reader((skeleton.sub("x", line) for line in lines), delimiter=delimiter[-1], skipinitialspace=True)
        ends = [reader.line_num for _ in reader]  # type: ignore[assignment]
    return ["".join(lines[start:end]).removesuffix("\n") for start, end in zip([0, *ends], ends, strict=False)]
