"""Where rows come from: files, a catalog table, or any Spark data source, with a filter."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from r4tings.engine.failures import root_cause
from r4tings.errors import R4tingsError
from r4tings.io.secrets import redacted, scrubbed, secrets_in
from r4tings.io.stores import literal

_JSON = re.compile(r"\.(json|jsonl|ndjson)(\.(gz|bz2|zst))?$")


@dataclass(frozen=True)
class Source:
    """A `path`, a `table`, or a `format` with its `options`. `where` is a SQL condition on the source's own columns."""

    path: str | None = None
    table: str | None = None
    format: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    where: str | None = None

    def __post_init__(self) -> None:
        if self.table and (self.path or self.format):
            raise R4tingsError("--table names the input by itself. Leave out --ratings and --format.")
        if not (self.path or self.table or self.format):
            raise R4tingsError("There is no input. Give --ratings, --table, or --format with --option.")

    @staticmethod
    def of(given: Any) -> "Source":
        """From a path, from `table:NAME`, or from a TOML table of this class's fields, which may be in a string."""
        if isinstance(given, str) and re.match(r"\{\s*\w+\s*=", given):  # a glob in braces has no `=`
            try:
                given = tomllib.loads(f"source = {given}")["source"]
            except tomllib.TOMLDecodeError as error:
                raise R4tingsError(f"A source in braces must be a TOML table: {error}.") from None
        if isinstance(given, Mapping) and given.keys() <= {one.name for one in fields(Source)}:
            return Source(**given)
        if not isinstance(given, str | os.PathLike):
            raise R4tingsError(
                "A source is a path, table:NAME, or a table with path, table, format, options and where."
            )
        name = os.fspath(given)
        return Source(table=name.removeprefix("table:")) if name.startswith("table:") else Source(name)

    @property
    def name(self) -> str:
        """What messages call it. It holds no secret."""
        detail = self.options.get("dbtable") or self.options.get("url") or ""
        return str(redacted(self.table or self.path or f"{self.format} {detail}".strip()))

    def self_described(self, spark: SparkSession, first_file: str = "") -> DataFrame | None:
        """Its rows, if it is a table or of a format that knows its own columns. JSON is known by its extension."""
        kind = self.format or ("json" if _JSON.search(first_file) else None)
        if not (self.table or kind):
            if self.options:
                raise R4tingsError("--option goes with --format or --table.")
            return None
        try:
            reader = spark.read.options(**({"mode": "FAILFAST"} if kind == "json" else {}) | dict(self.options))
            if self.table:
                frame = reader.table(self.table)
            else:
                frame = reader.format(str(kind)).load(
                    self.path and (literal(self.path) if os.path.exists(self.path) else self.path)
                )
            frame.schema  # noqa: B018  Spark Connect reads nothing until it is asked
        except Exception as error:
            remedy = (
                "Check the name."
                if self.table
                else "Check the path or options, and that the format's package was given to Spark."
            )
            cause = scrubbed(root_cause(error), list(secrets_in(vars(self))))[:300]
            raise R4tingsError(f"Spark cannot read '{self.name}' ({cause}). {remedy}") from None
        return frame

    def mentions(self, name: str) -> bool:
        """Whether the filter may need the column of this name."""
        return bool(name and self.where and re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", self.where))

    def filtered(self, frame: DataFrame) -> DataFrame:
        """The rows that meet the filter."""
        if not self.where:
            return frame
        try:
            kept = frame.where(self.where)
            kept.schema  # noqa: B018
        except Exception as error:
            raise R4tingsError(f"--where cannot be applied: {root_cause(error)[:300]}") from None
        return kept
