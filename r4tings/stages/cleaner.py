"""The stage that makes real ratings fit to use, and counts what that took."""

import logging
from functools import reduce

import pyarrow as pa
from pyspark.ml import Transformer
from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F
from pyspark.sql import types as T

from r4tings.engine.leases import Lease, attach
from r4tings.engine.packer import pack
from r4tings.engine.scans import column
from r4tings.errors import R4tingsError
from r4tings.files.options import ReadOptions
from r4tings.files.text import trimmed
from r4tings.files.values import enforce, rating_from
from r4tings.kernels.packing import Fault, Faults
from r4tings.stages import checks
from r4tings.stages.base import HasBlocks, HasRatingColumns, HasSeed
from r4tings.stages.columns import RatingColumns, noted
from r4tings.stages.inputs import COMPLAINTS, Prepared, prepare, refuse
from r4tings.stages.params import Getter, Option, Setter
from r4tings.stages.times import moment

log = logging.getLogger("r4tings")
_DROPPED = {
    "null_id": Fault.NULL_ID,
    "empty_rating": Fault.EMPTY,
    "not_finite": Fault.NOT_FINITE,
    "repeated": Fault.REPEATED,
}


class RatingCleaner(HasRatingColumns, HasSeed, HasBlocks, Transformer):
    """Drops rows with a null id or an empty, NaN or infinite rating, and merges repeated pairs.

    Of a repeated pair the latest rating is kept; without timestamps, or at the same time, their
    mean (for words, the best). On request it then caps each user's ratings and drops rare users and
    items. Other columns are kept. Text that is not a rating is an error. Clean input is returned as it is.

    >>> cleaned, counts = RatingCleaner().clean(ratings.union(ratings.limit(2)))
    >>> cleaned.count(), counts["repeated"]
    (30, 2)
    """

    timestampCol: Option[str | None] = Option(
        None, checks.text, "When each rating was given. By default `timestamp`, if there is such a column."
    )
    setTimestampCol, getTimestampCol = Setter(timestampCol), Getter(timestampCol)

    maxPerUser: Option[int | None] = Option(
        None, checks.whole(1), "Keep a seeded random sample of this many of each user's ratings."
    )
    setMaxPerUser, getMaxPerUser = Setter(maxPerUser), Getter(maxPerUser)

    minPerUser: Option[int] = Option(1, checks.whole(1), "Drop users with fewer ratings, until none is left.")
    setMinPerUser, getMinPerUser = Setter(minPerUser), Getter(minPerUser)

    minPerItem: Option[int] = Option(1, checks.whole(1), "Drop items with fewer ratings, until none is left.")
    setMinPerItem, getMinPerItem = Setter(minPerItem), Getter(minPerItem)

    def clean(self, ratings: DataFrame) -> tuple[DataFrame, dict[str, int]]:
        """What `transform` gives, and the number of rows read, kept, and lost for each reason."""
        columns, blocks = self.ratingColumns({}), self.getNumBlocks()
        ratings = _numeric(ratings, columns)
        columns.check(ratings)
        matrix, faults = pack(ratings, columns.names, columns.labels, blocks)
        refuse(faults, "ratings", {Fault.NOT_A_LABEL: COMPLAINTS[Fault.NOT_A_LABEL]})
        counts = {reason: faults.counts[fault] for reason, fault in _DROPPED.items()}
        counts = {"read": int(matrix.size) + sum(counts.values()), **counts, "over_cap": 0, "too_rare": 0}
        if not matrix.size:
            raise R4tingsError(
                f"There are no ratings: of {counts['read']:,} rows, none has a user, an item and a rating."
            )
        if faults.counts:
            ratings = self._repaired(ratings, columns, faults)
        # The packed form has already left the faulty rows out, but kept any one of a repeated pair.
        reusable = columns.implicit or not faults.repeaters
        prepared = Prepared(columns, matrix, ratings) if reusable else prepare(ratings, columns, blocks)
        if prepared.matrix.size != matrix.size:
            raise R4tingsError("The input changed while it was being cleaned. Cache it, or write it out first.")
        prepared = self._thinned(prepared, counts)
        counts["kept"] = int(prepared.matrix.size)
        log.info(
            "Rows: " + ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items() if count)
        )
        user = noted(column(columns.userCol), columns.userCol, "cleaned", columns=vars(columns))
        return attach(
            prepared.origin.select(*(user if name == columns.userCol else column(name) for name in ratings.columns)),
            prepared,
        ), counts

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self.clean(dataset)[0]

    def _repaired(self, ratings: DataFrame, columns: RatingColumns, faults: Faults) -> DataFrame:
        usable = reduce(lambda a, b: a & b, (column(name).isNotNull() for name in columns.names))
        if not (columns.implicit or columns.labels):
            usable &= F.abs(column(columns.ratingCol).cast("double")) < float("inf")
        ratings = ratings.where(usable)
        if not faults.repeaters:
            return ratings
        if not (columns.implicit or columns.labels):
            ratings = ratings.withColumn(columns.ratingCol, column(columns.ratingCol).cast("double"))
        # Only the users with a repeated pair are shuffled.
        schema = T.StructType([T.StructField("repeater", ratings.schema[columns.userCol].dataType)])
        users = F.broadcast(
            ratings.sparkSession.createDataFrame(
                pa.concat_arrays(faults.repeaters).to_pandas().to_frame("repeater"), schema
            )
        )
        match = column(columns.userCol) == users["repeater"]
        return ratings.join(users, match, "left_anti").union(
            self._merged(ratings.join(users, match, "left_semi"), columns)
        )

    def _merged(self, ratings: DataFrame, columns: RatingColumns) -> DataFrame:
        pair = Window.partitionBy(*map(column, columns.ids))
        time = F.lit(0) if columns.implicit else self._time(ratings, pair)
        latest = ratings.withColumn("r4tings_age", F.rank().over(pair.orderBy(time.desc_nulls_last()))).where(
            "r4tings_age = 1"
        )
        merged = {}
        if columns.labels:
            order = -F.array_position(F.array(*map(F.lit, columns.labels)), column(columns.ratingCol))
        else:
            order = F.lit(0)
            if not columns.implicit:
                merged[columns.ratingCol] = F.avg(column(columns.ratingCol)).over(pair)
        plain = [column(field.name) for field in ratings.schema.fields if isinstance(field.dataType, T.AtomicType)]
        place = F.row_number().over(pair.orderBy(order, F.xxhash64(*plain))).alias("r4tings_place")
        return (
            latest.select(*(merged.get(name, column(name)).alias(name) for name in ratings.columns), place)
            .where("r4tings_place = 1")
            .drop("r4tings_place")
        )

    def _time(self, ratings: DataFrame, pair: WindowSpec) -> Column:
        name = self.getTimestampCol() or "timestamp"
        if name not in ratings.columns and not self.isSet("timestampCol"):
            return F.lit(0)
        # Only the times that have to settle a repeat need to be readable.
        counted = ratings.withColumn("r4tings_count", F.count("*").over(pair))
        return moment(counted.where("r4tings_count > 1"), name)

    def _thinned(self, prepared: Prepared, counts: dict[str, int]) -> Prepared:
        columns, cap = prepared.columns, self.getMaxPerUser()
        by_user, by_item = (Window.partitionBy(column(name)) for name in columns.ids)

        def keeping(condition: Column, reason: str) -> Prepared:
            kept = prepared.origin.withColumn("r4tings_keep", condition).where("r4tings_keep").drop("r4tings_keep")
            lease = Lease(kept)
            if kept.isEmpty():
                raise R4tingsError("No ratings are left. Lower minPerUser or minPerItem.")
            thinned = prepare(attach(kept.select("*"), lease), columns, self.getNumBlocks())
            counts[reason] += int(prepared.matrix.size - thinned.matrix.size)
            return thinned

        if cap and prepared.matrix.counts[0].max() > cap:
            draw = F.xxhash64(F.lit(self.getSeed()), *(column(name).cast("string") for name in columns.ids))
            prepared = keeping(F.row_number().over(by_user.orderBy(draw)) <= cap, "over_cap")
        least = self.getMinPerUser(), self.getMinPerItem()
        while any(side.min() < bound for side, bound in zip(prepared.matrix.counts, least, strict=True)):
            prepared = keeping(
                (F.count("*").over(by_user) >= least[0]) & (F.count("*").over(by_item) >= least[1]), "too_rare"
            )
        return prepared


def _numeric(ratings: DataFrame, columns: RatingColumns) -> DataFrame:
    """The ratings with numbers that were written as text parsed."""
    name = columns.ratingCol
    if columns.implicit or columns.labels or (name, "string") not in ratings.dtypes:
        return ratings
    value, found = rating_from(trimmed(column(name)), ReadOptions())
    enforce(ratings, found)
    return ratings.select(*(value.alias(name) if other == name else column(other) for other in ratings.columns))
