"""Reading delimited text: Spark finds the lines, and Python tasks split them."""

import codecs
import contextlib
import re
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from r4tings.engine.workers import Batches, map_batches
from r4tings.errors import R4tingsError
from r4tings.io.fields import columns_of, decoded
from r4tings.io.listing import Listing
from r4tings.io.options import ReadOptions
from r4tings.io.sniffing import Layout

_SAMPLE_LINES = 200
_SAMPLE_BYTES = 2_000_000
_BYTES_AT_A_TIME = 16_000_000


def sample_of(files: Listing, encoding: str) -> str | None:
    """The first lines of the files; None if they are parquet under another name."""
    if _is_utf8(encoding):
        start = b"\n".join(row[0] for row in _contents(files, False).head(_SAMPLE_LINES))
    else:
        start = b"".join(
            row[0] for row in _contents(files, True).select(F.substring("bytes", 1, _SAMPLE_BYTES)).head(1)
        )
    return None if start.startswith(b"PAR1") else first_lines(start, encoding)


def first_lines(content: bytes, encoding: str) -> str:
    """The first lines of a text file that begins with these bytes."""
    start = content[:_SAMPLE_BYTES]
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise R4tingsError("This is a spreadsheet or a zip archive. Save it as CSV, or unpack it.")
    if re.match(rb'\s*\[?\s*\{\s*"[^"]+"\s*:', start):
        raise R4tingsError("This is JSON. Name the file .json or .jsonl, or pass --format json.")
    for spare in range(4) if len(start) == _SAMPLE_BYTES else ():  # the cut may have fallen inside a character
        with contextlib.suppress(R4tingsError):
            return "\n".join(decoded(start[: len(start) - spare], encoding).split("\n")[:-1][:_SAMPLE_LINES])
    return "\n".join(decoded(start, encoding).split("\n")[:_SAMPLE_LINES])


def read_text(files: Listing, layout: Layout, kinds: Mapping[int, str], options: ReadOptions) -> DataFrame:
    """The columns at the positions in `kinds`, named by those positions. A line is checked whenever it is read.

    With quoted line breaks, or in another encoding than UTF-8, each file is read whole by one task.
    """
    whole, name = layout.multiline or not _is_utf8(options.encoding), files.path
    numeric = {"number", *["rating"] * (not options.labels)}
    schema = pa.schema({str(n): pa.float64() if kind in numeric else pa.string() for n, kind in kinds.items()})

    def split(batches: Batches) -> Batches:
        try:
            for content in (row.as_py() for batch in batches for row in batch.column(0)) if whole else _joined(batches):
                yield from columns_of(decoded(content, options.encoding), layout, kinds, options).to_batches()
        except R4tingsError as error:
            raise R4tingsError(f"In {name}: {error}") from None

    return map_batches(_contents(files, whole), split, schema)


def _contents(files: Listing, whole: bool) -> DataFrame:
    return files.reader().text(files.pattern, wholetext=whole).select(F.col("value").cast("binary").alias("bytes"))


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def _joined(batches: Batches) -> Iterator[bytes]:
    """Lines as stretches of text."""
    held: list[bytes] = []
    for batch in batches:
        lines = pa.ListArray.from_arrays([0, len(batch)], batch.column(0))
        held.append(pc.binary_join(lines, pa.scalar(b"\n", lines.type.value_type))[0].as_py())
        if sum(map(len, held)) >= _BYTES_AT_A_TIME:
            yield b"\n".join(held)
            held.clear()
    if held:
        yield b"\n".join(held)
