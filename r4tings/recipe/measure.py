"""A measure that is a few sums over ratings and a closing formula, and the step that compares members by it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from r4tings.choices import Group
from r4tings.errors import R4tingsError
from r4tings.kernels.core.arrays import Floats
from r4tings.kernels.core.matrix import AnyMatrix, Block, Matrix
from r4tings.kernels.core.sparse import Sparse
from r4tings.kernels.core.top_k import ALL
from r4tings.kernels.normalize.normalization import Normalization
from r4tings.kernels.simd.expression import (
    NUMPY,
    Node,
    Operand,
    Value,
    if_less,
    maximum,
    minimum,
    node_of,
    snap,
    sqrt,
    substitute,
)
from r4tings.kernels.simd.formula import Formula, Rules, X, Y
from r4tings.kernels.similarity.comparison import Comparison
from r4tings.recipe.steps import Measuring


@dataclass(frozen=True)
class Measure:
    """A measure as data, so that a saved model can compute it without the class that defined it.

    `terms` are trees in `x` and `y`, and `close` is a tree in their sums `t0`, `t1`, ... Before they are compared,
    values lose the mean of the group `centering`, and must be 0 or 1 if the measure is `binary`.
    """

    name: str
    terms: tuple[Node, ...]
    close: Node
    centering: Group | None = None
    binary: bool = False

    @staticmethod
    def trace(
        name: str, terms: Callable[[Value, Value], Sequence[Operand]], close: Callable[..., Operand], **more: Any
    ) -> "Measure":
        """Record what a measure's two functions compute."""
        trees = tuple(map(node_of, terms(X, Y)))
        return Measure(name, trees, node_of(close(*(Value(f"t{n}") for n in range(len(trees))))), **more)

    @staticmethod
    def parse(text: str) -> "Measure":
        """The measure that `text` gave."""

        def tree(node: Any, variables: Sequence[str]) -> Node:
            if isinstance(node, list) and node[0] in NUMPY:
                return (node[0], *(tree(operand, variables) for operand in node[1:]))
            return str(node) if node in variables else float(node)

        name, terms, close, centering, binary = json.loads(text)
        summed, sums = tuple(tree(term, ("x", "y")) for term in terms), [f"t{n}" for n in range(len(terms))]
        return Measure(name, summed, tree(close, sums), centering and Group(centering), binary)

    def text(self) -> str:
        """This measure as one string."""
        return json.dumps([self.name, self.terms, self.close, self.centering, self.binary])

    def formula(self, impute_zero: bool, weighted: bool) -> Formula:
        """What the kernels compile."""
        return Formula.trace(
            lambda x, y: [substitute(Value(term), x=x, y=y) for term in self.terms],
            lambda *sums: substitute(Value(self.close), **{f"t{n}": total for n, total in enumerate(sums)}),
            impute_zero,
            weighted,
        )

    def prepare(self, values: AnyMatrix) -> AnyMatrix:
        """The values to compare: checked and centered."""
        if self.binary and (other := values.fold(_not_binary, lambda parts: max(parts))):
            raise R4tingsError(
                f"{self.name} compares values of 0 and 1, but found {other[0]:g}. Normalize with "
                "method binary_threshold and a threshold first, set implicit=True, or use ExtendedJaccard."
            )
        return Normalization(group=self.centering)(values) if self.centering else values


def cosine(xy: Value, xx: Value, yy: Value) -> Value:
    """Σxy / √(Σx² Σy²), with rounding error kept from passing 1 or giving 0 a sign."""
    norms = xx * yy
    return if_less(0, norms, minimum(maximum(snap(xy / sqrt(norms), 1), -1), 1), float("nan"))


COSINE = Measure.trace("cosine", lambda x, y: (x * y, x * x, y * y), cosine)
DOT_PRODUCT = Measure.trace("dot product", lambda x, y: (x * y,), lambda total: total)


@dataclass(frozen=True, kw_only=True)
class Comparing(Measuring):
    """See `SimilarityMeasurer`. `prepare` is the measure's own, unless its class overrides that."""

    measure: Measure
    prepare: Callable[[Any], Any] = field(repr=False)
    impute_zero: bool = False
    idf: bool = False
    min_support: int | None = None
    significance: float | None = None
    shrinkage: float = 0.0
    cut_shrinkage: float = 100.0

    @staticmethod
    def plain(measure: Measure, within: Measuring, **options: Any) -> "Comparing":
        """A comparison that is part of the step `within`. It takes that step's group, blocks and limits."""
        shared = {name: getattr(within, name) for name in ("group", "rating_col", "output_col", "num_blocks", "force")}
        return Comparing(measure=measure, prepare=measure.prepare, **shared | options)

    def search(self, weighted: bool = False) -> Comparison:
        """The measure as the kernels run it. Coordinates count unequally if `weighted`, or by `idf`."""
        shrunk = self.significance or self.shrinkage
        rules = Rules(
            float((1 if self.impute_zero else 2) if self.min_support is None else self.min_support),
            self.significance or 1.0,
            self.shrinkage,
            Rules().min_similarity if self.min_similarity is None else self.min_similarity,
            self.cut_shrinkage if self.max_neighbors and not self.impute_zero and not shrunk else 0.0,
        )
        return Comparison(
            self.measure.formula(self.impute_zero, weighted or self.idf), rules, self.max_neighbors or ALL
        )

    def weights(self, values: Matrix) -> Callable[[Sparse], Floats] | None:
        """With `idf`, what gives each row of a block of `values` its weight: log(members / members who have it)."""
        if not self.idf:
            return None
        members = max(np.count_nonzero(values.summary.columns.count), 1)
        return lambda block: np.log(members / np.maximum(block.lengths, 1))


@dataclass(frozen=True, kw_only=True)
class Learning(Comparing):
    """See `LearnedSimilarityMeasurer`. What it has as a comparison describes its `similarity` column."""

    reg_param: float
    dropout: float
    activity_exponent: float
    value_floor: float
    half_life: str | None = None


def _not_binary(block: Block) -> list[float]:
    values = block.entries.values
    others = values[(values != 0) & (values != 1)]
    return [others.max()] if len(others) else []
