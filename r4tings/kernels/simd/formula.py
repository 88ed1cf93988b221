"""From a measure's two functions to the programs that the traversal runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import TIE
from r4tings.kernels.simd.expression import (
    NUMPY,
    Node,
    Operand,
    Value,
    evaluate,
    if_less,
    minimum,
    node_of,
    snap,
    substitute,
)

X, Y, BOTH, WEIGHT = Value("x"), Value("y"), Value("both"), Value("weight")


class Rules(NamedTuple):
    """What happens to every measure's value, in this order. The defaults change nothing.

    `cut` is the shrinkage by which rows are chosen for a cut table; it changes no stored value.
    """

    min_support: float = 0.0
    significance: float = 1.0
    shrinkage: float = 0.0
    min_similarity: float = -np.finfo(np.float64).max / 2
    cut: float = 0.0


@dataclass(frozen=True)
class Formula:
    """A measure as trees: the terms to sum, in `x` and `y`, and the value, in `s0`, `s1`, ...

    `totals` are summed over each member's own ratings, and the value reads them as `a0`, `a1`, ...
    for one side and `b0`, `b1`, ... for the other. The first term counts the ratings in common.
    """

    terms: tuple[Node, ...]
    totals: tuple[Node, ...]
    similarity: Node

    @staticmethod
    def trace(
        terms: Callable[[Value, Value], Sequence[Operand]],
        close: Callable[..., Operand],
        impute_zero: bool,
        weighted: bool,
    ) -> "Formula":
        """Record a measure. Only ratings in common are ever visited, so with `impute_zero` a sum is
        each side's total as if it shared nothing, plus a correction for each rating in common.
        """
        _check_symmetry(terms, close)
        weight = WEIGHT if weighted else Value(1.0)
        summed: list[Node] = [BOTH.node]
        totals: list[Node] = []

        def shared(term: Value) -> Value:
            # x is 0 where that member has no rating; a term that survives this needs the mask.
            masked = term if substitute(term, x=0).node == 0 else BOTH * term
            if isinstance(term.node, float) and not weighted:
                return term * Value("s0")
            return _slot("s", summed, masked * weight)

        def over_compared(term: Value) -> Value:
            if not impute_zero:
                return shared(term)
            only_x, only_y = substitute(term, y=0), substitute(term, x=0)
            alone = _slot("a", totals, only_x * weight) + _slot("b", totals, substitute(only_y, y=X) * weight)
            correction = shared(term - only_x - only_y)
            if 0 in (alone.node, correction.node):
                return alone + correction
            return snap(alone + correction, abs(alone))

        similarity = close(*(over_compared(Value(node_of(term))) for term in terms(X, Y)))
        return Formula(tuple(summed), tuple(totals), node_of(similarity))

    @property
    def results(self) -> tuple[Node, Node, Node]:
        """The key that orders a pair (NaN if it has no row), its stored value and its support."""
        support = Value("s0")
        rules = Rules(*(Value(f"r{n}") for n in range(len(Rules._fields))))  # type: ignore[arg-type]
        weight = minimum(support, rules.significance) * support / ((support + rules.shrinkage) * rules.significance)
        value = if_less(support, rules.min_support, 0, Value(self.similarity) * weight)
        key = if_less(0, support, value * (support / (support + rules.cut)), np.nan)
        key = if_less(rules.min_similarity + TIE * abs(rules.min_similarity), value, key, np.nan)
        return if_less(value, np.inf, key, np.nan).node, value.node, support.node


def _slot(prefix: str, slots: list[Node], term: Value) -> Value:
    """The variable that will hold the sum of `term`."""
    if term.node == 0:
        return term
    if term.node not in slots:
        slots.append(term.node)
    return Value(f"{prefix}{slots.index(term.node)}")


def _check_symmetry(terms: Callable[[Value, Value], Sequence[Operand]], close: Callable[..., Operand]) -> None:
    def work_out(operand: Operand, **variables: Any) -> Any:
        return evaluate(
            node_of(operand), lambda leaf: variables.get(leaf, leaf), lambda name, *args: NUMPY[name](*args)
        )

    def measure(x: Any, y: Any) -> Any:
        sums = (np.broadcast_to(work_out(term, x=x, y=y), x.shape).sum() for term in terms(X, Y))
        return work_out(close(*(Value(float(total)) for total in sums)))

    a, b = np.array([0.9, 0.2, 0.4, 0.75]), np.array([0.3, 0.1, 1.0, 0.5])
    with np.errstate(all="ignore"):
        if not np.isclose(measure(a, b), measure(b, a), equal_nan=True):
            raise R4tingsError(
                "A measure must be symmetric, because each pair is computed once for both "
                "directions. This one changes when x and y are swapped."
            )
