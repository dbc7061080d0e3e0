"""The fields of each FlatBuffers table, as data that the reader and the builder share.

A table is written as its fields in slot order, each `name:kind` or `name:kind=default`, with `-` for a
slot that is retired. A kind is a `struct` letter, `str`, `table`, a `[vector]` of letters or tables,
or the name of an enumeration in `codes`.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from circlet.schema.model import Format


class Field(NamedTuple):
    """Where and how a table stores one value."""

    slot: int
    kind: str
    default: int = 0
    enum: str | None = None


Layout = Mapping[str, Field]

_WIDE_ENUMS = {"RoPEMode": "i"}


@cache
def layout(fields: str) -> Layout:
    """Parse the notation above."""
    parsed = {}
    for slot, field in enumerate(fields.split()):
        if field != "-":
            name, kind, default = f"{field}=0".replace("=", ":").split(":")[:3]
            enum = kind if len(kind) > 1 and kind[0].isupper() else None
            parsed[name] = Field(slot, _WIDE_ENUMS.get(kind, "b") if enum else kind, int(default), enum)
    return parsed


MODEL = layout("""
    version:I operator_codes:[table] subgraphs:[table] description:str buffers:[table] metadata_buffer:[i]
    metadata:[table] signature_defs:[table]
""")
OPERATOR_CODE = layout("deprecated_builtin_code:b custom_code:str version:i=1 builtin_code:i")
BUFFER = layout("data:[B] offset:Q size:Q")
METADATA = layout("name:str buffer:I")
SIGNATURE_DEF = layout("inputs:[table] outputs:[table] signature_key:str - subgraph_index:I")
TENSOR_MAP = layout("name:str tensor_index:I")
OPERATOR = layout("""
    opcode_index:I inputs:[i] outputs:[i] builtin_options_type:B builtin_options:table custom_options:[B]
    custom_options_format:b mutating_variable_inputs:[?] intermediates:[i] large_custom_options_offset:Q
    large_custom_options_size:Q builtin_options_2_type:B builtin_options_2:table
""")
QUANTIZATION = layout("""
    min:[f] max:[f] scale:[f] zero_point:[q] details_type:QuantizationDetails details:table
    quantized_dimension:i
""")
SPARSITY = layout("traversal_order:[i] block_map:[i] dim_metadata:[table]")
DIMENSION = layout("""
    format:DimensionType dense_size:i array_segments_type:B array_segments:table array_indices_type:B
    array_indices:table
""")
INDEX_VECTORS = {1: layout("values:[i]"), 2: layout("values:[H]"), 3: layout("values:[B]")}

_SUBGRAPH = "tensors:[table] inputs:[i] outputs:[i] operators:[table] name:str"
SUBGRAPH: Mapping[Format, Layout] = {
    "tflite": layout(_SUBGRAPH),
    "circle": layout(f"{_SUBGRAPH} data_format:DataFormat"),
}
_TENSOR = """
    shape:[i] type:TensorType buffer:I name:str quantization:table is_variable:? sparsity:table
    shape_signature:[i] has_rank:? variant_tensors:[table]
"""
TENSOR: Mapping[Format, Layout] = {
    "tflite": layout(f"{_TENSOR} external_buffer:I"),
    "circle": layout(f"{_TENSOR} compression_type:CompressionType"),
}

# The FlatBuffer that TFLite Micro keeps in the COMPRESSION_METADATA entry.
COMPRESSION = layout("schema_version:I=1 subgraphs:[table]")
COMPRESSED_SUBGRAPH = layout("lut_tensors:[table]")
COMPRESSED_TENSOR = layout("tensor:i")
