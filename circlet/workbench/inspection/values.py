"""Sums up a constant's elements."""

from __future__ import annotations

import numpy as np

from circlet.errors import CircletError
from circlet.schema import Tensor
from circlet.workbench.codes import real_values
from circlet.workbench.inspection.summaries import ValueSummary

_FIRST = 8


def summarize_values(tensor: Tensor) -> ValueSummary | None:
    """The first values and the statistics of a constant. None for any other tensor, or a complex one."""
    data = tensor.data
    if data is None or not data.size or data.dtype.kind not in "biuf":
        return None
    try:
        real = real_values(tensor, data)
    except CircletError:  # its scales do not fit its shape, which the summary lists as a problem
        return None
    with np.errstate(all="ignore"):
        if (blocks := tensor.block_scales) is not None:
            real = real.reshape(*blocks.shape, -1) * blocks[..., None]
        figures = real.min(), real.max(), real.mean(), real.std(), np.mean(real == 0)
    return ValueSummary(tuple(data.flat[:_FIRST].tolist()), *map(float, figures))
