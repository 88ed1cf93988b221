"""The Params of a predictor."""

from os import PathLike

from pyspark.sql import DataFrame

from r4tings.choices import ColdStartStrategy, Group, RankBy, WeightedAverage
from r4tings.recipe.steps import Predicting, RatingColumns
from r4tings.stages.params import checks
from r4tings.stages.params.descriptors import Getter, IdList, ListSetter, Option, Setter
from r4tings.stages.params.mixins import HasBiases, HasBlocks, HasForce, HasGroup, HasPreferences

Source = DataFrame | str | PathLike[str] | None
_SIDES = checks.one_of([Group.USER, Group.ITEM])


class PredictorParams(HasGroup, HasBiases, HasPreferences, HasBlocks, HasForce):
    """Where the ratings are, how peers are averaged, and which cells are answered."""

    group: Option[str | None] = Option(
        None, _SIDES, "Whether the table compares users or items. One of ours says so itself."
    )  # type: ignore[assignment]

    ratings: Option[Source] = Option(
        None,
        checks.frame_or_path,
        "The ratings, as a DataFrame or a parquet path. By default those that the measurer read.",
    )
    setRatings, getRatings = Setter(ratings), Getter(ratings)

    histories: Option[Source] = Option(
        None, checks.frame_or_path, "Item group only: answer for the users in these ratings, from these ratings."
    )
    setHistories, getHistories = Setter(histories), Getter(histories)

    similarityCol: Option[str | None] = Option(
        None, checks.text, "The table's similarity column. By default the measurer's outputCol, or `similarity`."
    )
    setSimilarityCol, getSimilarityCol = Setter(similarityCol), Getter(similarityCol)

    outputCol: Option[str] = Option("prediction", checks.text, "The name of the prediction column.")
    setOutputCol, getOutputCol = Setter(outputCol), Getter(outputCol)

    weightedAverage: Option[str] = Option(
        "mean_centering", checks.one_of(WeightedAverage), "How the peers' ratings are combined."
    )
    setWeightedAverage, getWeightedAverage = Setter(weightedAverage), Getter(weightedAverage)

    k: Option[int] = Option(20, checks.whole(1), "The most peers that a prediction uses.")
    setK, getK = Setter(k), Getter(k)

    minNeighbors: Option[int | None] = Option(
        None, checks.whole(1), "A cell with fewer peers is a cold start. By default 2, or 1 if k is 1."
    )
    setMinNeighbors, getMinNeighbors = Setter(minNeighbors), Getter(minNeighbors)

    minSimilarity: Option[float] = Option(
        0.0, checks.number(), "Peers must be more similar than this. Below 0 it admits negative peers."
    )
    setMinSimilarity, getMinSimilarity = Setter(minSimilarity), Getter(minSimilarity)

    amplification: Option[float] = Option(
        1.0, checks.number(above=0), "A peer weighs its similarity to this power, keeping its sign."
    )
    setAmplification, getAmplification = Setter(amplification), Getter(amplification)

    damping: Option[float] = Option(
        0.0, checks.number(0), "Added to the sum of weights, which pulls weak evidence to the center."
    )
    setDamping, getDamping = Setter(damping), Getter(damping)

    clip: Option[bool] = Option(True, checks.flag, "Hold predictions inside the range of the ratings.")
    setClip, getClip = Setter(clip), Getter(clip)

    coldStartStrategy: Option[str] = Option(
        "fallback",
        checks.one_of(ColdStartStrategy),
        "What a cold start gets: the bias estimate and popular items, NaN, or no row.",
    )
    setColdStartStrategy, getColdStartStrategy = Setter(coldStartStrategy), Getter(coldStartStrategy)

    pairs: Option[Source] = Option(
        None, checks.frame_or_path, "The cells to predict, as a DataFrame or a parquet path. Only its ids are read."
    )
    setPairs, getPairs = Setter(pairs), Getter(pairs)

    ids: Option[IdList] = Option(
        None, checks.id_list, "Answer only for these users; for these items if rankFor is item."
    )
    setIds, getIds = ListSetter(ids), Getter(ids)

    topN: Option[int | None] = Option(
        None, checks.whole(1), "Keep each user's best unrated items, and add score and rank."
    )
    setTopN, getTopN = Setter(topN), Getter(topN)

    rankFor: Option[str] = Option("user", _SIDES, "Who gets a list: each user of items, or each item of users.")
    setRankFor, getRankFor = Setter(rankFor), Getter(rankFor)

    rankBy: Option[str] = Option(
        "evidence", checks.one_of(RankBy), "The ranking score: summed evidence, or the unclipped prediction."
    )
    setRankBy, getRankBy = Setter(rankBy), Getter(rankBy)

    idf: Option[bool] = Option(
        False, checks.flag, "Multiply an item's score by log(users / its raters), which favors the long tail."
    )
    setIdf, getIdf = Setter(idf), Getter(idf)

    percentiles: Option[bool | None] = Option(
        None,
        checks.flag,
        "Score lists from each value's preference, not the value. By default only for strengths, and for a table "
        "whose weights are not its similarities, such as LearnedSimilarityMeasurer's.",
    )
    setPercentiles, getPercentiles = Setter(percentiles), Getter(percentiles)

    trendWeight: Option[float] = Option(
        0.0, checks.number(0), "This times an item's share of all popularity is added to its evidence."
    )
    setTrendWeight, getTrendWeight = Setter(trendWeight), Getter(trendWeight)

    trendHalfLife: Option[str | None] = Option(
        None, checks.duration, "The half-life of popularity, such as 3d. By default halfLife."
    )
    setTrendHalfLife, getTrendHalfLife = Setter(trendHalfLife), Getter(trendHalfLife)

    trustShrinkage: Option[float] = Option(
        100.0, checks.number(0), "τ: in a list's score, a similarity is trusted by support / (support + τ)."
    )
    setTrustShrinkage, getTrustShrinkage = Setter(trustShrinkage), Getter(trustShrinkage)

    trustExponent: Option[float] = Option(
        0.25,
        checks.number(0, most=10),
        "It is also trusted by (the member's ratings / the most that any has) to this power.",
    )
    setTrustExponent, getTrustExponent = Setter(trustExponent), Getter(trustExponent)

    allowedItems: Option[IdList] = Option(None, checks.id_list, "Only these items are answered for or recommended.")
    setAllowedItems, getAllowedItems = ListSetter(allowedItems), Getter(allowedItems)

    blockedItems: Option[IdList] = Option(None, checks.id_list, "These items never are.")
    setBlockedItems, getBlockedItems = ListSetter(blockedItems), Getter(blockedItems)

    allowed: Option[IdList | Source] = Option(
        None,
        checks.ids_or_frame,
        "As allowedItems, but also a DataFrame or parquet path with the item column, of any size.",
    )
    setAllowed, getAllowed = Setter(allowed), Getter(allowed)

    blocked: Option[IdList | Source] = Option(None, checks.ids_or_frame, "As blockedItems, likewise.")
    setBlocked, getBlocked = Setter(blocked), Getter(blocked)

    exclude: Option[Source] = Option(None, checks.frame_or_path, "Pairs of user and item that no list may have.")
    setExclude, getExclude = Setter(exclude), Getter(exclude)

    candidates: Option[Source] = Option(None, checks.frame_or_path, "Pairs of user and item: lists have only these.")
    setCandidates, getCandidates = Setter(candidates), Getter(candidates)

    userSegments: Option[Source] = Option(
        None,
        checks.frame_or_path,
        "The user column and one more, such as region. A user's list has items of their segments.",
    )
    setUserSegments, getUserSegments = Setter(userSegments), Getter(userSegments)

    itemSegments: Option[Source] = Option(
        None, checks.frame_or_path, "The item column and one more. An item has a row for each of its segments."
    )
    setItemSegments, getItemSegments = Setter(itemSegments), Getter(itemSegments)

    excludeSeen: Option[bool] = Option(True, checks.flag, "Keep what a user already has out of their list.")
    setExcludeSeen, getExcludeSeen = Setter(excludeSeen), Getter(excludeSeen)

    def step(self, columns: RatingColumns) -> Predicting:
        """These Params as a step of a recipe."""
        return Predicting.of(self.allValues())
