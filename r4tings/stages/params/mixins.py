"""The Params that every stage has, and those that several share."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Self

from pyspark.sql import DataFrame

from r4tings.choices import Group
from r4tings.engine.columns import check_ratings
from r4tings.recipe.steps import RatingColumns
from r4tings.stages.params import Configurable, Getter, ListSetter, Option, Setter, checks
from r4tings.stages.support.notes import inherited_columns
from r4tings.steps.values import with_event_weights


class HasRatingColumns(Configurable):
    """How to read ratings. What is left unset is taken over from the stage before."""

    userCol: Option[str] = Option("user", checks.text, "The column of user ids.")
    setUserCol, getUserCol = Setter(userCol), Getter(userCol)

    itemCol: Option[str] = Option("item", checks.text, "The column of item ids.")
    setItemCol, getItemCol = Setter(itemCol), Getter(itemCol)

    ratingCol: Option[str] = Option("rating", checks.text, "The column of ratings.")
    setRatingCol, getRatingCol = Setter(ratingCol), Getter(ratingCol)

    labels: Option[Sequence[str] | None] = Option(
        None, checks.word_list, "The words that ratings are given in, worst first. They count as 1, 2, 3, ..."
    )
    setLabels, getLabels = ListSetter(labels), Getter(labels)

    implicit: Option[bool] = Option(
        False, checks.flag, "Read no rating column: every user and item that appear together count as a rating of 1."
    )
    setImplicit, getImplicit = Setter(implicit), Getter(implicit)

    strengthCol: Option[str | None] = Option(
        None, checks.text, "Read no ratings, but this column of plays, hours or quantities. Repeats add up."
    )
    setStrengthCol, getStrengthCol = Setter(strengthCol), Getter(strengthCol)

    eventCol: Option[str | None] = Option(
        None,
        checks.text,
        "Read this column of kinds of event. Their weights, times any strength, add up to a strength.",
    )
    setEventCol, getEventCol = Setter(eventCol), Getter(eventCol)

    eventWeights: Option[Mapping[str, float] | None] = Option(
        None, checks.weights, "The strength of each kind of event. One that is not listed is an error."
    )
    setEventWeights, getEventWeights = Setter(eventWeights), Getter(eventWeights)

    missing: Option[float | None] = Option(
        None, checks.number(), "A value that means seen but not rated, such as -1. It is never recommended again."
    )
    setMissing, getMissing = Setter(missing), Getter(missing)

    timestampCol: Option[str | None] = Option(
        None, checks.text, "When each row happened. By default `timestamp`, if there is such a column."
    )
    setTimestampCol, getTimestampCol = Setter(timestampCol), Getter(timestampCol)

    timeFormat: Option[str | None] = Option(
        None, checks.text, "The format of dates that could be read in two ways, such as %d/%m/%Y or dd/MM/yyyy."
    )
    setTimeFormat, getTimeFormat = Setter(timeFormat), Getter(timeFormat)

    def ratingColumns(self, inherited: Mapping[str, Any]) -> RatingColumns:
        """This stage's own choices, then the inherited ones, then the defaults."""
        names = [field.name for field in fields(RatingColumns)]
        own = {name: self.valueOf(name) for name in names if self.isSet(name) or name not in inherited}
        return RatingColumns.of({**inherited, **own})

    def ratingsOf(self, frame: DataFrame) -> tuple[DataFrame, RatingColumns]:
        """`frame` with any events as their weights, and its checked columns, as its last stage read them."""
        columns = self.ratingColumns(inherited_columns(frame))
        frame = with_event_weights(frame, columns)
        check_ratings(frame, columns)
        return frame, columns


class HasBlocks(Configurable):
    """The one Param that changes speed and memory but never a result."""

    numBlocks: Option[int | None] = Option(
        None,
        checks.whole(1, 10_000),
        "Into how many blocks the data is split. By default this follows from its size and the cores.",
    )
    setNumBlocks, getNumBlocks = Setter(numBlocks), Getter(numBlocks)


class HasGroup(HasRatingColumns):
    """The side that a stage works on."""

    group: Option[str] = Option("user", checks.one_of([Group.USER, Group.ITEM]), "Whether users or items are compared.")
    setGroup, getGroup = Setter(group), Getter(group)

    def setGroupCol(self, name: str) -> Self:
        """Set the group by the name of its column, as set so far."""
        return self.setGroup({self.getUserCol(): "user", self.getItemCol(): "item"}.get(name, name))


class HasBiases(Configurable):
    """How the baseline estimate is fitted."""

    biasDamping: Option[float] = Option(5.0, checks.number(0), "Added to the count that a bias is divided by.")
    setBiasDamping, getBiasDamping = Setter(biasDamping), Getter(biasDamping)

    biasPasses: Option[int] = Option(2, checks.whole(1, 1000), "How often item and user biases are fitted in turn.")
    setBiasPasses, getBiasPasses = Setter(biasPasses), Getter(biasPasses)


class HasPreferences(Configurable):
    """How a value becomes a preference, from which lists are learned and scored. A predictor takes them over."""

    valueFloor: Option[float] = Option(
        0.25, checks.number(0, most=1), "The preference of the lowest value. The highest has nearly 1."
    )
    setValueFloor, getValueFloor = Setter(valueFloor), Getter(valueFloor)

    halfLife: Option[str | None] = Option(
        None,
        checks.duration,
        "The age, such as 30d, at which a row counts half in lists. It is counted from the latest row.",
    )
    setHalfLife, getHalfLife = Setter(halfLife), Getter(halfLife)


PREFERENCES = ("valueFloor", "halfLife")


class HasForce(Configurable):
    """The way past the size limits."""

    force: Option[bool] = Option(
        False,
        checks.flag,
        "Run even if the estimated work or output is past the limits, or the pairs are the ratings themselves.",
    )
    setForce, getForce = Setter(force), Getter(force)


class HasSeed(Configurable):
    """For stages that draw random numbers."""

    seed: Option[int] = Option(0, checks.whole(0, 2**63 - 1), "The same seed gives the same result.")
    setSeed, getSeed = Setter(seed), Getter(seed)
