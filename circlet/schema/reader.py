"""Turns the bytes of a circle or tflite file into a checked `Model`."""

import copyreg
from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

from circlet.errors import CircletError, ModelError, Origin, UnsupportedError, node_origin, quoted
from circlet.limits import Limits, out_of_memory
from circlet.schema import checks, compression, enums, flexbuffer, layouts
from circlet.schema.flatbuffer import File, Table
from circlet.schema.layouts import options_field, options_table
from circlet.schema.model import Model, Operator, Signature, Subgraph, Tensor
from circlet.schema.source import Source, identify, is_on_disk, read_source
from circlet.schema.tensors import TensorReader, stored_bytes, with_block_scales

_DEFAULT_LIMITS = Limits()


def load(source: Source, limits: Limits = _DEFAULT_LIMITS) -> Model:
    """Read a model from bytes, a file, a C array, or an nnpackage folder or archive.

    Raises `ModelError` if it is invalid and `LimitError` if it passes one of the `limits`. A model
    loads even if circlet cannot run it, so that it can be inspected.
    """
    return parse(read_source(source, limits), limits, is_on_disk(source))


def parse(data: bytes, limits: Limits, is_on_disk: bool, has_run: bool = False) -> Model:
    """`load`, for what `read_source` gave.

    If the same bytes are known to have run under these limits, each subgraph is read only when it is used.
    """
    try:
        return _Reader(data, limits).model(is_on_disk, has_run)
    except MemoryError as error:
        raise out_of_memory("load the model") from error


# Reading the file again keeps constants as views, where pickling them would copy each.
copyreg.pickle(Model, lambda model: (load, (model.source, model.limits)))


class _Within:
    """Prefixes the errors raised in a `with` block with the place that they concern."""

    def __init__(self, place: str | Origin) -> None:
        self.place = place

    def __enter__(self) -> "_Within":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, CircletError) or error.location:
            return
        if isinstance(self.place, Origin):
            error.at(self.place)
        elif self.place:
            error.args = (f"{self.place}: {error}",)


class _Opcode(NamedTuple):
    name: str
    is_custom: bool
    version: int


