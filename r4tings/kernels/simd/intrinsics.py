"""Numba intrinsics that run a formula on several pairs at once, one in each SIMD lane."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox

from r4tings.kernels.simd.expression import Node, evaluate

ABSENT = -0.0
"""Stands for no rating. It multiplies like 0, and its sign bit tells it from a rating of 0."""

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)


@dataclass(frozen=True)
class Program:
    """Terms to sum and results to close with, `width` lanes at a time. Kernels compile once for each."""

    width: int
    terms: tuple[Node, ...]
    results: tuple[Node, ...] = ()

    @cached_property
    def digest(self) -> str:
        """A name that only equal programs share."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]


@cache
def most_lanes(terms: int) -> int:
    """The most lanes whose sums of this many terms leave a quarter of the processor's vector registers free."""
    doubles = 256 if binding.get_host_cpu_features().get("avx512f") else 64
    return next((lanes for lanes in (32, 16) if lanes * terms <= doubles * 3 // 4), 8)


class _ProgramType(types.Dummy):  # type: ignore[misc]
    def __init__(self, program: Program) -> None:
        self.program = program
        super().__init__(f"program_{program.digest}")


class _SumsType(types.Type):  # type: ignore[misc]
    """A vector of running sums for each term, held in registers."""

    def __init__(self, program: Program) -> None:
        self.layout = ir.ArrayType(ir.VectorType(_DOUBLE, program.width), len(program.terms))
        super().__init__(f"sums_{len(program.terms)}x{program.width}")


typeof_impl.register(Program)(lambda program, _: _ProgramType(program))
register_model(_ProgramType)(models.OpaqueModel)
register_model(_SumsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.layout))
unbox(_ProgramType)(lambda _kind, _object, c: NativeValue(c.context.get_dummy_value()))


class _Emitter:
    """Writes the instructions of one intrinsic call."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> None:
        self.builder = builder
        self.program: Program = signature.args[0].program
        self.width = self.program.width
        self.vector = ir.VectorType(_DOUBLE, self.width)
        self.args = []
        for kind, value in zip(signature.args[1:], args[1:], strict=True):
            if isinstance(kind, types.Array):
                value = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.Integer):
                value = context.cast(builder, value, kind, types.int64)
            self.args.append(value)

    def _address(self, data: Any, at: Any, ahead: int) -> Any:
        start = self.builder.gep(data, [self.builder.add(at, _INT64(ahead))])
        return self.builder.bitcast(start, self.vector.as_pointer())

    def load(self, data: Any, at: Any, vectors_ahead: int = 0) -> Any:
        return self.builder.load(self._address(data, at, vectors_ahead * self.width), align=8)

    def store(self, value: Any, data: Any, at: Any, vectors_ahead: int) -> None:
        self.builder.store(value, self._address(data, at, vectors_ahead * self.width), align=8)

    def spread(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.vector(ir.Undefined), scalar, _INT32(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INT32, self.width)(None))

    def spread_from(self, data: Any, at: Any, ahead: int) -> Any:
        return self.spread(self.builder.load(self.builder.gep(data, [self.builder.add(at, _INT64(ahead))])))

    def sums(self, vectors: Sequence[Any]) -> Any:
        return cgutils.pack_array(self.builder, vectors, self.vector)

    def compute(self, node: Node, variable: Callable[[str], Any]) -> Any:
        def leaf(part: float | str) -> Any:
            return variable(part) if isinstance(part, str) else self.spread(_DOUBLE(part))

        return evaluate(node, leaf, self._operate)

    def _operate(self, operation: str, *operands: Any) -> Any:
        builder = self.builder
        if operation == "if_less":
            return builder.select(builder.fcmp_ordered("<", *operands[:2]), *operands[2:])
        if operation in ("abs", "sqrt"):
            name = f"llvm.{operation.replace('abs', 'fabs')}.v{self.width}f64"
            function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(self.vector, [self.vector]), name)
            return builder.call(function, operands)
        if operation == "multiply":
            return builder.fmul(*operands, flags=["contract"])
        return {"add": builder.fadd, "subtract": builder.fsub, "divide": builder.fdiv}[operation](*operands)


def _define(returns: Any, kinds: Sequence[Any], emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        emitter = _Emitter(context, builder, signature, args)
        result = emit(emitter, *emitter.args)
        return context.get_dummy_value() if result is None else result

    return returns(*kinds), generate


_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


@_intrinsic
def width_of(_: Any, program: Any) -> Any:
    """The program's lanes, as a constant."""
    return _define(types.int64, [program], lambda e: _INT64(e.width))


@_intrinsic
def size_of(_: Any, program: Any) -> Any:
    """How many numbers its sums take up, as a constant."""
    return _define(types.int64, [program], lambda e: _INT64(e.width * len(e.program.terms)))


@_intrinsic
def no_sums(_: Any, program: Any) -> Any:
    """Sums of zero."""
    kind = _SumsType(program.program)
    return _define(kind, [program], lambda _: kind.layout(None))


@_intrinsic
def load_sums(_: Any, program: Any, array: Any, at: Any) -> Any:
    """The sums stored at `array[at:]`."""

    def emit(e: _Emitter, data: Any, start: Any) -> Any:
        return e.sums([e.load(data, start, n) for n in range(len(e.program.terms))])

    return _define(_SumsType(program.program), [program, array, at], emit)


@_intrinsic
def store_sums(_: Any, program: Any, array: Any, at: Any, sums: Any) -> Any:
    """Store sums at `array[at:]`."""

    def emit(e: _Emitter, data: Any, start: Any, vectors: Any) -> None:
        for n in range(len(e.program.terms)):
            e.store(e.builder.extract_value(vectors, n), data, start, n)

    return _define(types.none, [program, array, at, sums], emit)


@_intrinsic
def add_terms(_: Any, program: Any, sums: Any, xs: Any, at: Any, y: Any, weight: Any) -> Any:
    """The sums plus the terms of one rating `y` against the lanes' ratings at `xs[at:]`."""

    def emit(e: _Emitter, vectors: Any, data: Any, start: Any, rating: Any, factor: Any) -> Any:
        x, both = e.load(data, start), e.spread(_DOUBLE(1))
        if e.width > 1:
            bits = ir.VectorType(_INT64, e.width)
            rated = e.builder.icmp_signed(
                "!=", e.builder.bitcast(x, bits), e.builder.bitcast(e.spread(_DOUBLE(ABSENT)), bits)
            )
            both = e.builder.select(rated, both, e.vector(None))
        variables = {"x": x, "y": e.spread(rating), "both": both, "weight": e.spread(factor)}
        terms = [e.compute(term, variables.__getitem__) for term in e.program.terms]
        return e.sums(
            [
                e.builder.fadd(e.builder.extract_value(vectors, n), term, flags=["contract"])
                for n, term in enumerate(terms)
            ]
        )

    return _define(sums, [program, sums, xs, at, y, weight], emit)


@_intrinsic
def close(_: Any, program: Any, sums: Any, lanes: Any, totals: Any, at: Any, rules: Any, floor: Any, out: Any) -> Any:
    """Write each lane's results to `out`, and return a bit for each lane whose key reaches a floor.

    `lanes` holds a vector of the lanes' floors and then one for each of their totals. The other
    side's totals are at `totals[at:]`, and its floor is `floor`.
    """

    def emit(
        e: _Emitter, vectors: Any, own: Any, other: Any, start: Any, settings: Any, other_floor: Any, results: Any
    ) -> Any:
        zero = _INT64(0)
        sources: dict[str, Callable[[int], Any]] = {
            "s": lambda n: e.builder.extract_value(vectors, n),
            "a": lambda n: e.load(own, zero, n + 1),
            "b": lambda n: e.spread_from(other, start, n),
            "r": lambda n: e.spread(e.builder.extract_value(settings, n)),
        }
        values = [e.compute(node, lambda name: sources[name[0]](int(name[1:]))) for node in e.program.results]
        for n, value in enumerate(values):
            e.store(value, results, zero, n)
        reached = [e.builder.fcmp_ordered(">=", values[0], low) for low in (e.load(own, zero), e.spread(other_floor))]
        return e.builder.zext(e.builder.bitcast(e.builder.or_(*reached), ir.IntType(e.width)), _INT64)

    return _define(types.int64, [program, sums, lanes, totals, at, rules, floor, out], emit)
