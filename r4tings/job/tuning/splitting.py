"""Splitting a command's input into training and test ratings."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from r4tings.engine.columns import column
from r4tings.errors import R4tingsError
from r4tings.evaluation.splits import checked_fraction, draw, time_split, user_split
from r4tings.io.reader import ratings_from
from r4tings.io.source import Source
from r4tings.io.times import epoch_seconds
from r4tings.job.dataset import Dataset, columns_of
from r4tings.kernels.core.matrix import SECONDS, Block
from r4tings.recipe.steps import RatingColumns
from r4tings.stages.support.config import Config
from r4tings.steps.values import with_event_weights

log = logging.getLogger("r4tings")
_PAIR, _DRAW = ["user", "item"], "r4tings_split_draw"
_REMEDY = "Change --test-fraction or --split-at, or choose another --split."
_NO_TRAINING, _NO_TEST = f"The split left no training rows. {_REMEDY}", f"The split held out no ratings. {_REMEDY}"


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
        train = _cleaned(earlier, config, columns, True, _NO_TRAINING)
        test = _cleaned(later.join(earlier, _PAIR, "left_anti"), unthinned, columns, False, _NO_TEST)
        if shared := later.count() - test.counts["read"]:
            log.info(f"{shared:,} test rows repeat a pair of the training rows, and are left out.")
    elif protocol.test:
        whole = Dataset.read(rows, config, columns, timed)
        as_given = replace(whole, ratings=replace(whole.ratings, columns=given))
        test = Dataset.read(
            standard(as_given.beside(Source.of(protocol.test), config, False)), unthinned, columns, False
        )
        train = _cleaned(whole.frame.join(test.frame, _PAIR, "left_anti"), unthinned, columns, timed, _NO_TRAINING)
        if shared := whole.counts["kept"] - train.counts["read"]:
            log.info(f"{shared:,} ratings are of pairs in the test file, and are left out of training.")
    else:
        drawn = rows.withColumn(_DRAW, draw(rows, protocol.seed, *_PAIR))
        whole = Dataset.read(drawn, config, columns, timed, [_DRAW])
        train, test = _part(whole, protocol, False), _part(whole, protocol, True)
        whole.ratings.unpersist()
    return train, test, given


def _cleaned(rows: DataFrame, config: Config, columns: RatingColumns, timed: bool, if_empty: str) -> Dataset:
    try:
        return Dataset.read(rows, config, columns, timed)
    except R4tingsError:
        if rows.isEmpty():
            raise R4tingsError(if_empty) from None
        raise


def _part(whole: Dataset, protocol: Protocol, held_out: bool) -> Dataset:
    """One side of `random_split` or `user_split`. Blocks hold whole users, so here it takes no shuffle and no sort."""
    fraction, timed = checked_fraction(protocol.test_fraction), whole.ratings.timed and not held_out

    def chosen(block: Block) -> Block:
        if block.extra is None:
            return block
        draws, sizes = block.extra[_DRAW].to_numpy(), block.entries.lengths
        if protocol.split == "random":
            tested = draws < fraction
        else:
            tested = block.entries.places_by(draws) < np.minimum(np.floor(sizes * fraction + 0.5), sizes - 1).repeat(
                sizes
            )
        return block._replace(extra=block.extra.select([SECONDS]) if timed else None).filter(tested == held_out)

    matrix = whole.ratings.matrix.changed(chosen, reads_extra=True).stored_anew()
    if not matrix.size:
        raise R4tingsError(_NO_TEST if held_out else _NO_TRAINING)
    return Dataset(replace(whole.ratings, matrix=matrix, timed=timed), {"kept": int(matrix.size)})
