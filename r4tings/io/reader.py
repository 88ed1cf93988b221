"""The one reader of ratings, and of the small tables of ids that go with them."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from r4tings.engine.columns import column
from r4tings.engine.failures import naming_causes
from r4tings.errors import R4tingsError
from r4tings.io.fields import columns_of, decoded
from r4tings.io.listing import Listing
from r4tings.io.options import ReadOptions, assign, assign_ids
from r4tings.io.parquet import read_parquet
from r4tings.io.sniffing import Layout, sniff, sniff_ids
from r4tings.io.source import Source
from r4tings.io.text import first_lines, read_text, sample_of
from r4tings.io.values import by_role

log = logging.getLogger("r4tings")
Choose = Callable[[Sequence[str]], dict[str, int]]
"""From the names of a source's columns, the position of each role's."""


def read_ratings(spark: SparkSession, path: str | os.PathLike[str] | None = None, **options: Any) -> DataFrame:
    """Ratings from parquet, delimited text or JSON lines at any Hadoop URI, from a `table`, or from any `format`.

    Gives `user, item, rating` and, if there is one, `timestamp`, in that order. A `strengthCol` or an `eventCol`
    takes the rating's place. A column that you name (`userCol="userId"`) keeps its name. Ids from text are strings,
    exactly as written. The options are those of `ReadOptions`. What each column was taken to be is logged.

    >>> read_ratings(spark, EXAMPLE_RATINGS).columns
    ['user', 'item', 'rating']
    """
    settings = ReadOptions(**options)
    name = None if path is None else os.fspath(path)
    source = Source(name, settings.table, settings.format, settings.options or {}, settings.where)
    rows, is_text = _by_role(
        spark, source, settings, lambda names: assign(names, settings), lambda text: sniff(text, settings)
    )
    if is_text:
        with _blaming(source):
            rows.frame.count()  # checks every line
    return _named(rows, settings)


def ratings_from(spark: SparkSession, source: Source | DataFrame, options: ReadOptions) -> DataFrame:
    """What `read_ratings` gives, except that a faulty line is found only when the rows are used."""

    def choose(names: Sequence[str]) -> dict[str, int]:
        return assign(names, options)

    if isinstance(source, Source):
        return _named(_by_role(spark, source, options, choose, lambda text: sniff(text, options))[0], options)
    return _named(_of_frame(source, choose, options), options)


def read_id_table(
    spark: SparkSession, source: Source, roles: Mapping[str, str], other: Sequence[str] | None, encoding: str
) -> DataFrame:
    """The id columns of a rule or title file, which may be empty. Each role maps to a name that its column may have.

    With `other`, there is one more column: the first with one of those names, or else the one that is left.
    """
    options = ReadOptions(encoding=encoding)

    def choose(names: Sequence[str]) -> dict[str, int]:
        return assign_ids(names, roles, other)

    return _by_role(spark, source, options, choose, lambda text: sniff_ids(text, roles, other))[0].frame


def read_local_id_table(path: str, roles: Mapping[str, str], other: Sequence[str] | None, encoding: str) -> pa.Table:
    """What `read_id_table` gives for a text file on local disk, without Spark."""
    content = Path(path).read_bytes()
    with _blaming(Source(path)):
        layout = sniff_ids(first_lines(content, encoding), roles, other)
        columns = columns_of(decoded(content, encoding), layout, _kinds(layout), ReadOptions(encoding=encoding))
    return pa.table({role: columns[str(n)] for role, n in layout.roles.items()})


class _Rows(NamedTuple):
    """A column for each role, and what the source calls it."""

    frame: DataFrame
    found: Mapping[str, str]


def _by_role(
    spark: SparkSession, source: Source, options: ReadOptions, choose: Choose, lay_out: Callable[[str], Layout]
) -> tuple[_Rows, bool]:
    """The source's rows, and whether they come from text."""
    with _blaming(source):
        files = None if source.table or source.format else Listing.of(spark, str(source.path))
        frame = source.self_described(spark, files.uris[0] if files else "")
        if frame is None and files:
            sample = (
                None if files.uris[0].endswith((".parquet", ".parq", ".pq")) else sample_of(files, options.encoding)
            )
            if sample is not None:
                return _of_text(files, source, lay_out(sample), options), True
            frame, chosen = read_parquet(files, choose, lambda name: options.wide or source.mentions(name))
            return _of_frame(
                source.filtered(frame),
                lambda names: {role: list(names).index(own) for role, own in chosen.items()},
                options,
            ), False
        assert frame is not None
        return _of_frame(source.filtered(frame), choose, options), False


