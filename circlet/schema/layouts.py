"""The fields of each FlatBuffers table, as data that the reader and the builder share.

A table is written as its fields in slot order, each `name:kind` or `name:kind=default`, with `-` for a
slot that is retired. A kind is a `struct` letter, `str`, `table`, or a `[vector]` of letters or tables.
A field that holds a member of an enumeration in `enums` is written `name:kind:Enumeration`.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple, get_args

from circlet.schema import generated
from circlet.schema.model import Format


class Field(NamedTuple):
    """Where and how a table stores one value."""

    slot: int
    kind: str
    default: int = 0
    enum: str | None = None


TableLayout = Mapping[str, Field]


@cache
def layout(fields: str) -> TableLayout:
    """Parse the notation above."""
    parsed = {}
    for slot, field in enumerate(fields.split()):
        if field != "-":
            declared, _, default = field.partition("=")
            name, kind, *enum = declared.split(":")
            parsed[name] = Field(slot, kind, int(default or 0), *enum)
    return parsed


def table_layout(table: str, format: Format = "tflite") -> TableLayout:
    """The fields of a table, by the schema's name for it."""
    return layout((format == "circle" and generated.CIRCLE_TABLES.get(table)) or generated.TABLES[table])


def options_field(operator: str) -> str:
    """The field of an operator's table that holds its options."""
    return "builtin_options_2" if operator in generated.OPTIONS_2 else "builtin_options"


def options_table(operator: str, format: Format) -> tuple[int, TableLayout]:
    """The union tag and the fields of a builtin's options; the tag is 0 if it has no table."""
    tag, table = generated.OPTIONS.get(operator) or generated.OPTIONS_2.get(operator, (0, ""))
    return tag, table_layout(table, format) if table in generated.TABLES else {}


MODEL = table_layout("Model")
OPERATOR_CODE = table_layout("OperatorCode")
BUFFER = table_layout("Buffer")
METADATA = table_layout("Metadata")
SIGNATURE_DEF = table_layout("SignatureDef")
TENSOR_MAP = table_layout("TensorMap")
OPERATOR = table_layout("Operator")
QUANTIZATION = table_layout("QuantizationParameters")
BLOCKWISE: Mapping[Format, TableLayout] = {
    format: table_layout("BlockwiseQuantization", format) for format in get_args(Format)
}
SPARSITY = table_layout("SparsityParameters")
DIMENSION = table_layout("DimensionMetadata")
INDEX_VECTORS = {
    1: table_layout("Int32Vector"),
    2: table_layout("Uint16Vector"),
    3: table_layout("Uint8Vector"),
}
SUBGRAPH: Mapping[Format, TableLayout] = {
    format: table_layout("SubGraph", format) for format in get_args(Format)
}
TENSOR: Mapping[Format, TableLayout] = {format: table_layout("Tensor", format) for format in get_args(Format)}

# The FlatBuffer that TFLite Micro keeps in the COMPRESSION_METADATA entry.
COMPRESSION = layout("schema_version:I=1 subgraphs:[table]")
COMPRESSED_SUBGRAPH = layout("lut_tensors:[table]")
COMPRESSED_TENSOR = layout("tensor:i value_buffer:I index_bitwidth:B")
