"""A function under construction, with structured loops.

A Python `for` over a range unrolls; one over `Builder.loop` runs once, and is a loop at run time.
Each pure operation is emitted once, in the outermost loop where its arguments exist. That shares
repeated work and hoists invariant work, so the IR needs no optimization passes.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeAlias

from llvmlite import ir

from circlet.pal.compiler.llvm.internals import Cursor, add_attributes, spelled_constant

IR: TypeAlias = Any
"""An llvmlite value."""
Type: TypeAlias = Any

I1, I8, I16, I32, I64 = map(ir.IntType, (1, 8, 16, 32, 64))
F16 = ir.HalfType()
F32, F64, POINTER, VOID = ir.FloatType(), ir.DoubleType(), ir.PointerType(), ir.VoidType()
SCALARS = {"i1": I1, "i8": I8, "i16": I16, "i32": I32, "i64": I64, "f32": F32, "f64": F64}
NULL = ir.Constant(POINTER, None)


def element(value: IR) -> Type:
    return value.type.element


def bits(scalar: Type) -> int:
    return 32 if scalar is F32 else 64 if scalar is F64 else int(scalar.width)


def is_float(scalar: Type) -> bool:
    return scalar is F32 or scalar is F64


@cache
def vector(scalar: Type, lanes: int) -> Type:
    return ir.VectorType(scalar, lanes)


def suffix(kind: Type) -> str:
    """How an overloaded intrinsic names a vector type."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def _text(scalar: Type, number: float) -> str:
    if is_float(scalar):
        return f"0x{struct.unpack('<Q', struct.pack('<d', number))[0]:016X}"
    width = bits(scalar)
    half = 2 ** (width - 1)
    return str(int(number) & 1 if width == 1 else (int(number) + half) % 2**width - half)


_formatted = lru_cache(4096)(spelled_constant)


def const(kind: Type, number: float) -> IR:
    """A scalar, or a vector with `number` in every lane."""
    if isinstance(kind, ir.VectorType):
        return _formatted(kind, f"splat ({kind.element} {_text(kind.element, number)})")
    return _formatted(kind, _text(kind, number))


@lru_cache(1024)
def const_lanes(scalar: Type, numbers: tuple[int | None, ...]) -> IR:
    """A vector of integers; None is a lane that does not matter."""
    name = str(scalar)
    lanes = ", ".join([f"{name} {'poison' if number is None else number}" for number in numbers])
    return _formatted(vector(scalar, len(numbers)), f"<{lanes}>")


def poison(kind: Type) -> IR:
    return _formatted(kind, "poison")


@dataclass
class _Scope:
    cursor: Any
    known: dict[tuple[Any, ...], tuple[IR, Any]] = field(default_factory=dict)


