"""Samples for a model, from files, arrays or a seed, as a stream of batches.

`binding` says which files feed which input. A reader in `formats` turns each file into `blocks`,
`sample_shapes` says how a block divides into samples, and `conversion` turns their numbers into the input's
type. On the way, `rows` cuts windows from a table and `recordings` from sound, by the rule in `framing` if
there is a front end. A `feed` does all that for one input, and `reading` pairs the feeds up.
"""

from circlet.workbench.batches import Batch
from circlet.workbench.inputs.options import ReadOptions
from circlet.workbench.inputs.reading import read_samples
from circlet.workbench.inputs.samples import Samples
from circlet.workbench.inputs.seeded import random_samples

__all__ = ["Batch", "ReadOptions", "Samples", "random_samples", "read_samples"]
