"""Reads what a published model says of its inputs and outputs: normalization, sample rate and labels.

That is the entry TFLITE_METADATA, a FlatBuffer of TFLite Support's `metadata_schema.fbs`. Files that it
names, such as labels, are in a zip archive at the end of the model's file.
"""

from __future__ import annotations

from dataclasses import dataclass

from circlet.errors import ModelError
from circlet.schema.flatbuffer import File, Table
from circlet.schema.layouts import layout
from circlet.schema.model import Model

ENTRY = "TFLITE_METADATA"
_IDENTIFIER = b"M001"

# Each table as far as its last field that is read.
_MODEL = layout("name:str description:str version:str subgraph_metadata:[table] author:str license:str")
_SUBGRAPH = layout("name:str description:str input_tensor_metadata:[table] output_tensor_metadata:[table]")
_TENSOR = layout("name:str description:str - content:table process_units:[table] - associated_files:[table]")
_CONTENT = layout("content_properties_type:B content_properties:table")
_AUDIO_PROPERTIES = layout("sample_rate:I")
_PROCESS_UNIT = layout("options_type:B options:table")
_NORMALIZATION_OPTIONS = layout("mean:[f] std:[f]")
_ASSOCIATED_FILE = layout("name:str description:str type:b")
# Members of the unions ContentProperties and ProcessUnitOptions, and of AssociatedFileType.
_AUDIO, _NORMALIZATION, _TENSOR_AXIS_LABELS, _TENSOR_VALUE_LABELS = 4, 1, 2, 3


@dataclass(frozen=True)
class TensorMetadata:
    index: int
    """The tensor's number in subgraph 0."""
    name: str = ""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    """The model takes (value - mean) / std, for pixels of 0 to 255. One pair, or one for each channel."""
    sample_rate: int | None = None
    labels: tuple[str, ...] = ()
    """A name for each class that an output scores or, in a detector, gives the number of."""


@dataclass(frozen=True)
class ModelMetadata:
    name: str = ""
    version: str = ""
    author: str = ""
    license: str = ""
    inputs: tuple[TensorMetadata, ...] = ()
    outputs: tuple[TensorMetadata, ...] = ()
    fault: str | None = None
    """Why it could not be read. A model runs all the same."""

    def of_tensor(self, subgraph: int, index: int) -> TensorMetadata:
        described = (
            tensor for tensor in (*self.inputs, *self.outputs) if (0, tensor.index) == (subgraph, index)
        )
        return next(described, TensorMetadata(index))


def read_metadata(model: Model) -> ModelMetadata:
    """Empty if the model carries none."""
    if ENTRY not in model.metadata:
        return ModelMetadata()
    try:
        return _parse(model.metadata[ENTRY], model)
    except ModelError as error:
        return ModelMetadata(fault=f"the model's metadata cannot be read: {error}")


def _parse(data: bytes, model: Model) -> ModelMetadata:
    if data[4:8] != _IDENTIFIER:
        raise ModelError(f"it is marked {data[4:8]!r}, not {_IDENTIFIER!r}")
    root, graph = File(data).root(_MODEL), model.subgraphs[0]
    described = next(root.children("subgraph_metadata", _SUBGRAPH), Table(root.file, None, _SUBGRAPH))
    sides = []
    for side, indices in (("input", graph.inputs), ("output", graph.outputs)):
        tables = list(described.children(f"{side}_tensor_metadata", _TENSOR))
        if tables and len(tables) != len(indices):
            raise ModelError(f"it describes {len(tables)} {side}(s), but the model has {len(indices)}")
        sides.append(
            tuple(_tensor(table, index, model) for table, index in zip(tables, indices, strict=False))
        )
    inputs, outputs = sides
    return ModelMetadata(root["name"], root["version"], root["author"], root["license"], inputs, outputs)


def _tensor(table: Table, index: int, model: Model) -> TensorMetadata:
    mean = std = ()
    for unit in table.children("process_units", _PROCESS_UNIT):
        if unit["options_type"] == _NORMALIZATION and (
            options := unit.child("options", _NORMALIZATION_OPTIONS)
        ):
            mean, std = options["mean"], options["std"]
    content, audio = table.child("content", _CONTENT), None
    if content and content["content_properties_type"] == _AUDIO:
        audio = content.child("content_properties", _AUDIO_PROPERTIES)
    # Of several label files the first is the default, and the others are translations.
    files = table.children("associated_files", _ASSOCIATED_FILE)
    names = (file["name"] for file in files if file["type"] in (_TENSOR_AXIS_LABELS, _TENSOR_VALUE_LABELS))
    labels = next((_lines(model, name) for name in names), ())
    return TensorMetadata(
        index, table["name"], mean, std, (audio["sample_rate"] or None) if audio else None, labels
    )


def _lines(model: Model, name: str) -> tuple[str, ...]:
    from circlet.schema.packages import appended_file

    text = appended_file(model.source, name, model.limits).decode("utf-8-sig", errors="replace")
    return tuple(line.strip() for line in text.removesuffix("\n").split("\n"))
