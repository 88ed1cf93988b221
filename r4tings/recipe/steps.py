"""The steps of a recommender. Each holds one stage's Params, under the same names in snake case."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, TypeVar

from r4tings.choices import Fill, Group, LatentMethod
from r4tings.errors import R4tingsError
from r4tings.kernels.normalize.normalization import Normalization
from r4tings.kernels.predict.settings import Settings

Step = TypeVar("Step")
SECONDS_IN = {"s": 1, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_557_600}


def from_params(kind: type[Step], params: Mapping[str, Any], **given: Any) -> Step:
    """A dataclass, with each field that is not `given` taken from the Param of its name, if that has a value."""
    values = {re.sub("(?=[A-Z])", "_", name).lower(): value for name, value in params.items() if value is not None}
    for field in fields(kind):  # type: ignore[arg-type]
        if field.name in values and field.name not in given:
            choice = isinstance(field.type, type) and issubclass(field.type, StrEnum)
            given[field.name] = field.type(values[field.name]) if choice else values[field.name]  # type: ignore[operator]
        # Counts size the kernels' buffers, and a saved model's reach them without the stages' checks.
        value, least = given.get(field.name), 0 if field.name in ("seed", "min_support") else 1
        if (
            field.type in (int, int | None)
            and value is not None
            and not (isinstance(value, int) and least <= value < 2**63)
        ):
            raise ValueError(f"{field.name} is {value!r}")
        if field.type in (float, float | None) and value is not None and not math.isfinite(value):
            raise ValueError(f"{field.name} is {value!r}")
    return kind(**given)


def seconds(duration: str | None) -> float | None:
    """A duration such as 30d, 12h or 1.5w, in seconds."""
    return None if duration is None else float(duration[:-1]) * SECONDS_IN[duration[-1]]


@dataclass(frozen=True)
class RatingColumns:
    """The Params that say how to read ratings. A stage inherits those that it leaves unset.

    `ratingCol` is the column of values whatever their kind: for strengths it is `strengthCol`, and for events
    the column of their summed weights.
    """

    userCol: str
    itemCol: str
    ratingCol: str
    labels: Sequence[str]
    implicit: bool
    strengthCol: str | None = None
    eventCol: str | None = None
    eventWeights: Sequence[tuple[str, float]] = ()
    missing: float | None = None
    timestampCol: str | None = None
    timeFormat: str | None = None

    @staticmethod
    def of(params: Mapping[str, Any]) -> "RatingColumns":
        """From a stage's Params."""
        given: dict[str, Any] = {field.name: params.get(field.name) for field in fields(RatingColumns)}
        given |= {
            "labels": tuple(given["labels"] or ()),
            "eventWeights": tuple(sorted(dict(given["eventWeights"] or ()).items())),
        }
        if given["strengthCol"] or given["eventCol"]:
            given["ratingCol"] = given["strengthCol"] or "strength"
        columns = RatingColumns(**given)
        if bool(columns.eventCol) != bool(columns.eventWeights):
            raise R4tingsError("eventCol and eventWeights go together: --event-col NAME --event-weights view=1,buy=5.")
        if columns.strengths and (columns.implicit or columns.labels):
            raise R4tingsError("Strengths and events cannot also be implicit or have labels. Choose one kind of input.")
        return columns

    @property
    def ids(self) -> list[str]:
        """The user and the item column."""
        return [self.userCol, self.itemCol]

    @property
    def names(self) -> list[str]:
        """The ids, and the values unless there are none."""
        return self.ids if self.implicit else [*self.ids, self.ratingCol]

    @property
    def time(self) -> str:
        """The column of times, if there is one."""
        return self.timestampCol or "timestamp"

    @property
    def strengths(self) -> bool:
        """Whether a row says how much an item was used, so that repeats add up."""
        return bool(self.strengthCol or self.eventCol)

    @property
    def rated(self) -> bool:
        """Whether a row says how much an item was liked, so that ratings can be predicted."""
        return not (self.implicit or self.strengths)


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    """See `RatingCleaner`."""

    repeats: str | None = None
    max_per_user: int | None = None
    min_per_user: int
    min_per_item: int
    seed: int
    num_blocks: int | None = None


@dataclass(frozen=True, kw_only=True)
class Normalizing:
    """See `RatingNormalizer`: `normalization` makes the column `output_col` from `rating_col`."""

    normalization: Normalization
    rating_col: str
    output_col: str
    num_blocks: int | None = None

    @staticmethod
    def of(params: Mapping[str, Any]) -> "Normalizing":
        """From a stage's Params."""
        return from_params(Normalizing, params, normalization=from_params(Normalization, params))


@dataclass(frozen=True, kw_only=True)
class Clustering:
    """See `NeighborClusterer`."""

    group: Group
    rating_col: str
    output_col: str
    num_clusters: int | None = None
    num_probes: int
    max_iter: int
    seed: int
    num_blocks: int | None = None


@dataclass(frozen=True, kw_only=True)
class Measuring:
    """What every measurer has. Its subclasses are the three ways to find neighbors."""

    group: Group
    rating_col: str
    output_col: str
    ids: Sequence[Any] | None = None
    min_similarity: float | None = None
    max_neighbors: int | None = None
    cluster_col: str | None = None
    num_blocks: int | None = None
    force: bool


@dataclass(frozen=True, kw_only=True)
class Reducing(Measuring):
    """See `LatentSimilarityMeasurer`."""

    max_neighbors: int
    method: LatentMethod
    rank: int
    fill: Fill
    max_iter: int
    seed: int


@dataclass(frozen=True, kw_only=True)
class Regressing(Measuring):
    """See `RegressionSimilarityMeasurer`."""

    max_neighbors: int
    reg_param: float


@dataclass(frozen=True, kw_only=True)
class Predicting:
    """See `NeighborPredictor`. With a `user_share` and a `joint_share` it is a `UnifiedPredictor`."""

    settings: Settings
    bias_damping: float
    bias_passes: int
    similarity_col: str | None = None
    output_col: str
    top_n: int | None = None
    rank_for: Group
    ids: Sequence[Any] | None = None
    allowed_items: Sequence[Any] | None = None
    blocked_items: Sequence[Any] | None = None
    exclude_seen: bool = True
    percentiles: bool | None = None
    value_floor: float = 0.25
    half_life: str | None = None
    trend_half_life: str | None = None
    user_share: float | None = None
    joint_share: float = 0.0
    num_blocks: int | None = None
    force: bool

    @staticmethod
    def of(params: Mapping[str, Any]) -> "Predicting":
        """From a stage's Params."""
        settings = from_params(Settings, params, min_neighbors=params.get("minNeighbors") or min(2, params["k"]))
        allowed, blocked = (
            [ids for name in (rule, f"{rule}Items") if isinstance(ids := params.get(name), list)]
            for rule in ("allowed", "blocked")
        )
        lists = {
            "allowed_items": sorted(set(allowed[0]) & set(allowed[1])) if allowed[1:] else next(iter(allowed), None),
            "blocked_items": [one for ids in blocked for one in ids],
        }
        return from_params(Predicting, params, settings=settings, **lists)

    @property
    def shares(self) -> tuple[float, float, float] | None:
        """For a unified predictor, the shares of similar users, similar items, and both."""
        if self.user_share is None:
            return None
        return (
            (1 - self.joint_share) * self.user_share,
            (1 - self.joint_share) * (1 - self.user_share),
            self.joint_share,
        )
