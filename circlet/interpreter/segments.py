"""Records and compiles a segment: the nodes of a graph from a given one, until Python must step in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import numpy as np

from circlet.errors import ModelError, Origin
from circlet.interpreter.graph import Facts, Graph, NeedsValues
from circlet.interpreter.images import Images, Recipe, closed_extents
from circlet.interpreter.state import StateLayout, layout_of
from circlet.kernels.api.node import Fact, NeedsPython, Port
from circlet.pal.collector import collector_paused
from circlet.pal.image.format import Image
from circlet.pal.interface import Executable
from circlet.pal.ir.extents import Symbols
from circlet.pal.ir.program import Program, work_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, Buffer, Extents, Role, allocate, constant
from circlet.pal.runtime.executable import WORTH_WAITING_CYCLES, Variant

if TYPE_CHECKING:
    from circlet.pal.native import ImageCompiler, NativePal

Live: TypeAlias = dict[int, Array]
"""The tensors that have been computed and are still to be read."""


class NeedsLiveValues(Exception):
    """The program depends on the values of these live tensors, so recording must begin again."""

    def __init__(self, tensors: list[int]) -> None:
        self.tensors = tensors


class Segment(NamedTuple):
    """The nodes before `stop`, from the tensors `inputs` to the tensors `outputs`."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    stop: int
    has_python_step: bool
    """The node at `stop` runs in Python. If not, it only needed the values of some outputs."""
    known: frozenset[int]
    """The Python step's inputs that shapes and needed values decide."""
    work: int
    symbols: Symbols | None = None


def open_sizes(graph: Graph, live: Live, needed: Set[int]) -> list[int]:
    """Those of the axes that become symbols, in order."""
    return [
        size
        for index, array in live.items()
        if index not in needed
        for size, closed in zip(array.shape, closed_extents(graph.tensors[index], array.shape), strict=True)
        if closed is None
    ]


class RecordedSegment(NamedTuple):
    segment: Segment
    program: Program


