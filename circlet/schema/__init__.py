"""Model files: one checked reader for circle and tflite. To write them, see `circlet.schema.builder`."""

from circlet.schema.metadata import with_metadata
from circlet.schema.model import Format, Model, Operator, Quantization, Subgraph, Tensor, TensorType
from circlet.schema.reader import load

__all__ = [
    "Format",
    "Model",
    "Operator",
    "Quantization",
    "Subgraph",
    "Tensor",
    "TensorType",
    "load",
    "with_metadata",
]
