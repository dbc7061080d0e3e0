"""Removes steps and buffers from a program without changing any result.

One walk forward tries three things on each step:

- **Join.** A step whose output only this one reads becomes part of it (see `producer_fusion`).
- **Redirect.** A copy vanishes, because its source is produced where the copy would have put it
  (padding, concatenation, outputs), or because its readers read the source (slices, transposes).
- **Reorder.** A map that transposes keeps its source's order instead, and leaves transposing to its
  readers. That lets the transposes around each layer of a channels-first model cancel.

All rest on temporaries being written once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.rewrites.producer_fusion import join, without_long_epilogue
from circlet.pal.compiler.steps import OrderedReduce, term_views
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import (
    Compute,
    Dot,
    Map,
    Product,
    Program,
    Reduce,
    Step,
    all_steps,
    blocks_of,
    views_of,
    with_blocks,
)
from circlet.pal.ir.rewriting import Mismatch, covers, fastest_axis, pulled, with_views
from circlet.pal.ir.views import Buffer, Role, View, allocate, merge_axes

_MOST_VIEWS = 64
"""A buffer with more is left alone, which keeps the pass linear."""


def fuse(program: Program, options: Options) -> Program:
    fuser = _Fuser(program.steps, options)
    return program.with_steps(fuser.block(program.steps)).transformed(fuser.finish)


@dataclass
class _Uses:
    readers: set[Step] = field(default_factory=set)
    writers: int = 0
    views: set[View] = field(default_factory=set)
    contiguous: dict[View, int] = field(default_factory=dict)
    """Those of `views` that must keep their `_contiguous_axes`, each with its number of float depth axes."""
    is_pinned: bool = False
    """Its layout must stay: it is a flag, is reached through computed offsets, or Python uses it."""
    written_at: int = -1

    def keep_contiguous(self, view: View, depth_rank: int = 0) -> None:
        self.contiguous[view] = max(self.contiguous.get(view, 0), depth_rank)


@dataclass
class _Pending:
    """A step that has been visited, which a later one may still absorb."""

    step: Step | None
    original: Step
    time: int


class _Fuser:
    def __init__(self, steps: Sequence[Step], options: Options) -> None:
        self.target = options.target
        self.uses: dict[Buffer, _Uses] = defaultdict(_Uses)
        self.redirects: dict[Buffer, tuple[View, View]] = {}
        """For each removed buffer: the view that now holds its elements, and the view of all of it."""
        self.time = 0
        for step in all_steps(steps):
            self._note_views(step)
            if isinstance(step, Compute):
                self.uses[step.out.buffer].writers += 1
            for view in step.reads if isinstance(step, Compute) else views_of(step):
                self.uses[view.buffer].readers.add(step)

    def block(self, steps: Sequence[Step]) -> list[Step]:
        pending: list[_Pending] = []
        producers: dict[Buffer, _Pending] = {}
        for original in steps:
            if not isinstance(original, Compute):
                blocks = [self.block(block) for block in blocks_of(original)]
                pending.append(_Pending(with_blocks(original, blocks), original, self.time))
                continue
            step = self._improve(self._resolved(original), original, producers)
            if step is None:
                continue
            self.time += 1
            pending.append(_Pending(step, original, self.time))
            uses = self.uses[step.out.buffer]
            uses.written_at = self.time
            if step.out.buffer.role is Role.TEMPORARY and uses.writers == 1 and covers(step.out):
                producers[step.out.buffer] = pending[-1]
        return [each.step for each in pending if each.step is not None]

    def finish(self, step: Compute) -> list[Step]:
        """Bring a step up to date with later redirects, or drop it if nothing reads it."""
        step = self._resolved(step)
        buffer = step.out.buffer
        is_needed = step.can_fail or buffer.role is not Role.TEMPORARY or self.uses[buffer].readers
        return without_long_epilogue(step) if is_needed else []

    def _improve(self, step: Compute, original: Step, producers: dict[Buffer, _Pending]) -> Compute | None:
        tried: set[Buffer] = set()
        while untried := [v.buffer for v in step.reads if v.buffer in producers and v.buffer not in tried]:
            buffer = untried[0]
            tried.add(buffer)
            producer = producers[buffer]
            fused = self._join(producer, step) if self.uses[buffer].readers == {original} else None
            if fused is not None:
                step, producer.step = fused, None
                self._note_views(step)
                for view in step.reads:
                    self.uses[view.buffer].readers.discard(producer.original)
                    self.uses[view.buffer].readers.add(original)
        if isinstance(step, Map) and step.offset is None:
            if self._remove_copy(step, original):
                return None
            self._reorder(step)
        return self._resolved(step)

    def _join(self, pending: _Pending, step: Compute) -> Compute | None:
        producer = pending.step
        if not isinstance(producer, Compute) or producer.can_fail:
            return None
        producer = self._resolved(producer)
        if self.uses[producer.out.buffer].is_pinned or any(
            self.uses[view.buffer].written_at > pending.time and view.buffer.role is not Role.TEMPORARY
            for view in producer.reads
        ):
            return None
        return join(producer, step, self.target)

    def _remove_copy(self, step: Map, original: Step) -> bool:
        value, out = step.value, step.out
        if value.op is not Op.LOAD or value.args or value.detail.dtype != out.dtype or out.moves:
            return False
        source = value.detail.broadcast(out.shape)
        stays_contiguous = fastest_axis(source) == fastest_axis(out)
        is_written_once = out.buffer.role in (Role.TEMPORARY, Role.OUTPUT)
        is_stable = source.buffer.role not in (Role.MUTABLE, Role.STATE)
        if is_written_once and stays_contiguous and self._redirect(source, out):
            heir = self.uses[out.buffer]
        elif is_stable and self.uses[out.buffer].writers == 1 and self._redirect(out, source):
            heir = self.uses[source.buffer]
        else:
            return False
        heir.writers -= 1
        heir.readers.discard(original)
        return True

    def _reorder(self, step: Map) -> None:
        out = step.out
        sources = [
            view for view in step.reads if view.shape == out.shape and view.unbroadcast().size == out.size
        ]
        if not sources or any(fastest_axis(view) == fastest_axis(out) for view in sources):
            return
        order = sorted(range(out.rank), key=lambda axis: -abs(sources[0].strides[axis]))
        for whole in self.uses[out.buffer].views:
            if whole.strides == out.strides and covers(whole):
                storage = allocate(out.dtype, [whole.shape[axis] for axis in order])
                self._redirect(whole, storage.transpose(*map(order.index, range(out.rank))))
                return

    def _redirect(self, whole: View, target: View) -> bool:
        """Keep the temporary that `whole` covers at `target` instead, if all of its views can follow."""
        uses = self.uses[whole.buffer]
        if whole.buffer.role is not Role.TEMPORARY or whole.buffer is target.buffer or not covers(whole):
            return False
        if uses.is_pinned or len(uses.views) > _MOST_VIEWS:
            return False
        try:
            moved = {view: pulled(target, whole, view) for view in uses.views}
        except Mismatch:
            return False
        if any(
            _contiguous_axes(moved[view], rank) != _contiguous_axes(view, rank)
            for view, rank in uses.contiguous.items()
        ):
            return False
        self.redirects[whole.buffer] = target, whole
        heir = self.uses[target.buffer]
        heir.readers |= uses.readers
        heir.writers += uses.writers
        heir.views.update(moved.values())
        for view, rank in uses.contiguous.items():
            heir.keep_contiguous(moved[view], rank)
        return True

    def _resolved(self, step: Compute) -> Compute:
        if not any(view.buffer in self.redirects for view in views_of(step)):
            return step
        return with_views(step, self._follow)

    def _follow(self, view: View) -> View:
        while view.buffer in self.redirects:
            view = pulled(*self.redirects[view.buffer], view)
        return view

    def _note_views(self, step: Step) -> None:
        for view in views_of(step):
            self.uses[view.buffer].views.add(view)
        for view in step.moved_by_data if isinstance(step, Map | Reduce | Product) else views_of(step):
            self.uses[view.buffer].is_pinned = True
        # Sums want contiguous vectors, and a loop would pay for strides in every iteration.
        contiguous = [view for view in views_of(step) if view.moves]
        if isinstance(step, Product):
            is_ordered = isinstance(step, Dot) and step.x.dtype.kind == "f"
            self.uses[step.x.buffer].keep_contiguous(step.x, len(step.depth) * is_ordered)
            contiguous.append(step.out)
        elif isinstance(step, OrderedReduce):
            contiguous += term_views(step)
        for view in contiguous:
            self.uses[view.buffer].keep_contiguous(view)


def _contiguous_axes(view: View, depth_rank: int) -> tuple[int | None, list[int]]:
    """The fastest axis, and the runs that the last `depth_rank` axes merge into, which order a float dot."""
    first = view.rank - depth_rank
    runs = merge_axes(view.shape[first:], [view.strides[first:]])
    return fastest_axis(view), [extent for extent, _ in runs]
