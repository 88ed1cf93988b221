"""From a measure's two functions to the programs that the traversal runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
    is_always_finite,
    minimum,
    node_of,
    substitute,
)

X, Y, BOTH, WEIGHT = Value("x"), Value("y"), Value("both"), Value("weight")
_CANCELLATION = 1e-5
"""A sum that is no more than this share of the totals behind it has lost too many digits to be trusted."""


class Rules(NamedTuple):
    """What happens to every measure's value, in this order. The defaults change nothing.

    `cut` is the shrinkage by which rows are chosen for a cut table; it changes no stored value.
    """

    min_support: float = 0.0
    significance: float = 1.0
    shrinkage: float = 0.0
    min_similarity: float = -np.finfo(np.float64).max / 2
    cut: float = 0.0

    def weight(self, support: Any) -> Any:
        """What a similarity with this support, an array of counts, is multiplied by."""
        shrunk = np.minimum(support, self.significance) * support / ((support + self.shrinkage) * self.significance)
        return np.where(support < self.min_support, 0, shrunk)


@dataclass(frozen=True)
class Formula:
    """A measure as trees: the terms to sum, in `x` and `y`, and the value, in `s0`, `s1`, ...

    `totals` are summed over each member's own ratings, and the value reads them as `a0`, `a1`, ...
    for one side and `b0`, `b1`, ... for the other. The first term counts the ratings in common.
    """

    terms: tuple[Node, ...]
    totals: tuple[Node, ...]
    similarity: Node
    doubt: Node = 0.0
    direct: "Formula | None" = None

    @staticmethod
    def trace(
        terms: Callable[[Value, Value], Sequence[Operand]],
        close: Callable[..., Operand],
        impute_zero: bool,
        weighted: bool,
    ) -> "Formula":
        """Record a measure. Only ratings in common are visited, so with `impute_zero` a sum is each side's total
        as if it shared nothing, plus a correction for each rating in common.

        Where the correction nearly cancels the totals, rounding can swallow the sum. Then `doubt` is 1, and the pair
        is summed again by the formula `direct`, over every entry that either side has.
        """
        _check_symmetry(terms, close)
        weight = WEIGHT if weighted else Value(1.0)
        summed: list[Node] = [BOTH.node]
        totals: list[Node] = []
        doubt = Value(0.0)

        def shared(term: Value) -> Value:
            # In a SIMD lane, x is 0 where that member has no rating. A term that need not then be 0 is masked.
            if isinstance(term.node, float):
                return _slot("s", summed, BOTH * term * weight) if weighted else term * Value("s0")
            vanishes = substitute(term, x=0).node == 0 and is_always_finite(term.node)
            return _slot("s", summed, (term if vanishes else if_less(0, BOTH, term, 0)) * weight)

        def over_compared(term: Value) -> Value:
            nonlocal doubt
            if not impute_zero:
                return shared(term)
            only_x, only_y = substitute(term, y=0), substitute(term, x=0)
            alone = _slot("a", totals, only_x * weight) + _slot("b", totals, substitute(only_y, y=X) * weight)
            correction = shared(term - only_x - only_y)
            if 0 not in (alone.node, correction.node) and not isinstance(term.node, float):
                doubt = if_less(_CANCELLATION * abs(alone), abs(alone + correction), doubt, 1)
            return alone + correction

        traced = [Value(node_of(term)) for term in terms(X, Y)]
        similarity = close(*map(over_compared, traced))
        formula = Formula(tuple(summed), tuple(totals), node_of(similarity))
        if doubt.node == 0:
            return formula
        sums = (Value(f"s{n + 1}") for n in range(len(traced)))
        direct = Formula((0.0, *((term * weight).node for term in traced)), (), node_of(close(*sums)))
        return replace(formula, doubt=doubt.node, direct=direct)

    @property
    def results(self) -> tuple[Node, Node, Node]:
        """The key that orders a pair, its stored value and its support.

        The key is NaN if the pair has no row, and infinite if it has to be summed again.
        """
        support = Value("s0")
        rules = Rules(*(Value(f"r{n}") for n in range(len(Rules._fields))))  # type: ignore[arg-type]
        weight = minimum(support, rules.significance) * support / ((support + rules.shrinkage) * rules.significance)
        value = if_less(support, rules.min_support, 0, Value(self.similarity) * weight)
        key = if_less(0, support, value * (support / (support + rules.cut)), np.nan)
        key = if_less(rules.min_similarity + TIE * abs(rules.min_similarity), value, key, np.nan)
        key = if_less(value, np.inf, key, np.nan)
        if self.direct:
            key = if_less(0, Value(self.doubt) * support, np.inf, key)
        return key.node, value.node, support.node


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
