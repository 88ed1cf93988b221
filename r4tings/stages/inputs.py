"""Getting a stage's input as a matrix: from the stage before, or by packing and checking it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from r4tings.engine.blocks import BlockMatrix
from r4tings.engine.leases import attached
from r4tings.engine.packer import pack
from r4tings.errors import R4tingsError
from r4tings.kernels.arrays import Codes
from r4tings.kernels.packing import Fault, Faults
from r4tings.stages.columns import RatingColumns, notes

_CLEAN = "RatingCleaner removes such rows, and counts them."
COMPLAINTS = {
    Fault.NULL_ID: "{count} with a null id, such as {row}. " + _CLEAN,
    Fault.NOT_FINITE: "{count} with a rating that is NaN or infinite, such as {row}. " + _CLEAN,
    Fault.NOT_A_LABEL: "{count} with a word that is not in labels, such as {row}. Add it, or correct the rows.",
    Fault.REPEATED: "{count} repeating a user and item, such as {row}. Put RatingCleaner first, to merge them.",
}


@dataclass(frozen=True)
class Prepared:
    """Attached to a DataFrame of ratings: its packed form, and that of columns which stages added.

    `origin` has the same ratings without the added columns.
    """

    columns: RatingColumns
    matrix: BlockMatrix
    origin: DataFrame
    derived: Mapping[str, BlockMatrix] = field(default_factory=dict)
    clusters: Mapping[str, tuple[int, Codes]] = field(default_factory=dict)


def prepare(frame: DataFrame, columns: RatingColumns, blocks: int | None) -> Prepared:
    """The ratings in `frame`, refused if there are none or if a row is faulty."""
    known = attached(frame, Prepared)
    if known and known.columns == columns:
        return known
    columns.check(frame)
    matrix, faults = pack(frame, columns.names, columns.labels, blocks)
    if columns.implicit:
        del faults.counts[Fault.REPEATED]
    refuse(faults, "ratings")
    if not matrix.size:
        raise R4tingsError(
            "There are no ratings: the input is empty, or every rating is null. Check its path and filters."
        )
    return Prepared(columns, matrix, frame)


def refuse(faults: Faults, what: str, complaints: Mapping[Fault, str] = COMPLAINTS) -> None:
    """Raise for the first of these faults that occurred."""
    for fault, complaint in complaints.items():
        if count := faults.counts[fault]:
            details = complaint.format(count=f"{count:,} row{'s' * (count > 1)}", row=faults.examples[fault])
            raise R4tingsError(f"The {what} have {details}")


def raw_and_derived(frame: DataFrame, columns: RatingColumns) -> tuple[RatingColumns, str | None]:
    """The raw ratings behind `columns`, and the normalized column to measure, if there is one."""
    sources = {name: note["source"] for name, note in notes(frame, "normalized").items()}
    raw = latest = columns.ratingCol
    while sources.get(raw) in frame.columns:
        raw = sources[raw]
    for name, source in sources.items():
        if source == latest:
            latest = name
    return replace(columns, ratingCol=raw), None if latest == raw else latest


def values_of(frame: DataFrame, columns: RatingColumns, blocks: int | None) -> tuple[BlockMatrix, Prepared | None]:
    """The values that a measurer reads, normalized if they have been; and the raw ratings, if packed."""
    raw, derived = raw_and_derived(frame, columns)
    if derived is None:
        prepared = prepare(frame, raw, blocks)
        return prepared.matrix, prepared
    known = attached(frame, Prepared)
    if known and known.columns == raw and derived in known.derived:
        return known.derived[derived], known
    matrix, faults = pack(frame, [*raw.ids, derived], (), blocks)
    if raw.implicit:
        del faults.counts[Fault.REPEATED]
    refuse(faults, "ratings")
    if not matrix.size and not faults.counts[Fault.EMPTY]:
        raise R4tingsError("There are no ratings: the input is empty. Check its path and filters.")
    return matrix, None


def frame_of(source: Any, spark: SparkSession, param: str) -> DataFrame:
    """The DataFrame that a Param holds, or the parquet at the path that it holds."""
    try:
        return spark.read.parquet(source) if isinstance(source, str) else source
    except AnalysisException:
        raise R4tingsError(f"There is no parquet data at '{source}'. Check the path given as {param}.") from None
