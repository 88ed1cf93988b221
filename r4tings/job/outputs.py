"""Where a job's results go, whole or not at all: into a folder, or into tables of Spark's catalog."""

import contextlib
import json
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from r4tings.engine.columns import quoted
from r4tings.errors import R4tingsError
from r4tings.io.publication import Layout, publishing
from r4tings.io.stores import store_at
from r4tings.recipe.recipe import TABLES

PARTS = (*TABLES, "similar_items", "predictions")
SUMMARY = "summary.json"
PROFILE = "profile.parquet"
"""Beside a model: the statistics of its ratings, with which `r4tings explain` needs only a few of them."""
SUMMARY_START = b'{\n  "r4tings":'
OUTPUT = Layout(SUMMARY, (*PARTS, "model", PROFILE), lambda store: store.read(SUMMARY).startswith(SUMMARY_START))


class Output(ABC):
    """The results of a run, and beside them those of the run that it replaces."""

    @abstractmethod
    def publishing(self) -> contextlib.AbstractContextManager[Self]:
        """What is written inside the block is published if the block ends without an error."""

    @abstractmethod
    def write(self, name: str, rows: DataFrame) -> None:
        """Write a table of this run."""

    @abstractmethod
    def read(self, name: str, previous: bool = False) -> DataFrame:
        """A table that this run has written, or the `previous` one."""

    @abstractmethod
    def write_summary(self, text: str) -> None:
        """Write the summary, which says that the run is complete."""

    @abstractmethod
    def previous_summary(self) -> dict[str, Any] | None:
        """The summary of the run that this one replaces."""


class Folder(Output):
    """Parquet tables and `summary.json` in a folder. `work` is where this run writes them."""

    def __init__(self, spark: SparkSession, path: str) -> None:
        self.spark, self.store, self.work = spark, store_at(path, spark), ""

    @contextlib.contextmanager
    def publishing(self) -> Iterator[Self]:
        with publishing(self.store, OUTPUT) as self.work:
            yield self

    def write(self, name: str, rows: DataFrame) -> None:
        rows.write.parquet(f"{self.store.uri}/{self.work}/{name}")

    def read(self, name: str, previous: bool = False) -> DataFrame:
        rows: DataFrame = self.store.table(self.spark, name if previous else f"{self.work}/{name}")
        return rows

    def write_summary(self, text: str) -> None:
        self.store.write(f"{self.work}/{SUMMARY}", text.encode())

    def previous_summary(self) -> dict[str, Any] | None:
        with contextlib.suppress(ValueError):
            return dict(json.loads(self.store.read(SUMMARY))) if self.store.is_file(SUMMARY) else None
        return None


class Tables(Output):
    """Tables named `<prefix>_predictions` and so on. `<prefix>_summary` has one row, with the summary as JSON.

    They are written under other names and then renamed. As in a folder, the summary leaves first and arrives last.
    """

    def __init__(self, spark: SparkSession, prefix: str) -> None:
        if not re.fullmatch(r"\w+(\.\w+){0,2}", prefix, re.ASCII):
            raise R4tingsError(
                f"--output-table must be a name such as shop.recs, of letters, digits and _, not {prefix!r}."
            )
        self.spark, self.prefix, self.run = spark, prefix, uuid.uuid4().hex[:8]

    def name(self, part: str, stage: str = "") -> str:
        """The table of a part: the published one, or that of a `stage` of publishing."""
        return f"{self.prefix}_{part}{f'__{stage}' if stage else ''}"

    @contextlib.contextmanager
    def publishing(self) -> Iterator[Self]:
        self._wind_up()
        summary, new = self.previous_summary(), f"new_{self.run}"
        if strangers := [self.name(part) for part in (*PARTS, "summary") if summary is None and self._exists(part)]:
            raise R4tingsError(
                f"The table {strangers[0]} was not written by r4tings, which will not replace it. "
                "Choose another --output-table."
            )
        try:
            yield self
            self._move(("summary", *PARTS), "", "leaving")
            self._move(("summary",), "leaving", "left")
            self._move(PARTS, new, "")
            self._rename("summary", new, "")
        finally:
            self._wind_up()

    def write(self, name: str, rows: DataFrame) -> None:
        rows.write.saveAsTable(self._quoted(name, f"new_{self.run}"))

    def read(self, name: str, previous: bool = False) -> DataFrame:
        return self.spark.table(self._quoted(name, "" if previous else f"new_{self.run}"))

    def write_summary(self, text: str) -> None:
        self.write("summary", self.spark.range(1, numPartitions=1).select(F.lit(text).alias("r4tings_summary")))

    def previous_summary(self) -> dict[str, Any] | None:
        if not self._exists("summary") or (rows := self.read("summary", previous=True)).columns != ["r4tings_summary"]:
            return None
        return dict(json.loads(rows.collect()[0][0]))

    def _wind_up(self) -> None:
        """Undo a swap that did not reach the summary, and drop what any run has left behind."""
        if not self._exists("summary"):
            if self._exists("summary", "left"):
                for part in PARTS:
                    self.spark.sql(f"DROP TABLE IF EXISTS {self._quoted(part)}")
                self._rename("summary", "left", "leaving")
            self._move((*PARTS, "summary"), "leaving", "")
        space, _, own = self.prefix.rpartition(".")
        leftover = re.compile(f"{own}_({'|'.join(PARTS)}|summary)__(leaving|left|new_[0-9a-f]{{8}})", re.IGNORECASE)
        within = "".join(f"{quoted(name)}." for name in space.split(".") if name)
        for row in self.spark.sql(f"SHOW TABLES {f'IN {within[:-1]}' if space else ''}").collect():
            if leftover.fullmatch(row["tableName"]):
                self.spark.sql(f"DROP TABLE {within}{quoted(row['tableName'])}")

    def _move(self, parts: tuple[str, ...], source: str, target: str) -> None:
        for part in parts:
            if self._exists(part, source):
                self._rename(part, source, target)

    def _rename(self, part: str, source: str, target: str) -> None:
        self.spark.sql(f"ALTER TABLE {self._quoted(part, source)} RENAME TO {self._quoted(part, target)}")

    def _exists(self, part: str, stage: str = "") -> bool:
        return self.spark.catalog.tableExists(self._quoted(part, stage))

    def _quoted(self, part: str, stage: str = "") -> str:
        return ".".join(map(quoted, self.name(part, stage).split(".")))
