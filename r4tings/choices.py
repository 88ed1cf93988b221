"""The values of every multiple-choice Param. A setter takes a member or its string, in any case."""

from enum import StrEnum, auto


class Group(StrEnum):
    """The side being compared or summarized. Only the normalizer takes `overall`."""

    USER = auto()
    ITEM = auto()
    OVERALL = auto()

    @property
    def axis(self) -> int:
        """0 for users, the rows of the rating matrix; 1 for items, its columns."""
        return int(self is Group.ITEM)


class NormalizationMethod(StrEnum):
    """How `RatingNormalizer` rescales a rating."""

    NONE = auto()
    MEAN_CENTERING = auto()
    Z_SCORE = auto()
    BASELINE = auto()
    MIN_MAX = auto()
    DECIMAL_SCALING = auto()
    BINARY_THRESHOLD = auto()


class Repeats(StrEnum):
    """How the rows of one user and item become one."""

    LATEST = auto()
    MEAN = auto()
    SUM = auto()
    MAX = auto()


class Means(StrEnum):
    """Which ratings Pearson's means are taken over."""

    ALL = auto()
    CORATED = auto()


class WeightedAverage(StrEnum):
    """How the peers' ratings become a prediction."""

    SIMPLE = auto()
    MEAN_CENTERING = auto()
    Z_SCORE = auto()
    BASELINE = auto()
    VOTE = auto()


class ColdStartStrategy(StrEnum):
    """What a cell with too few peers gets."""

    FALLBACK = auto()
    NAN = auto()
    DROP = auto()


class RankBy(StrEnum):
    """The score that orders a top-N list."""

    EVIDENCE = auto()
    PREDICTION = auto()


class LatentMethod(StrEnum):
    """The matrix whose top eigenvectors span the reduced space."""

    SVD = auto()
    PCA = auto()
    UNBIASED = auto()


class Fill(StrEnum):
    """Whose mean stands in for a missing rating: the member's (row) or the other side's (column)."""

    ROW = auto()
    COLUMN = auto()
