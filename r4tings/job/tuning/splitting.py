"""Splitting a command's input into training and test ratings."""

import logging
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession

from r4tings.engine.columns import column
from r4tings.errors import R4tingsError
from r4tings.evaluation.splits import random_split, time_split, user_split
from r4tings.io.reader import ratings_from
from r4tings.io.source import Source
from r4tings.io.times import epoch_seconds
from r4tings.job.dataset import Dataset, columns_of
from r4tings.recipe.steps import RatingColumns
from r4tings.stages.support.config import Config
from r4tings.steps.values import with_event_weights

log = logging.getLogger("r4tings")


@dataclass(frozen=True)
class Protocol:
    """How ratings are held out, and what counts as a hit. `at` is the date of a time split, and `last` its count."""

    split: str
    test_fraction: float
    test: str | None
    seed: int
    top: int
    relevant: float | None
    at: str | None = None
    last: int | None = None

    def __post_init__(self) -> None:
        if self.top < 1:
            raise R4tingsError(f"--top must be at least 1, not {self.top}.")
        if sum(given is not None for given in (self.test, self.at, self.last)) > 1:
            raise R4tingsError("--test, --split-at and --last are three ways to get a test set. Choose one.")

    @property
    def by_time(self) -> bool:
        """Whether the test rows are later than the training rows."""
        return not self.test and (self.split == "time" or self.at is not None or self.last is not None)

    def describe(self) -> str:
        """Where the test rows come from, in words."""
        if self.test or self.at or self.last:
            return (
                "given separately"
                if self.test
                else f"from {self.at} on"
                if self.at
                else f"as each user's last {self.last}"
            )
        return f"held out by the {self.split} split"


def split(
    spark: SparkSession, path: str | None, config: Config, protocol: Protocol, timed: bool
) -> tuple[Dataset, Dataset, RatingColumns]:
    """Clean training and test ratings as `user, item, rating`, and what the input called its columns.

    Rows are split by time before their repeats are merged, so that nothing that came later leaks into training. No
    pair is in both sets, since a list never offers what its user already has.
    """
    raw = ratings_from(spark, config.source(path), config.reading)
    given = columns_of(raw, config)
    strength = "rating" if given.strengths else None
    columns = RatingColumns(
        "user",
        "item",
        "rating",
        given.labels,
        given.implicit,
        strength,
        missing=given.missing,
        timeFormat=given.timeFormat,
    )
    unthinned = config.with_only("cleaner", "repeats", "numBlocks")

    def standard(frame: DataFrame) -> DataFrame:
        frame = with_event_weights(frame, given)
        times = [column(given.time).alias("timestamp")] * (given.time in frame.columns)
        if times and (protocol.by_time or timed) and ((given.time, "string") in frame.dtypes or given.timeFormat):
            times = [epoch_seconds(frame, given.time, given.timeFormat).alias("timestamp")]
        return frame.select(
            *(column(own).alias(name) for own, name in zip(given.names, columns.names, strict=True)), *times
        )

    rows = standard(raw)
    if (protocol.by_time or timed) and "timestamp" not in rows.columns:
        raise R4tingsError("A split by time, or a half-life, needs a timestamp column. Name it with --timestamp-col.")
    if protocol.by_time:
        if protocol.last is None:
            earlier, later = time_split(rows, protocol.test_fraction, at=protocol.at)
        else:
            earlier, later = user_split(rows, seed=protocol.seed, timestampCol="timestamp", last=protocol.last)
        train = _cleaned(earlier, config, columns, True, "left no training rows")
        test = _without(later, earlier, "test rows repeat a pair of the training rows, and are left out.")
    elif protocol.test:
        whole = Dataset.read(rows, config, columns, timed)
        test = standard(
            replace(whole, ratings=replace(whole.ratings, columns=given)).beside(
                Source.of(protocol.test), config, False
            )
        )
        test = Dataset.read(test, unthinned, columns, False).frame
        kept = _without(whole.frame, test, "ratings are of pairs in the test file, and are left out of training.")
        train = _cleaned(kept, unthinned, columns, timed, "left no training rows")
    else:
        draw = random_split if protocol.split == "random" else user_split
        kept, test = draw(Dataset.read(rows, config, columns, timed).frame, protocol.test_fraction, protocol.seed)
        train = _cleaned(kept, unthinned, columns, timed, "left no training rows")
    return train, _cleaned(test, unthinned, columns, False, "held out no ratings"), given


def _without(rows: DataFrame, others: DataFrame, message: str) -> DataFrame:
    if shared := rows.join(others, ["user", "item"], "left_semi").count():
        log.info(f"{shared:,} {message}")
    return rows.join(others, ["user", "item"], "left_anti") if shared else rows


def _cleaned(rows: DataFrame, config: Config, columns: RatingColumns, timed: bool, fault: str) -> Dataset:
    if rows.isEmpty():
        raise R4tingsError(f"The split {fault}. Change --test-fraction or --split-at, or choose another --split.")
    return Dataset.read(rows, config, columns, timed)
