"""Compares two runs layer by layer: two models, one model under two settings, or a model and a device.

`shared_inputs` gives both sides the same sample, `matching` finds which of their tensors correspond, and
`layer_errors` sums each pair's differences as samples stream by. For a device, `dumps` stands in for B.
"""

from circlet.workbench.diff.diffing import diff, diff_dump
from circlet.workbench.diff.report import Diff, Difference, Layer, LayerDiff, Tolerance

__all__ = ["Diff", "Difference", "Layer", "LayerDiff", "Tolerance", "diff", "diff_dump"]
