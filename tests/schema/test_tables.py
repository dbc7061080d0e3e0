"""The declarative tables say what the schemas' generated bindings say."""

import re
from unittest.mock import Mock

import pytest
from circle_schema import circle

from circlet.schema import codes, layouts
from circlet.schema.options import options_field, options_table

tflite = pytest.importorskip("ai_edge_litert.schema_py_generated")

pytestmark = pytest.mark.parametrize("format", ["tflite", "circle"])

KINDS = {"Bool": "?", "Int8": "b", "Uint8": "B", "Int32": "i", "Uint32": "I", "Int64": "q", "Uint64": "Q"}
KINDS |= {"Float32": "f", "UOffsetTRelative": "offset"}
RENAMED = {"adjointlhs": "adjx", "adjointrhs": "adjy"}
# The operators whose options table is not named after them.
TABLE_NAMES = {
    r".*_POOL_2D": "Pool2D",
    r"MEAN|SUM|REDUCE_(?!WINDOW).*": "Reducer",
    r"MAXIMUM|MINIMUM": "MaximumMinimum",
    r"RANDOM_.*|MULTINOMIAL": "Random",
    r"L2_NORMALIZATION": "L2Norm",
    r"UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
    r"CONV_3D_TRANSPOSE": "Conv3D",
}


def squashed(name):
    return name.replace("_", "").lower()


def module(format, name):
    return tflite if format == "tflite" else getattr(circle, name)


def members(format, name):
    enum = getattr(module(format, name), name)
    return {code: member for member, code in vars(enum).items() if not member.startswith("_")}


def generated_fields(format, table):
    """Each field's slot, kind and default, found by watching what its setter does to a builder."""
    fields = {}
    for name, setter in vars(module(format, table)).items():
        if name.startswith(f"{table}Add"):
            builder = Mock()
            setter(builder, 0)
            ((method, (slot, _, default), _),) = builder.method_calls
            field = squashed(name.removeprefix(f"{table}Add"))
            kind = KINDS[method.removeprefix("Prepend").removesuffix("Slot")]
            fields[RENAMED.get(field, field)] = (slot, kind, default)
    return fields


def our_fields(layout):
    return {
        squashed(name): (field.slot, field.kind if len(field.kind) == 1 else "offset", field.default)
        for name, field in layout.items()
    }


def test_enumerations_match(format):
    # The retired data format is no longer generated, and the details union has names of our own.
    for name in codes.ENUMS[format].keys() - {"DataFormat", "QuantizationDetails"}:
        ours = {code: getattr(member, "name", member) for code, member in codes.ENUMS[format][name].items()}
        assert ours == members(format, name)
    details = members(format, "QuantizationDetails")
    for code, name in codes.ENUMS[format]["QuantizationDetails"].items():
        assert details[code].lower().startswith(str(name).replace("-", "").lower())


def test_every_operator_has_its_own_options_table(format):
    tables = members(format, "BuiltinOptions")
    tags = {squashed(name.removesuffix("Options")): tag for tag, name in tables.items()}
    reached = set()
    for operator in members(format, "BuiltinOperator").values():
        table = next((t for pattern, t in TABLE_NAMES.items() if re.fullmatch(pattern, operator)), operator)
        tag, layout = options_table(operator, format)
        if options_field(operator) == "builtin_options_2":
            name = members(format, "BuiltinOptions2")[tag]
            assert squashed(name) == squashed(f"{operator}Options")
            assert our_fields(layout).items() <= generated_fields(format, name).items()
            continue
        assert tag == tags.get(squashed(table), 0), operator
        assert our_fields(layout) == (generated_fields(format, tables[tag]) if tag else {}), operator
        reached.add(tag)
    assert reached == tables.keys()


def test_structural_tables_match(format):
    for table, layout in {
        "Model": layouts.MODEL,
        "OperatorCode": layouts.OPERATOR_CODE,
        "Buffer": layouts.BUFFER,
        "Metadata": layouts.METADATA,
        "SignatureDef": layouts.SIGNATURE_DEF,
        "TensorMap": layouts.TENSOR_MAP,
        "Operator": layouts.OPERATOR,
        "SparsityParameters": layouts.SPARSITY,
        "DimensionMetadata": layouts.DIMENSION,
        "Tensor": layouts.TENSOR[format],
        "SubGraph": layouts.SUBGRAPH["tflite"],
    }.items():
        assert our_fields(layout).items() <= generated_fields(format, table).items(), table
    # Union tags are unsigned, which makes no difference to the few that this one has.
    quantization = our_fields(layouts.QUANTIZATION) | {"detailstype": (4, "B", 0)}
    assert quantization == generated_fields(format, "QuantizationParameters")
