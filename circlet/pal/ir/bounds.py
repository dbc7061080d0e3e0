"""The proof that every element a step can touch lies inside its buffer. Generated code does not look."""

from __future__ import annotations

from circlet.pal.formula import Kind, Value, walk
from circlet.pal.ir.extents import hint
from circlet.pal.ir.intervals import Interval
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Map


def assert_in_bounds(step: Compute) -> None:
    """Prove that the step stays inside its buffers. Symbolic extents get the guards that keep it so."""
    accesses = [(step.out, step.offset if isinstance(step, Map) else None)]
    accesses += [(view, None) for view in step.factors]
    accesses += [
        (node.detail, node.args[0] if node.args else None) for node in step.nodes if node.op is Op.LOAD
    ]
    for view, offset in accesses:
        low, high = view.span()
        if offset is not None:
            least, most = _reach(offset)
            low, high = low + least, high + most
        # Not an `assert`, which `python -O` would remove.
        if low < 0 or (high + 1) * view.dtype.itemsize > view.buffer.nbytes:
            raise AssertionError(f"{step.origin.label} reaches elements {low}..{high} outside its buffer")


def _reach(offset: Value) -> Interval:
    """The interval of an offset, in terms of the extents that it was clamped to and multiplied by."""
    found: dict[Value, Interval] = {}
    for node in walk([offset]):
        if node.op is Op.EXTENT:
            found[node] = node.detail, node.detail
        elif node.kind is Kind.INT and any(arg in found for arg in node.args):
            (a, b), (c, d) = (found.get(arg, (arg.low, arg.high)) for arg in (node.args[0], node.args[-1]))
            # Either argument bounds a minimum from above. The hints only choose the tighter.
            match node.op:
                case Op.ADD:
                    found[node] = a + c, b + d
                case Op.MULTIPLY if a >= 0 and c >= 0:
                    found[node] = a * c, b * d
                case Op.MINIMUM:
                    found[node] = min(a, c), d if node.args[1] in found else min(b, d, key=hint)
                case Op.MAXIMUM:
                    found[node] = c if node.args[1] in found else max(a, c, key=hint), max(b, d)
                case Op.CHECK:
                    found[node] = a, b
    return found.get(offset, (offset.low, offset.high))
