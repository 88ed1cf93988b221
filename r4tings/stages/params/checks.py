"""Checks for Param values. Each returns the value as JSON can hold it, or says what it must be."""

import math
import numbers
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np


class MustBe(Exception):
    """A value was refused. The message completes "x must be ..."."""


def flag(value: Any) -> bool:
    """True or false."""
    if not isinstance(value, bool | np.bool_):
        raise MustBe("true or false")
    return bool(value)


def text(value: Any) -> str:
    """A name."""
    if not isinstance(value, str) or not value:
        raise MustBe("a name")
    return value


def number(least: float = -math.inf, *, above: float = -math.inf, most: float = math.inf) -> Callable[[Any], float]:
    """A finite number within bounds."""
    bounds = {"at least": least, "above": above, "at most": most}
    wanted = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if math.isfinite(bound))

    def check(value: Any) -> float:
        if not (is_number(value) and least <= value <= most and value > above):
            raise MustBe(f"a number, {wanted}" if wanted else "a finite number")
        return float(value)

    return check


def whole(least: int, most: int = 2**30) -> Callable[[Any], int]:
    """A whole number within bounds."""

    def check(value: Any) -> int:
        if not (is_number(value) and value == int(value) and least <= value <= most):
            raise MustBe(f"a whole number from {least} to {most:,}")
        return int(value)

    return check


def one_of(choices: Iterable[str]) -> Callable[[Any], str]:
    """A member of an enum, or its string in any case."""
    names = [str(choice) for choice in choices]

    def check(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in names:
            raise MustBe(f"one of {', '.join(names)}")
        return value.lower()

    return check


def id_list(value: Any) -> list[Any]:
    """Ids: all strings or all integers. A single id counts as a list of one."""
    given = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if all(isinstance(one, str) for one in given):
        return [str(one) for one in given]
    if all(is_number(one) and one == int(one) and -(2**63) <= one < 2**63 for one in given):
        return [int(one) for one in given]
    raise MustBe("a list of ids, all strings or all integers")


def word_list(value: Any) -> list[str]:
    """At least two distinct words."""
    words = list(value) if isinstance(value, list | tuple) else []
    if not all(isinstance(word, str) for word in words) or not 2 <= len(words) == len(set(words)):
        raise MustBe("a list of two or more distinct words, worst first")
    return words


def duration(value: Any) -> str:
    """A positive number and its unit."""
    found = re.fullmatch(r"([0-9]*\.?[0-9]+) ?([shdwy])", value.strip().lower()) if isinstance(value, str) else None
    if not found or not float(found[1]):
        raise MustBe("a duration with its unit (s, h, d, w or y), such as 30d")
    return found[1] + found[2]


def weights(value: Any) -> dict[str, float]:
    """A number for each of some names."""
    try:
        given = {str(name): weight for name, weight in dict(value).items()}
    except (TypeError, ValueError):
        given = {}
    if not given or not all(map(is_number, given.values())):
        raise MustBe('a number for each kind of event, such as {"view": 1, "buy": 5}')
    return {name: float(weight) for name, weight in given.items()}


def frame_or_path(value: Any) -> Any:
    """A DataFrame, or the path of a parquet file or folder."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if not hasattr(value, "sparkSession"):
        raise MustBe("a Spark DataFrame or a parquet path")
    return value


def ids_or_frame(value: Any) -> Any:
    """A list of ids, a DataFrame, or the path of a parquet file or folder."""
    try:
        return frame_or_path(value)
    except MustBe:
        if not isinstance(value, Iterable):
            raise MustBe("a list of ids, a Spark DataFrame or a parquet path") from None
        return id_list(value)


def is_number(value: Any) -> bool:
    """Whether this is a finite real number, of any type but bool."""
    return isinstance(value, numbers.Number) and not isinstance(value, bool | complex) and math.isfinite(value)  # type: ignore[arg-type]
