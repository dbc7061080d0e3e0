"""Generic routines: one vector at a time, with nearly every number an argument.

They are small and layers share them, so a whole network compiles in a fraction of the time. They give the
bytes of specialized ones, several times more slowly, which a short run does not notice.
"""

from __future__ import annotations

from collections.abc import Sequence

from circlet.pal.compiler.assembly import Assembly, Axis, Call, Command, numbers_of
from circlet.pal.compiler.cpu.costs import cycles
from circlet.pal.compiler.cpu.tiling import choose_tile
from circlet.pal.compiler.lowering.instruction_selection import parameter_word
from circlet.pal.compiler.routine import OUT, WEIGHTS, Access, Instruction, Method, Multiply, Tile, X
from circlet.pal.compiler.target import Target
from circlet.pal.ir.operations import Op

_OUTER_AXES, _DEPTH_AXES = 2, 2
"""Routines are padded to so many, so that calls with fewer share them."""
_TILE_AXES = 2
"""The further outer axes of a transform."""
_DOT_ROWS, _LONG_DOT_CYCLES = 4, 150_000
"""A long dot takes so many rows together where they divide evenly, since one sum alone waits for itself."""
_WEIGHTED_TAPS = (
    Instruction(Op.LOAD, "i32", (), X),
    Instruction(Op.LOAD, "i32", (), WEIGHTS),
    Instruction(Op.MULTIPLY, "i32", (0, 1)),
    Instruction(Op.REDUCE, "i32", (2,), 0),
)


def make_generic(assembly: Assembly, target: Target) -> Assembly:
    """`assembly`, which has no symbols, with generic routines."""
    return assembly.with_calls(lambda call: _generic_calls(_without_literals(call), target))


def _generic_calls(call: Call, target: Target) -> list[Command]:
    routine, axes = call.routine, call.axes
    (*outer, columns), depth = axes[: routine.kept], axes[routine.kept :]
    if routine.method is Method.DOT and routine.is_packed:
        return _dot_calls(call, outer, columns, depth)
    if routine.method is Method.DEPTHWISE:
        routine = routine._replace(method=Method.REDUCE, inner=_WEIGHTED_TAPS, reduction="sum", multiply=None)
    elif routine.method is Method.TRANSFORM:
        routine = routine._replace(method=Method.REDUCE)
    elif routine.method not in (Method.MAP, Method.REDUCE):
        return [call._replace(routine=routine._replace(tile=choose_tile(routine, target)))]
    call = call._replace(routine=routine)
    if any(stride not in (0, 1) for stride in columns.strides):
        # A vector would be gathered lane by lane, which takes more code and no less time.
        single = Axis(1, (0,) * len(columns.strides))
        return [_over(call, [*outer, columns], single, depth, 1, routine.lanes)]
    return [_over(call, outer, columns, depth, None, routine.lanes)]


def _without_literals(call: Call) -> Call:
    parameters: list[int] = []

    def as_parameter(instruction: Instruction) -> Instruction:
        op, kind, _, detail = instruction
        if op not in (Op.LITERAL, Op.PARAMETER) or kind == "i1":
            return instruction
        parameters.append(call.parameters[detail] if op is Op.PARAMETER else parameter_word(detail, kind))
        return Instruction(Op.PARAMETER, kind, (), len(parameters) - 1)

    value, inner = (tuple(map(as_parameter, formula)) for formula in (call.routine.value, call.routine.inner))
    routine = call.routine._replace(value=value, inner=inner, parameters=len(parameters))
    return call._replace(routine=routine, parameters=tuple(parameters))


def _dot_calls(call: Call, outer: list[Axis], columns: Axis, depth: list[Axis]) -> list[Command]:
    """A packed dot as up to three calls: whole panels, the last panel's whole vectors, and the rest."""
    routine = call.routine
    panel, width = routine.panel, routine.lanes // routine.split_k
    chains = routine.chains if routine.multiply is Multiply.FLOAT else 1
    call = call._replace(routine=routine._replace(panel=width, chains=chains))
    inside = tuple(routine.split_k if operand == WEIGHTS else s for operand, s in enumerate(columns.strides))
    panels, left = divmod(columns.extent, panel)
    vectors, rest = divmod(left, width)
    calls: list[Command] = []
    for first_panel, first_vector, panel_count, vector_count, lanes in (
        (0, 0, panels, panel // width, width),
        (panels, 0, 1, vectors, width),
        (panels, vectors, 1, 1, rest),
    ):
        if panel_count and vector_count and lanes:
            by_panel = Axis(panel_count, tuple(panel * stride for stride in columns.strides))
            by_vector = Axis(vector_count, tuple(width * stride for stride in inside))
            part = _over(call, outer, Axis(lanes, inside), depth, lanes, width, [by_panel, by_vector])
            pairs = zip(by_panel.strides, by_vector.strides, strict=True)
            calls.append(part.shifted([first_panel * a + first_vector * b for a, b in pairs]))
    return calls


def _over(
    call: Call,
    outer: list[Axis],
    columns: Axis,
    depth: list[Axis],
    fixed_columns: int | None,
    width: int,
    blocks: Sequence[Axis] = (),
) -> Call:
    """The call on these axes. `blocks` are further axes of columns, outside all the others.

    Its routine knows only which operands are contiguous along the columns, and which move with them alone.
    """
    routine, unit = call.routine, Axis(1, (0,) * len(columns.strides))
    outer = [axis for axis in outer if axis.extent > 1]
    outer = [unit] * (_OUTER_AXES + _TILE_AXES * bool(routine.stages) - len(outer)) + outer
    is_long_dot = blocks and fixed_columns == width and cycles([call]) >= _LONG_DOT_CYCLES
    rows = _DOT_ROWS if is_long_dot and outer[-1].extent % _DOT_ROWS == 0 else 1
    if rows > 1:
        extent, steps = outer.pop()
        outer += [Axis(extent // rows, tuple(rows * step for step in steps)), Axis(rows, steps)]
    depth = [unit] * (_DEPTH_AXES - len(depth)) + depth if depth else []
    before, after = (None,) * len([*blocks, *outer]), (None,) * len(depth)

    def strides_of(operand: int) -> tuple[int | None, ...]:
        stride = columns.strides[operand]
        moves = operand == OUT or any(axis.strides[operand] for axis in outer)
        by_outer = [None if moves else 0] * len(outer)
        by_depth = [None if any(axis.strides[operand] for axis in depth) else 0] * len(depth)
        return (*[None] * len(blocks), *by_outer, stride if stride in (0, 1) else None, *by_depth)

    operands = tuple(Access(each.dtype, strides_of(number)) for number, each in enumerate(routine.operands))
    routine = routine._replace(
        extents=(*before[1:], rows if rows > 1 else None, fixed_columns, *after),
        kept=len(before) + 1,
        operands=operands,
        stages=(),
        tile=Tile((1, rows, width), (1, routine.lanes), len(before)),
    )
    return call._replace(routine=routine, numbers=numbers_of([*blocks, *outer, columns, *depth]))
