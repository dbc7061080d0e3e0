"""Removes steps and buffers from a program without changing any result.

One walk forward tries four things on each step:

- **Inline.** A map that feeds only this step becomes part of its formula.
- **Absorb.** A map that alone reads an accumulating step's output becomes part of its epilogue.
- **Redirect.** A copy vanishes, because its source is produced where the copy would have put it
  (padding, concatenation, outputs), or because its readers read the source (slices, transposes).
- **Reorder.** A map that transposes keeps its source's order instead, and leaves transposing to its
  readers. That lets the transposes around each layer of a channels-first model cancel.

All rest on temporaries being written once. Integers wrap where a buffer would have narrowed them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from circlet.pal.formula import Value, rewrite, wrap
from circlet.pal.native.reindex import covers, pull, reloaded, same_as, with_loads, with_views
from circlet.pal.program import (
    Compute,
    Depthwise,
    Dot,
    Map,
    Reduce,
    Step,
    all_steps,
    blocks_of,
    views_of,
    with_blocks,
)
from circlet.pal.views import Buffer, Role, View, allocate

_LARGEST_MAP = 200
_LARGEST_EPILOGUE = 64
"""In formula nodes. An epilogue is copied for each accumulator of a tile."""
_MOST_VIEWS = 64
"""A buffer with more is left alone, which keeps the pass linear."""


def fuse(steps: Sequence[Step], opaque: tuple[type[Compute], ...] = ()) -> list[Step]:
    """Steps of the `opaque` types keep their formulas."""
    fuser = _Fuser(steps, opaque)
    return fuser.finish(fuser.block(steps))


class _Mismatch(Exception):
    """Two steps index a buffer in ways that no view relates."""


def _pulled(source: View, base: View, wanted: View) -> View:
    view = pull(source.broadcast(base.shape), base, wanted)
    if view is None:
        raise _Mismatch
    return view


@dataclass
class _Uses:
    readers: set[Step] = field(default_factory=set)
    writers: int = 0
    views: set[View] = field(default_factory=set)
    factors: set[View] = field(default_factory=set)
    """Those of `views` that a product takes its inputs from."""
    is_pinned: bool = False
    """It is a flag, or is reached through computed offsets, so its layout must stay."""
    written_at: int = -1


@dataclass
class _Pending:
    """A step so far, which a later one may yet take over."""

    step: Step | None
    original: Step
    time: int


class _Fuser:
    def __init__(self, steps: Sequence[Step], opaque: tuple[type[Compute], ...]) -> None:
        self.opaque = opaque
        self.uses: dict[Buffer, _Uses] = defaultdict(_Uses)
        self.redirects: dict[Buffer, tuple[View, View]] = {}
        """For a buffer that is gone: where the elements of a view of all of it are now, and that view."""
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

    def finish(self, steps: Sequence[Step]) -> list[Step]:
        """Bring earlier steps up to date with later redirects, and drop those that nothing reads."""
        finished: list[Step] = []
        for step in steps:
            if not isinstance(step, Compute):
                finished.append(with_blocks(step, [self.finish(block) for block in blocks_of(step)]))
                continue
            step = self._resolved(step)
            if (
                step.can_fail
                or step.out.buffer.role is not Role.TEMPORARY
                or self.uses[step.out.buffer].readers
            ):
                finished.append(step)
        return finished

    def _improve(self, step: Compute, original: Step, producers: dict[Buffer, _Pending]) -> Compute | None:
        if isinstance(step, self.opaque):
            return step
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
        if not isinstance(producer, Compute) or isinstance(producer, self.opaque) or producer.can_fail:
            return None
        producer = self._resolved(producer)
        if self.uses[producer.out.buffer].is_pinned or any(
            self.uses[view.buffer].written_at > pending.time and view.buffer.role is not Role.TEMPORARY
            for view in producer.reads
        ):
            return None
        try:
            fused = _inline(producer, step) if isinstance(producer, Map) else _absorb(producer, step)
        except _Mismatch:
            return None
        return fused if fused is not None and _is_in_order(fused) else None

    def _remove_copy(self, step: Map, original: Step) -> bool:
        value, out = step.value, step.out
        if value.op != "load" or value.args or value.detail.dtype != out.dtype or out.moves:
            return False
        source = value.detail.broadcast(out.shape)
        stays_contiguous = _fastest_axis(source) == _fastest_axis(out)
        if (
            out.buffer.role in (Role.TEMPORARY, Role.OUTPUT)
            and stays_contiguous
            and self._redirect(source, out)
        ):
            self.uses[out.buffer].writers -= 1
            self.uses[out.buffer].readers.discard(original)
            return True
        is_stable = source.buffer.role not in (Role.MUTABLE, Role.STATE)
        if is_stable and self.uses[out.buffer].writers == 1 and self._redirect(out, source):
            self.uses[source.buffer].writers -= 1
            self.uses[source.buffer].readers.discard(original)
            return True
        return False

    def _reorder(self, step: Map) -> None:
        out = step.out
        sources = [
            view for view in step.reads if view.shape == out.shape and view.unbroadcast().size == out.size
        ]
        if not sources or any(_fastest_axis(view) == _fastest_axis(out) for view in sources):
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
            moved = {view: _pulled(target, whole, view) for view in uses.views}
        except _Mismatch:
            return False
        # Products want contiguous columns, and a loop would pay for strides in every iteration.
        picky = [view for view in uses.views if view.moves or view in uses.factors]
        if any(_fastest_axis(moved[view]) != _fastest_axis(view) for view in picky):
            return False
        self.redirects[whole.buffer] = target, whole
        heir = self.uses[target.buffer]
        heir.readers |= uses.readers
        heir.writers += uses.writers
        heir.views.update(moved.values())
        heir.factors.update(moved[view] for view in uses.factors)
        return True

    def _resolved(self, step: Compute) -> Compute:
        if not any(view.buffer in self.redirects for view in views_of(step)):
            return step
        return with_views(step, self._follow)

    def _follow(self, view: View) -> View:
        while view.buffer in self.redirects:
            view = _pulled(*self.redirects[view.buffer], view)
        return view

    def _note_views(self, step: Step) -> None:
        for view in views_of(step):
            self.uses[view.buffer].views.add(view)
        if not isinstance(step, Compute):
            pinned = views_of(step)
        else:
            pinned = [node.detail for node in step.nodes if node.op == "load" and node.args]
            pinned += [step.out] if isinstance(step, Map) and step.offset is not None else []
        for view in pinned:
            self.uses[view.buffer].is_pinned = True
        if isinstance(step, Dot | Depthwise):
            for view in (step.x, step.out):
                self.uses[view.buffer].factors.add(view)


def _fastest_axis(view: View) -> int | None:
    """The last axis along which elements are adjacent."""
    axes = [axis for axis in range(view.rank) if view.shape[axis] > 1 and view.strides[axis] == 1]
    return axes[-1] if axes else None


def _moved_to(value: Value, base: View, wanted: View) -> Value:
    """A formula over the positions of `base`, for the positions of `wanted`."""
    return rewrite(value, lambda n: reloaded(n, _pulled(n.detail, base, wanted)), "load")


def _inline(producer: Map, step: Compute) -> Compute | None:
    made = producer.out
    if any(view.buffer is made.buffer for view in step.factors):
        return None
    wanted = {view for view in step.reads if view.buffer is made.buffer}
    # Each element must be computed once: no broadcasts, and no overlapping windows.
    domain = step.operations if isinstance(step, Reduce) else step.out.size
    if len(producer.nodes) > 1 and (
        sum(view.size for view in wanted) > made.size or any(view.size < domain for view in wanted)
    ):
        return None
    if len(step.nodes) + len(wanted) * len(producer.nodes) > (
        _LARGEST_EPILOGUE if step.factors else _LARGEST_MAP
    ):
        return None
    values = {view: wrap(_moved_to(producer.value, made, view), made.dtype) for view in wanted}
    fused = with_loads(step, lambda n: same_as(values[n.detail], n) if n.detail in values else n)
    return fused if not step.factors or _has_plain_columns(fused) or not _has_plain_columns(step) else None


def _absorb(producer: Compute, step: Compute) -> Compute | None:
    made = producer.out
    if not isinstance(step, Map) or step.offset is not None or step.can_fail:
        return None
    wanted = {view for view in step.reads if view.buffer is made.buffer}
    base = next(iter(wanted)).broadcast(step.out.shape)
    if len(wanted) > 1 or not covers(base) or base.dtype != made.dtype:
        return None
    if len(step.nodes) + len(producer.nodes) > _LARGEST_EPILOGUE:
        return None
    stored = wrap(producer.value, made.dtype)

    def substitute(node: Value) -> Value:
        return (
            stored if node.detail.buffer is made.buffer else reloaded(node, _pulled(node.detail, base, made))
        )

    fused = replace(
        producer, out=_pulled(step.out, base, made), value=rewrite(step.value, substitute, "load")
    )
    return fused if not producer.factors or _has_plain_columns(fused) else None


def _has_plain_columns(step: Compute) -> bool:
    """Whether a product's epilogue works on whole vectors."""
    views = [step.out, *step.reads[len(step.factors) :]]
    return all(not view.rank or view.shape[-1] == 1 or view.strides[-1] in (0, 1) for view in views)


def _is_in_order(step: Compute) -> bool:
    """Whether a step that overwrites what it reads does so element by element."""
    out = step.out
    if out.buffer.role not in (Role.MUTABLE, Role.STATE):
        return True
    if step.depth or (isinstance(step, Map) and step.offset is not None):
        return all(view.buffer is not out.buffer for view in step.reads)
    loads = [node for node in step.nodes if node.op == "load" and node.detail.buffer is out.buffer]
    return all(not node.args and node.detail == out for node in loads)
