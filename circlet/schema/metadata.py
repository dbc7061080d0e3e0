"""Adds a metadata entry to a model file without re-encoding the rest.

A new root table goes in front of the old file and points into it, so whatever circlet does not know
about survives. Only the offsets that count from the start of the file need to move.
"""

from typing import Any

from circlet.errors import UnsupportedError
from circlet.schema import layouts
from circlet.schema.flatbuffer import SCALARS, File, Table
from circlet.schema.model import Model
from circlet.schema.writer import Existing, Record, serialize


def with_metadata(model: Model, name: str, value: bytes) -> bytes:
    """The model's file with the entry `name` added or replaced."""
    root = File(model.source).root(layouts.table_layout("Model", model.format))
    # Buffer 0 stands for "no data", so it cannot take the value.
    buffers: list[Existing | Record] = [Existing(t.position) for t in root.children("buffers", {})]
    buffers = [*(buffers or [Record(layouts.BUFFER)]), Record(layouts.BUFFER, data=value)]
    kept = [Existing(t.position) for t in root.children("metadata", layouts.METADATA) if t["name"] != name]
    entries = [*kept, Record(layouts.METADATA, name=name, buffer=len(buffers) - 1)]
    layout, fields = _root_fields(root)
    head = serialize(Record(layout, **fields | {"buffers": buffers, "metadata": entries}), model.format)

    tail = bytearray(model.source)
    absolute = [(buffer, "offset") for buffer in root.children("buffers", layouts.BUFFER)]
    for graph in root.children("subgraphs", layouts.SUBGRAPH[model.format]):
        absolute += [
            (op, "large_custom_options_offset") for op in graph.children("operators", layouts.OPERATOR)
        ]
    for table, field in absolute:
        position = table.locate(field)
        if position is not None and 1 < table[field] <= len(tail):
            SCALARS["Q"].pack_into(tail, position, table[field] + len(head))
    return head + tail


def _root_fields(root: Table) -> tuple[layouts.TableLayout, dict[str, Any]]:
    """Every field of the root, taking those of later schemas to be offsets like all but the version."""
    unknown = {f"slot {i}": layouts.Field(i, "table") for i in range(len(root.layout), len(root.slots))}
    whole = Table(root.file, root.position, {**root.layout, **unknown})
    fields: dict[str, Any] = {"version": root["version"]}
    for name in whole.layout:
        position = whole.locate(name)
        if position is not None and name != "version":
            target = position + root.file.scalar("I", position)
            if name in unknown and (
                position % 4 or target % 4 or not position < target < len(root.file.data)
            ):
                raise UnsupportedError(
                    f"the model has an unknown field in {name} that cannot be carried over"
                )
            fields[name] = Existing(root.file.follow(position))
    return whole.layout, fields
