"""Arithmetic recorded as a tree, so that one formula compiles to scalar and to SIMD code.

A measure's functions are called once, on `Value`s. What they compute is recorded as a `Node`:
a number, the name of a variable, or a tuple of an operation's name and its operands.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import ROUNDING

Node: TypeAlias = float | str | tuple[Any, ...]
Operand: TypeAlias = "Value | float"

NUMPY: Mapping[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "if_less": lambda a, b, then, otherwise: np.where(a < b, then, otherwise),
}


@dataclass(frozen=True)
class Value:
    """A number inside a measure's formula. It supports `+ - * /`, `abs` and this module's functions."""

    node: Node

    def __add__(self, other: Operand) -> "Value":
        return _apply("add", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return _apply("subtract", self, other)

    def __rsub__(self, other: float) -> "Value":
        return _apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Value":
        return _apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return _apply("divide", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return _apply("divide", other, self)

    def __neg__(self) -> "Value":
        return 0 - self

    def __abs__(self) -> "Value":
        return _apply("abs", self)

    def __bool__(self) -> bool:
        raise R4tingsError("A measure's formula cannot branch. Use if_less, minimum or maximum.")

    __radd__ = __add__
    __rmul__ = __mul__


def sqrt(value: Operand) -> Value:
    """The square root."""
    return _apply("sqrt", value)


def if_less(a: Operand, b: Operand, then: Operand, otherwise: Operand) -> Value:
    """`then` where a < b, and `otherwise` elsewhere."""
    return _apply("if_less", a, b, then, otherwise)


def minimum(a: Operand, b: Operand) -> Value:
    """The smaller of the two; NaN if `a` is."""
    return if_less(b, a, b, a)


def maximum(a: Operand, b: Operand) -> Value:
    """The larger of the two; NaN if `a` is."""
    return if_less(a, b, b, a)


def snap(value: Value, scale: Operand) -> Value:
    """`value`, or exactly 0 if it is only the rounding error of numbers as large as `scale`."""
    return if_less(abs(value), ROUNDING * scale, 0, value)


def is_always_finite(node: Node) -> bool:
    """Whether a tree is finite wherever its variables are: it divides by nothing and takes no root."""
    if not isinstance(node, tuple):
        return isinstance(node, str) or bool(np.isfinite(node))
    return node[0] not in ("divide", "sqrt") and all(map(is_always_finite, node[1:]))


def node_of(operand: Operand) -> Node:
    """The tree of a value or of a plain number."""
    return operand.node if isinstance(operand, Value) else float(operand)


def evaluate(node: Node, leaf: Callable[[Any], Any], operate: Callable[..., Any]) -> Any:
    """Work a tree out, from `leaf(number or name)` and `operate(name, *operands)`."""
    known: dict[Node, Any] = {}

    def visit(part: Node) -> Any:
        if part not in known:
            is_leaf = not isinstance(part, tuple)
            known[part] = leaf(part) if is_leaf else operate(part[0], *map(visit, part[1:]))  # type: ignore[index]
        return known[part]

    return visit(node)


def substitute(value: Value, **variables: Operand) -> Value:
    """`value` with these variables replaced, simplified."""
    replaced: Value = evaluate(value.node, lambda leaf: Value(node_of(variables.get(leaf, Value(leaf)))), _apply)
    return replaced


def _apply(operation: str, *operands: Operand) -> Value:
    """Record an operation. Terms that cancel are dropped, which spares the kernel their sums."""
    nodes = tuple(map(node_of, operands))
    if all(isinstance(node, float) for node in nodes):
        with np.errstate(all="ignore"):
            return Value(float(NUMPY[operation](*nodes)))
    match operation, *nodes:
        case ("multiply", 0, _) | ("multiply", _, 0):
            return Value(0.0)
        case ("multiply", 1, a) | ("multiply", a, 1) | ("add", 0, a) | ("add", a, 0) | ("subtract", a, 0):
            return Value(a)
        case ("subtract", a, b) if a == b:
            return Value(0.0)
        case ("subtract", ("add", a, b), c) if a == c:
            return Value(b)
        case ("multiply", ("multiply", "x", "y"), "weight"):  # y and the weight are the same in every lane
            return Value(("multiply", "x", ("multiply", "y", "weight")))
        case ("abs", ("subtract", 0, a)):
            return abs(Value(a))
        case ("multiply", ("subtract", 0, a), ("subtract", 0, b)):
            return Value(a) * Value(b)
    return Value((operation, *nodes))