def _of_frame(frame: DataFrame, choose: Choose, options: ReadOptions) -> _Rows:
    chosen = {role: frame.columns[n] for role, n in choose(frame.columns).items()}
    if options.wide:
        return _melted(frame, chosen["user"], {name: name for name in frame.columns if name != chosen["user"]}, options)
    return _Rows(by_role(frame, chosen, options), chosen)


def _kinds(layout: Layout) -> dict[int, str]:
    """How the column of each role is read."""
    return {
        n: "id" if role in ("user", "item") else "rating" if role == "rating" else "text"
        for role, n in layout.roles.items()
    }


def _of_text(files: Listing, source: Source, layout: Layout, options: ReadOptions) -> _Rows:
    kinds = _kinds(layout)
    filtered = {n: name for n, name in enumerate(layout.names) if source.mentions(name)}
    cells = {n: name for n, name in enumerate(layout.names) if options.wide and name and n not in kinds}
    others = {n: "number" if layout.is_numeric(n) else "text" for n in filtered} | dict.fromkeys(cells, "rating")
    frame = read_text(files, layout, others | kinds, options)
    if source.where:
        frame = source.filtered(frame.select("*", *(column(str(n)).alias(name) for n, name in filtered.items())))
    if options.wide:
        return _melted(frame, str(layout.roles["user"]), {str(n): name for n, name in cells.items()}, options)
    found = {role: layout.names[n] if layout.names else str(n + 1) for role, n in layout.roles.items()}
    return _Rows(frame.select(*(column(str(n)).alias(role) for role, n in layout.roles.items())), found)


def _melted(frame: DataFrame, user: str, items: Mapping[str, str], options: ReadOptions) -> _Rows:
    """A user × item matrix as rows. `items` maps each column of cells to its item's id."""
    kind = "string" if any((name, "string") in frame.dtypes for name in items) else "double"
    cells = F.posexplode(F.array(*(column(name).cast(kind) for name in items))).alias("place", "rating")
    rows = frame.select(column(user).alias("user"), cells).where(F.col("rating").isNotNull())
    rows = rows.select("user", F.array(*map(F.lit, items.values()))[F.col("place")].alias("item"), "rating")
    rows = by_role(rows, {role: role for role in rows.columns}, options)
    if options.implicit:
        rows = rows.where((F.col("rating") != 0) & ~F.isnan("rating")).drop("rating")
    return _Rows(rows, {role: "1" if role == "user" else "the rest" for role in rows.columns})


def _named(rows: _Rows, options: ReadOptions) -> DataFrame:
    log.info("Columns: " + ", ".join(f"{role} is '{name}'" for role, name in rows.found.items()))
    kept = {
        role: name
        for role, name in rows.found.items()
        if options.given(role) and not (name.isdecimal() or options.wide)
    }
    usual = {role: "strength" if role == "rating" and options.strengthCol else role for role in rows.found}
    free = {role: name + "_" * (name in map(str.lower, kept.values())) for role, name in usual.items()}
    return rows.frame.toDF(*(free | kept).values())


@contextlib.contextmanager
def _blaming(source: Source) -> Iterator[None]:
    """Makes sure that an error names the source."""
    try:
        with naming_causes():
            yield
    except R4tingsError as error:
        if source.name in str(error):
            raise
        raise R4tingsError(f"In {source.name}: {error}") from None