class Builder:
    index: Type = I64
    """The type of loop indices and strides, as wide as a pointer."""

    def __init__(self, module: Any, name: str, result: Type, parameters: Sequence[Type]) -> None:
        self.module = module
        self.function = ir.Function(module, ir.FunctionType(result, parameters), name)
        # Without the first, LLVM may halve 512-bit vectors.
        add_attributes(self.function, '"min-legal-vector-width"="512"', "nounwind")
        self.args = self.function.args
        self._scopes = [_Scope(Cursor(self.function.append_basic_block()))]

    @property
    def _cursor(self) -> Any:
        return self._scopes[-1].cursor

    def effect(self, operation: str, *args: Any, **options: Any) -> IR:
        """An `IRBuilder` operation, exactly here."""
        result = getattr(self._cursor, operation)(*args, **options)
        result.level = len(self._scopes) - 1
        return result

    def pure(self, operation: str, *args: Any, pinned: bool = False, **options: Any) -> IR:
        """An `IRBuilder` operation that depends on its arguments alone. `pinned` keeps it in this loop."""
        flat = (*args[:-1], *args[-1]) if type(args[-1]) is list else args
        level, innermost = 0, len(self._scopes) - 1
        for arg in flat:
            if (own := getattr(arg, "level", 0)) > level:
                level = own
        level = innermost if pinned or level > innermost else level
        key = (operation, *map(id, flat), *map(id, options.values()))
        scope = self._scopes[level]
        if key not in scope.known:
            result = getattr(scope.cursor, operation)(*args, **options)
            if result is not flat[0]:  # as it is for a cast to the same type
                result.level = level
            scope.known[key] = result, flat  # the arguments stay alive, so their ids stay theirs
        return scope.known[key][0]

    def declare(self, name: str, result: Type, args: Sequence[IR]) -> IR:
        return self.module.globals.get(name) or ir.Function(
            self.module, ir.FunctionType(result, [arg.type for arg in args]), name
        )

    def intrinsic(self, name: str, result: Type, *args: IR, pinned: bool = False) -> IR:
        return self.pure("call", self.declare(name, result, args), list(args), pinned=pinned)

    def call(self, name: str, result: Type, *args: IR) -> IR:
        return self.effect("call", self.declare(name, result, args), args)

    def advance(self, pointer: IR, scalar: Type, count: IR | int) -> IR:
        """The address `count` elements on."""
        if isinstance(count, int):
            if not count:
                return pointer
            count = const(self.index, count)
        return self.pure("gep", pointer, [count], source_etype=scalar)

    def advance_by(self, pointer: IR, scalar: Type, index: IR, stride: IR | int) -> IR:
        """The address `index` strides on."""
        factor = const(self.index, stride) if isinstance(stride, int) else stride
        return self.advance(pointer, scalar, self.pure("mul", index, factor))

    def read(self, pointer: IR, kind: Type, pinned: bool = False) -> IR:
        """A load of memory that this function does not change first."""
        return self.pure("load", pointer, pinned=pinned, typ=kind, align=1)

    def fetch(self, pointer: IR, kind: Type, alignment: int) -> IR:
        """A load that LLVM neither moves nor shares, where registers are too few to keep its value."""
        return self.effect("load_volatile", pointer, kind, alignment)

    def pin(self, value: IR, register: str | None = None) -> IR:
        """`value`, here and in that register. Empty assembly emits nothing, and needs no assembler."""
        constraints = f"={{{register}}},0" if register else "=r,0"
        return self.effect("asm", ir.FunctionType(value.type, [value.type]), "", constraints, [value], True)

    def touch(self, values: Sequence[IR]) -> None:
        """Have all of `values` in scalar registers here."""
        kind = ir.FunctionType(VOID, [value.type for value in values])
        self.effect("asm", kind, "", ",".join("r" * len(values)), values, True)

    def reserve(self, kind: Type, count: int) -> IR:
        """Room on the stack. Call it outside any loop."""
        room = self.effect("alloca", kind, count)
        room.type = POINTER
        return room

    def write(self, value: IR, pointer: IR) -> None:
        self.effect("store", value, pointer, align=1)

    def loop(
        self, stop: IR | int, step: int = 1, start: IR | int = 0, carry: list[IR] | None = None
    ) -> Iterator[IR]:
        """Yields the index of a loop at run time. Update `carry` in place to pass values round it."""
        carry = [] if carry is None else carry
        is_certain = isinstance(start, int) and isinstance(stop, int) and start < stop
        start, stop = (const(self.index, end) if isinstance(end, int) else end for end in (start, stop))
        before, initial = self._cursor.block, list(carry)
        is_entered = None if is_certain else lambda: self._cursor.icmp_signed("<", start, stop)
        with self._scope(is_entered) as (body, after):
            index, *phis = (self._phi([(value, before)]) for value in (start, *carry))
            carry[:] = phis
            yield index
            following = self._cursor.add(index, const(self.index, step), flags=["nsw"])
            self._cursor.cbranch(self._goes_on(index, following, stop), body, after)
            last = self._cursor.block
        for phi, value in zip((index, *phis), (following, *carry), strict=True):
            phi.add_incoming(value, last)
        if not is_certain:
            carry[:] = [self._phi([(a, before), (b, last)]) for a, b in zip(initial, carry, strict=True)]

    def set_bits(self, mask: IR, carry: list[IR]) -> Iterator[IR]:
        """A loop like `loop`, over the positions of the set bits of an i64 that has some, lowest first."""
        before = self._cursor.block
        with self._scope() as (body, after):
            left, *phis = (self._phi([(value, before)]) for value in (mask, *carry))
            carry[:] = phis
            yield self.intrinsic("llvm.cttz.i64", I64, left, const(I1, 1))
            inner = self._cursor
            following = inner.and_(left, inner.sub(left, const(I64, 1)))
            inner.cbranch(inner.icmp_signed("!=", following, const(I64, 0)), body, after)
        for phi, value in zip((left, *phis), (following, *carry), strict=True):
            phi.add_incoming(value, inner.block)

    @contextmanager
    def when(self, condition: IR) -> Iterator[None]:
        """A block that runs only if `condition` holds. It may return."""
        with self._scope(lambda: condition) as (_, after):
            yield
            if not self._cursor.block.is_terminated:
                self._cursor.branch(after)

    @contextmanager
    def until(self) -> Iterator[Callable[[IR], None]]:
        """A loop, and a function that leaves it unless a condition holds. Its body may return."""

        def leave_unless(condition: IR) -> None:
            with self.when(self.pure("not_", condition)):
                self.effect("branch", after)

        with self._scope() as (body, after):
            yield leave_unless
            self._cursor.branch(body)

    @contextmanager
    def _scope(self, condition: Callable[[], IR] | None = None) -> Iterator[tuple[Any, Any]]:
        """Emit into a new block, which runs if any `condition` holds. Gives it and the block after it."""
        outer = self._cursor
        body, after = outer.append_basic_block(), outer.append_basic_block()
        # What is hoisted meanwhile goes before this branch.
        outer.position_before(outer.cbranch(condition(), body, after) if condition else outer.branch(body))
        self._scopes.append(_Scope(Cursor(body)))
        yield body, after
        self._scopes.pop()
        outer.position_at_end(after)

    def _goes_on(self, index: IR, following: IR, stop: IR) -> IR:
        """Whether the loop of `index` has another turn."""
        return self._cursor.icmp_signed("<", following, stop)

    def _phi(self, sources: Sequence[tuple[IR, Any]]) -> IR:
        phi = self.effect("phi", sources[0][0].type)
        for value, block in sources:
            phi.add_incoming(value, block)
        return phi
