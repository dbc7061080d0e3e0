"""Steps that hand a layer's values to a function of the firmware's, the hook."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from circlet.pal.formula import value_of
from circlet.pal.ir.program import Compute, Opaque
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Role, View

HOOK_PARAMETERS = "int node, int output, int type, const void *values, int count"
_KINDS = "uifbc"


@dataclass(frozen=True, eq=False)
class HookCall(Compute):
    """Its `out` is never written. It only keeps the step from being dropped as dead."""

    values: View
    output: int
    """Which of the node's outputs they are."""

    @property
    def factors(self) -> tuple[View, ...]:
        return (self.values,)


def call_hook(pal: Recorder, values: View, output: int) -> None:
    """Record a call for the recorder's current node. It is opaque, so no pass fuses or reshapes `values`."""
    if not values.is_dense:
        values = pal.computed(values.dtype, values.shape, values)
    unused = pal.temporary(np.uint8, [1], Role.MUTABLE)
    pal.steps.append(Opaque.around(HookCall(pal.origin, unused, value_of(0), values, output)))


def type_code(dtype: np.dtype[Any]) -> int:
    """What the hook gets as `type`: the low byte is an element's size, and the next its kind."""
    return _KINDS.index(dtype.kind) << 8 | dtype.itemsize
