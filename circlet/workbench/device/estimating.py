"""What a model costs on a microcontroller, from one run in an emulator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.pal.device.pal import DevicePal
from circlet.pal.interface import restoring


@dataclass(frozen=True)
class NodeEstimate:
    """A node, with any that were fused into it; or, where `node` is None, work that belongs to none."""

    label: str
    subgraph: int
    node: int | None
    instructions: int
    estimated_cycles: int | None


@dataclass(frozen=True)
class Estimate:
    """Instructions are counted, but for those of library functions, which are averages.

    Cycles are estimated by the Cortex-M4's timings. Cores with Helium have no estimate.
    """

    target: str
    instructions: int
    estimated_cycles: int | None
    nodes: tuple[NodeEstimate, ...]
    """In the order of the model. Operators that run in Python are not among them."""


def estimate(runner: Runner, inputs: Sequence[ArrayLike]) -> Estimate:
    """Run one sample on a runner whose PAL is a device's. Its state is left as it is."""
    pal = runner.runtime.context.pal
    if not isinstance(pal, DevicePal) or not pal.is_emulated:
        raise InputError("an estimate needs an emulated device, such as Interpreter(model, 'cortex-m4')")
    costs = pal.costs = {}
    try:
        with restoring(runner.runtime.state_buffers, always=True):
            runner.run(*inputs)
    finally:
        pal.costs = None
    nodes = tuple(
        NodeEstimate(at.label, at.subgraph, at.node if at.node >= 0 else None, cost.instructions, cost.cycles)
        for at, cost in sorted(costs.items(), key=lambda item: (item[0].node < 0, *item[0][1:]))
    )
    cycles = [node.estimated_cycles for node in nodes if node.estimated_cycles is not None]
    return Estimate(
        pal.target.name, sum(node.instructions for node in nodes), sum(cycles) if cycles else None, nodes
    )
