"""Model files: one checked reader for circle and tflite. To write them, see `circlet.schema.builder`."""

from circlet.schema.metadata import with_metadata
from circlet.schema.model import (
    Format,
    Model,
    Operator,
    Quantization,
    Signature,
    Subgraph,
    Tensor,
    TensorType,
)
from circlet.schema.reader import load
from circlet.schema.source import Source

__all__ = [
    "Format",
    "Model",
    "Operator",
    "Quantization",
    "Signature",
    "Source",
    "Subgraph",
    "Tensor",
    "TensorType",
    "load",
    "with_metadata",
]
