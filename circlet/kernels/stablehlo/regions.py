"""The subgraph by which a scatter or a window reduction combines two elements."""

from __future__ import annotations

from circlet.errors import ModelError, UnsupportedError
from circlet.kernels.api import shapes
from circlet.kernels.api.node import Fact, NeedsPython, Node
from circlet.kernels.control.calls import checked_callee, view_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View


class Region:
    """A subgraph that is written for scalars, and here runs on whole tensors, element by element."""

    def __init__(self, node: Node, option: str) -> None:
        element = node.output.type
        self._callee = checked_callee(node, node.options[option], "combining", [element] * 2, [element])
        self.arguments = [Fact(())] * 2
        (result,) = self._callee.infer(self.arguments)
        if result.shape != ():
            raise ModelError(
                f"the combining subgraph gives shape {shapes.show(result.shape)} for two scalars"
            )

    def combine(self, pal: Recorder, old: View, new: View) -> View:
        """Record the subgraph on two dense views of one shape."""
        try:
            (result,) = self._callee.inline(pal, [Fact.of(old), Fact.of(new)])
        except NeedsPython:
            result = Fact(None)
        if result.shape not in (old.shape, ()):
            raise UnsupportedError("a combining subgraph is implemented only if it works element by element")
        return view_of(result)