class Segments:
    def __init__(self, graph: Graph, wanted: tuple[int, ...], last_use: Mapping[int, int]) -> None:
        self._graph, self._wanted, self._last_use = graph, wanted, last_use

    def compile(self, start: int, live: Live, needed: Set[int]) -> tuple[Segment, Executable | None]:
        """A segment that has nothing to compute gets no executable."""
        graph, images = self._graph, self._graph.context.images
        state = layout_of(graph.context.state) if images else ()
        # A loop may record thousands of segments for its values, so only those that need none are stored.
        is_fixed = not needed and not open_sizes(graph, live, needed)
        name = "segment", graph.index, self._wanted, start, [(i, a.shape) for i, a in live.items()], state
        fields = images.entries.read(*name) if images and is_fixed else None
        if images and fields and (found := self._stored(images, start, live, state, fields)):
            return found
        segment, program = self.record(start, live, needed)
        arguments = tuple(live[index] for index in segment.inputs)
        if not (program.steps or segment.outputs or segment.stop == len(graph.operators)):
            return segment, None
        if images is None:
            return segment, graph.context.compile(program)
        recipe = self._recipe(start, segment, live, state)
        family = [
            closed_extents(graph.tensors[index], array.shape) if program.symbols else array.shape
            for index, array in zip(segment.inputs, arguments, strict=True)
        ]
        if is_fixed and not fields:
            images.entries.write([*segment[:4], sorted(segment.known), segment.work], *name)
        if executable := images.stored(recipe, family, arguments, self.compile_exact):
            return segment, executable
        samples = 1 if recipe.values else images.resources.expected_samples
        if not (images.has_background or recipe.values):
            samples = WORTH_WAITING_CYCLES
        image = self._compiler.first_image(program, samples)
        if image.is_exact or is_fixed or recipe.part is None:
            images.store(recipe, family, image, program.state)
        return segment, images.executable(recipe, image, program.state, self.compile_exact)

    def _stored(
        self, images: Images, start: int, live: Live, state: StateLayout, fields: Any
    ) -> tuple[Segment, Executable] | None:
        """The segment that an earlier process described by `fields`, if its image is in the cache too."""
        inputs, outputs, stop, has_python_step, known, work = fields
        segment = Segment(tuple(inputs), tuple(outputs), stop, has_python_step, frozenset(known), work)
        recipe, arguments = self._recipe(start, segment, live, state), tuple(live[i] for i in inputs)
        executable = images.stored(recipe, [x.shape for x in arguments], arguments, self.compile_exact)
        return None if executable is None else (segment, executable)

    def compile_exact(self, recipe: Recipe, variant: Variant) -> tuple[Image, Sequence[Buffer]]:
        types = [tensor.type.dtype for tensor in self._graph.tensors]
        live = {
            i: np.frombuffer(bytes.fromhex(data), types[i]).reshape(shape) for i, shape, data in recipe.values
        }
        needed = set(live)
        for index, shape in zip(recipe.inputs, variant.shapes, strict=True):
            live[index] = np.broadcast_to(np.zeros((), types[index]), shape)
        start, stop, outputs = recipe.part or (0, len(self._graph.operators), recipe.wanted)
        with collector_paused():
            segment, program = self.record(start, live, needed, stop)
        assert (segment.stop, segment.outputs) == (stop, tuple(outputs))
        return self._compiler.exact_image(program, variant), program.state

    @property
    def _compiler(self) -> ImageCompiler:
        context = self._graph.context
        return cast("NativePal", context.pal).image_compiler(context.threads, context.limits)

    def _recipe(self, start: int, segment: Segment, live: Live, state: StateLayout) -> Recipe:
        values = [
            (i, array.shape, array.tobytes().hex()) for i, array in live.items() if i not in segment.inputs
        ]
        is_whole = (start, segment.stop, values) == (0, len(self._graph.operators), [])
        part = None if is_whole else (start, segment.stop, segment.outputs)
        return Recipe(self._graph.index, self._wanted, segment.inputs, state, part, values)

    def record(self, start: int, live: Live, needed: Set[int], stop: int | None = None) -> RecordedSegment:
        """With symbols for the open axes, if the PAL takes them. The `needed` tensors are constants.

        `stop` is where it stopped when it was first recorded.
        """
        graph, given = self._graph, {i: array.shape for i, array in live.items() if i not in needed}
        sizes = open_sizes(graph, live, needed) if graph.context.takes_symbols else []
        if not sizes:
            return self._record(start, live, given)
        axes = iter(Symbols(sizes).axes)
        symbolic = {
            index: tuple(next(axes) if n is None else n for n in closed_extents(graph.tensors[index], shape))
            for index, shape in given.items()
        }
        recording = self._record(start, live, symbolic)
        if recording.segment.stop in (stop, len(graph.operators)):
            return recording
        # Numbers can be folded through anything, so they may reach a shape that symbols did not.
        return max(recording, self._record(start, live, given), key=lambda each: each.segment.stop)

    def _record(self, start: int, live: Live, shapes: Mapping[int, Extents]) -> RecordedSegment:
        graph, limits = self._graph, self._graph.context.limits
        graph.context.budget.begin_segment()
        pal = Recorder(limits)
        inputs = {index: allocate(live[index].dtype, shape, Role.INPUT) for index, shape in shapes.items()}
        facts: Facts = {i: Fact.of(inputs[i] if i in inputs else constant(a.copy())) for i, a in live.items()}
        for index, view in inputs.items():
            graph.check_size(Port(graph.tensors[index], index, Fact.of(view)))
        stop, has_python_step = self._record_nodes(pal, start, live, facts)
        kept = [index for index in facts if index not in live and self._last_use.get(index, -1) >= stop]
        outputs = self._wanted if stop == len(graph.operators) else tuple(kept)
        pal.origin = Origin("the graph's outputs", graph.index)
        views = []
        for index in outputs:
            source = graph.fact(facts, index).view
            assert source is not None
            views.append(allocate(source.dtype, source.shape, Role.OUTPUT))
            pal.map(views[-1], source)
        limits.check("arena_bytes", sum(v.buffer.nbytes for v in views), "the byte size of the outputs")
        limits.check("operations", pal.operations, "the number of operations")
        read = graph.operators[stop].operator.inputs if has_python_step else ()
        known = frozenset(index for index in read if index in facts and facts[index].is_decided)
        program = Program(tuple(inputs.values()), tuple(views), pal.steps)
        work = work_of(pal.steps)
        segment = Segment(tuple(inputs), outputs, stop, has_python_step, known, work, program.symbols)
        return RecordedSegment(segment, program)

    def _record_nodes(self, pal: Recorder, start: int, live: Live, facts: Facts) -> tuple[int, bool]:
        """Where it had to stop, and whether the node there runs in Python."""
        operators = self._graph.operators
        for position, bound in enumerate(operators[start:], start):
            try:
                self._graph.record(bound, pal, facts)
            except NeedsPython as signal:
                if not (isinstance(signal, NeedsValues) and signal.bound is bound):
                    return position, True
                if all(index in live for index in signal.tensors):
                    raise NeedsLiveValues(signal.tensors) from None
                if position == start:
                    raise ModelError("a shape depends on a variable").at(bound.origin) from None
                return position, False
        return len(operators), False