class _Reader:
    def __init__(self, data: bytes, limits: Limits) -> None:
        self.format = identify(data)
        self.limits = limits
        self.file = File(data, enums.ENUMS[self.format])
        self.root = self.file.root(layouts.MODEL)
        self.tensors = TensorReader(self.root, limits)
        self.opcodes = [self.opcode(t) for t in self.root.children("operator_codes", layouts.OPERATOR_CODE)]
        self.graph_tables = list(self.root.children("subgraphs", layouts.SUBGRAPH[self.format]))

    def model(self, is_on_disk: bool, has_run: bool) -> Model:
        if not self.graph_tables:
            raise ModelError("the model has no subgraph")
        if self.format == "tflite" and self.root["version"] != enums.VERSIONS["tflite"]:
            raise UnsupportedError(f"the file has tflite schema version {self.root['version']}, not 3")
        nodes = sum(table.count("operators") for table in self.graph_tables)
        self.limits.check("nodes", nodes, "the number of operators")
        metadata = self.metadata()
        with _Within(f"metadata {quoted(compression.METADATA)}"):
            compressed = compression.look_ups(metadata.get(compression.METADATA))
        graphs: list[Subgraph] = []
        read = partial(_DeferredSubgraph, self) if has_run else self.subgraph
        for index, table in enumerate(self.graph_tables):
            with _Within(f"subgraph {index}" if len(self.graph_tables) > 1 else ""):
                graphs.append(read(index, table, compressed[index]))
        if not has_run:
            checks.check_calls(graphs, self.limits)
        return Model(
            self.format,
            tuple(graphs),
            self.signatures(),
            MappingProxyType(metadata),
            self.root["description"],
            self.file.data,
            self.limits,
            is_on_disk,
        )

    def opcode(self, table: Table) -> _Opcode:
        narrow, wide = table["deprecated_builtin_code"], table["builtin_code"]
        if self.format == "tflite":
            code = max(narrow, wide)
        else:
            # Circle's own opcodes are negative, and old files have only the narrow field.
            code = wide if narrow in (0, enums.EXTENDED_OPCODE) else narrow
        name = self.file.enums["BuiltinOperator"].get(code, f"BUILTIN_{code}")
        if name != "CUSTOM":
            return _Opcode(name, False, table["version"])
        if not table["custom_code"]:
            raise ModelError("a custom operator has no name")
        return _Opcode(table["custom_code"], True, table["version"])

    def metadata(self) -> dict[str, bytes]:
        entries = {}
        for table in self.root.children("metadata", layouts.METADATA):
            name = table["name"]
            with _Within(f"metadata {quoted(name)}"):
                entries[name] = self.file.copy(*self.tensors.buffer(table["buffer"]))
        return entries

    def subgraph(self, number: int, table: Table, compressed: dict[int, compression.LookUp]) -> Subgraph:
        count = table.count("tensors")
        checks.check_indices(compressed, count, "a compressed constant")
        inputs, outputs = table["inputs"], table["outputs"]
        checks.check_indices(inputs, count, "an input")
        checks.check_indices(outputs, count, "an output")
        operators = self.operators(number, table)
        written = set(inputs).union(*(operator.outputs for operator in operators))
        unsupported: dict[int, str] = {}
        for operator in operators:
            if not operator.is_custom and operator.options.get("quant_spec"):
                unsupported |= dict.fromkeys(operator.inputs[1:2], "quantization by a quant_spec")
        if table.get("data_format") == "CHANNELS_FIRST":
            unsupported = dict.fromkeys(range(count), "the channels-first data format")
        encoded = compression.encoded_tensors(operators)
        tensors, tables = [], list(table.children("tensors", layouts.TENSOR[self.format]))
        for index, tensor in enumerate(tables):
            with _Within(f"tensor {index}") as within:
                name = tensor["name"]
                within.place = checks.tensor_label(index, name)
                tensors.append(
                    self.tensors.read(
                        tensor,
                        name,
                        index in written,
                        unsupported.get(index),
                        compressed.get(index),
                        index in encoded,
                    )
                )
        for index, tensor in enumerate(tables):
            if tensors[index].quantization is None:
                with _Within(checks.tensor_label(index, tensors[index].name)):
                    tensors[index] = with_block_scales(tensors[index], tensor, tensors, self.format)
        graph = Subgraph(table["name"], tuple(tensors), operators, inputs, outputs)
        checks.check_dataflow(graph, number)
        return graph

    def operators(self, subgraph: int, table: Table) -> tuple[Operator, ...]:
        tables, tensors = table.children("operators", layouts.OPERATOR), table.count("tensors")
        return tuple(self.operator(subgraph, index, each, tensors) for index, each in enumerate(tables))

    def operator(self, subgraph: int, index: int, table: Table, tensor_count: int) -> Operator:
        code = table["opcode_index"]
        if code >= len(self.opcodes):
            error = ModelError(f"it has operator code {code}, but there are {len(self.opcodes)}")
            raise error.at(node_origin(index, "unknown", subgraph))
        name, is_custom, version = self.opcodes[code]
        with _Within(node_origin(index, name, subgraph)):
            inputs, outputs, intermediates = table["inputs"], table["outputs"], table["intermediates"]
            checks.check_indices(inputs, tensor_count, "an input", lowest=-1)
            checks.check_indices(outputs, tensor_count, "an output")
            checks.check_indices(intermediates, tensor_count, "an intermediate")
            raw = b""
            if is_custom:
                fields = "custom_options", "large_custom_options_offset", "large_custom_options_size"
                raw = self.file.copy(*stored_bytes(table, *fields))
                options = flexbuffer.read_map(raw, self.file)
            else:
                options = self.builtin_options(table, name)
            operator = Operator(
                name, inputs, outputs, MappingProxyType(options), is_custom, raw, version, intermediates
            )
            for callee in checks.called_subgraphs(operator):
                self.check_subgraph_index(callee)
        return operator

    def builtin_options(self, operator: Table, name: str) -> dict[str, Any]:
        tag, layout = options_table(name, self.format)
        if not layout:
            return {}
        union = options_field(name)
        found = operator[f"{union}_type"]
        if found not in (0, tag):
            raise ModelError(f"its options are another operator's: table type {found} instead of {tag}")
        table = operator.child(union, layout) if found else None
        table = table or Table(self.file, None, layout)
        return {field: table[field] for field in layout}

    def check_subgraph_index(self, index: int) -> None:
        if not 0 <= index < len(self.graph_tables):
            raise ModelError(f"it refers to subgraph {index}, but the model has {len(self.graph_tables)}")

    def signatures(self) -> tuple[Signature, ...]:
        signatures: dict[str, Signature] = {}
        for table in self.root.children("signature_defs", layouts.SIGNATURE_DEF):
            key, index = table["signature_key"], table["subgraph_index"]
            with _Within(f"signature {quoted(key)}"):
                if key in signatures:
                    raise ModelError("it is defined twice")
                self.check_subgraph_index(index)
                count = self.graph_tables[index].count("tensors")
                signatures[key] = Signature(
                    key, index, _arguments(table, "inputs", count), _arguments(table, "outputs", count)
                )
        return tuple(signatures.values())


class _DeferredSubgraph(Subgraph):
    """A subgraph that is known to be valid, and whose tensors and operators are read on first use."""

    def __init__(
        self, reader: _Reader, number: int, table: Table, compressed: dict[int, compression.LookUp]
    ) -> None:
        vars(self).update(name=table["name"], inputs=table["inputs"], outputs=table["outputs"])
        vars(self).update(_reader=reader, _number=number, _table=table, _compressed=compressed)

    def __getattr__(self, name: str) -> Any:
        if name == "operators":
            vars(self)[name] = self._reader.operators(self._number, self._table)
        elif name == "tensors":
            vars(self)[name] = self._reader.subgraph(self._number, self._table, self._compressed).tensors
        else:
            raise AttributeError(name)
        return vars(self)[name]

    def tensor(self, index: int) -> Tensor:
        if "tensors" not in vars(self):
            table = self._table.element("tensors", index, layouts.TENSOR[self._reader.format])
            if not self._reader.tensors.buffer(table["buffer"])[1] and 0 not in table["shape"]:
                tensor: Tensor = self._reader.tensors.read(table, table["name"], True, None, None, False)
                return tensor
        return self.tensors[index]


def _arguments(signature: Table, side: str, tensor_count: int) -> Mapping[str, int]:
    """A signature's tensors by name. They may be inner ones, if a tool changed the model's interface."""
    arguments = {}
    for table in signature.children(side, layouts.TENSOR_MAP):
        name, index = table["name"], table["tensor_index"]
        if name in arguments:
            raise ModelError(f"two of its {side} are named {quoted(name)}")
        if index >= tensor_count:
            raise ModelError(f"{quoted(name)} is tensor {index}, but its subgraph has {tensor_count}")
        arguments[name] = index
    return MappingProxyType(arguments)
