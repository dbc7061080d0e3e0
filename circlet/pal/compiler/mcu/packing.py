"""Packs weights for a microcontroller. A depthwise step whose taps cannot pair becomes a reduction."""

from __future__ import annotations

import numpy as np

from circlet.pal.compiler.lowering.float_order import as_reduction
from circlet.pal.compiler.lowering.weight_packing import Packer, PanelShape, layout_as, value_range
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.mcu.paired_depthwise import can_pair, paired
from circlet.pal.compiler.mcu.targets.cortex_m import Dsp
from circlet.pal.compiler.routine import Multiply
from circlet.pal.compiler.steps import InputLayout
from circlet.pal.ir.program import Depthwise, Dot, Product, Program, Step
from circlet.pal.ir.views import Extents, Role

_FLOAT_ROW_PANELS = 2
"""A float dot of one row has registers for so many times the columns of a taller one."""


def pack_weights(program: Program, options: McuOptions) -> Program:
    return program.transformed(_McuPacker(options).pack)


class _McuPacker(Packer):
    def __init__(self, options: McuOptions) -> None:
        super().__init__(options.limits)
        self.target = options.target

    def integer_product(self, step: Dot | Depthwise) -> list[Step]:
        if isinstance(step, Depthwise) and isinstance(self.target, Dsp) and can_pair(step):
            return [paired(step)]
        if isinstance(step, Depthwise) or not step.weights.is_constant:
            return [as_reduction(step)]
        return self._dot(step, Multiply.QUAD if value_range(step.weights).fits(np.int8) else Multiply.PAIR)

    def panel_shape(self, dot: Dot, group: int, columns: int, depth: Extents, can_split: bool) -> PanelShape:
        """Each panel loads the inputs again, so they are few; and the columns are shared evenly among them.

        Integer lanes run along the depth.
        """
        target, unit = self.target, max(self.target.lanes, 2)
        if group > 1:
            widths = [target.widest_panel if dot.rows == 1 else target.dot_tile[1]]
        else:  # of the widths that have registers, the one that wastes the least on padding
            widest = target.float_tile[1] * (1 if dot.rows > 1 else _FLOAT_ROW_PANELS)
            widths = list(range(widest, widest // 2, -unit))
        panels = min(
            (-(-columns // width) for width in widths), key=lambda n: n * (_share(columns, n, unit) + 1)
        )
        split_k = target.lanes if can_split and group > 1 else 1
        return PanelShape(_share(columns, panels, unit), split_k, chains=1)

    def input_layout(self, step: Product, multiply: Multiply, read: int, used: int) -> InputLayout:
        if multiply is Multiply.FLOAT:
            return layout_as(step.x.dtype, step.x, read, used)
        if step.x.buffer.role is not Role.CONSTANT:  # the arena and the state have spare bytes at their ends
            read = used
        dtype = step.x.dtype if step.x.dtype.itemsize == 1 else np.dtype(np.int16)
        if dtype.itemsize == 1 and multiply is Multiply.QUAD:
            dtype = np.dtype(self.target.quad_input or dtype)
        return layout_as(dtype, step.x, read, used)


def _share(columns: int, panels: int, unit: int) -> int:
    """The least multiple of `unit` that so many panels need, to hold all the columns."""
    return -(-columns // (panels * unit)) * unit
