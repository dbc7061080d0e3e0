"""Samples for a model, from files, arrays or a seed, as a stream of batches.

A reader turns a file into `blocks`, `fitting` cuts each block into samples of the input's shape, and
`meaning` turns their numbers into the input's type. Readers are imported when a file needs them.
"""

from circlet.workbench.inputs.options import ReadOptions
from circlet.workbench.inputs.reading import read_samples
from circlet.workbench.inputs.samples import Batch, Samples
from circlet.workbench.inputs.seeded import random_samples

__all__ = ["Batch", "ReadOptions", "Samples", "random_samples", "read_samples"]
