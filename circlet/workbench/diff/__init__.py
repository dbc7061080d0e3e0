"""Compares two runs layer by layer: two models, one model under two settings, or a model and a device.

`feeding` gives both sides the same sample, `matching` finds which of their tensors correspond, and `errors`
sums each pair's differences as samples stream by.
"""

from circlet.workbench.diff.comparison import diff, diff_dump
from circlet.workbench.diff.feeding import choose_samples
from circlet.workbench.diff.report import Diff, Difference, Layer, LayerDiff, Tolerance

__all__ = ["Diff", "Difference", "Layer", "LayerDiff", "Tolerance", "choose_samples", "diff", "diff_dump"]
