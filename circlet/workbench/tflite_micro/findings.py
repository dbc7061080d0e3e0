"""Every reason why a build of TFLite Micro would refuse a model, or give other values than circlet."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from circlet.errors import CircletError, ModelError, Origin, quoted
from circlet.schema import Tensor
from circlet.schema.checks import tensor_label
from circlet.schema.model import TensorStorage
from circlet.schema.shapes import show
from circlet.workbench.tflite_micro import cmsis_nn, differences, esp_nn, offline_plan, refusals
from circlet.workbench.tflite_micro.allocator import MicroModel
from circlet.workbench.tflite_micro.builds import Build
from circlet.workbench.tflite_micro.kernel_memory import RESHAPING
from circlet.workbench.tflite_micro.nodes import Fault, Kind, MicroNode, elements, scale_count
from circlet.workbench.tflite_micro.operators import MicroKernel
from circlet.workbench.tflite_micro.versions import CHANGES, ROUNDED_RATIOS, Change

if TYPE_CHECKING:
    from circlet.schema.c_arrays import CArray

_MODEL_ALIGNMENT = 16
_STATIC_SHAPES = "convert the model with fixed input shapes, batch size included"
_PLAN_AGAIN = "write a new one with `circlet plan -o`"
_MISSING_REMEDIES = {
    "DENSIFY": "convert the model without sparsity",
    "GELU": "use another activation, or write it with TANH",
    "SELECT": "use SELECT_V2",
    "TILE": "use BROADCAST_TO or CONCATENATION",
    "POW": "use SQUARE, SQRT or MUL",
}
_TYPE_REMEDIES = {
    "float16": "convert the model without float16 quantization",
    "uint8": "quantize the model to int8, its inputs and outputs too (inference_input_type = tf.int8)",
    "int64": "use int32 in its place, as with tf.argmax(x, output_type=tf.int32)",
}
_CHECKS_OUTPUT_SHAPE = """
    BATCH_MATMUL CEIL CUMSUM EXP EXPAND_DIMS FILL PAD PADV2 RESHAPE ROUND SQUEEZE STRIDED_SLICE SVDF
    UNIDIRECTIONAL_SEQUENCE_LSTM
""".split()  # noqa: SIM905 - a list of strings would take a line each
"""The kernels that compare their output's declared shape with their input's. The others just run."""
_UNKNOWN_TYPES = ("string", "variant", "uint4", "int2", "float8_e4m3fn", "float8_e5m2")


@dataclass(frozen=True)
class Finding:
    kind: Kind
    kernels: tuple[str, ...]
    """The sets of kernels that it holds for."""
    subgraph: int
    node: int | None
    """None for one about the file or a tensor."""
    label: str
    message: str
    remedy: str

    @property
    def fails(self) -> bool:
        return self.kind != "risk"

    def __str__(self) -> str:
        return f"{self.label}, with {' or '.join(self.kernels)} kernels: {self.message}"


def list_findings(
    micro: MicroModel, builds: Sequence[Build], array: CArray | None = None
) -> tuple[Finding, ...]:
    """The findings for these builds, in the order of the model. `array` is its declaration, if it is C."""
    kernel_sets = tuple(build.kernels for build in builds)
    found = dict.fromkeys(_file_faults(micro, array), kernel_sets)
    for node in micro.nodes:
        faults = list(_node_faults(node))
        # Each stage relies on what those before it have checked.
        for stage in (refusals, differences):
            faults += stage.faults(node) if _runs(node, faults) else ()
        found |= {(node.origin, fault): kernel_sets for fault in faults}
        for build in builds if _runs(node, faults) else ():
            for fault in _build_faults(node, build):
                if build.kernels not in (known := found.get((node.origin, fault), ())):
                    found[node.origin, fault] = (*known, build.kernels)
    return tuple(
        Finding(kind, kernels, at.subgraph, at.node if at.node >= 0 else None, at.label, message, remedy)
        for (at, (kind, message, remedy)), kernels in found.items()
    )


def _runs(node: MicroNode, faults: Sequence[Fault]) -> bool:
    return node.error is None and all(fault.kind != "refused" for fault in faults)


def needed_changes(node: MicroNode, kernels: str | None, after: str = "") -> list[Change]:
    """The changes to TFLite Micro since a date that a node relies on, from the oldest."""
    if node.error is not None:
        return []
    return [c for c in CHANGES if c.date > after and c.kernels in (None, kernels) and c.concerns(node)]


def _build_faults(node: MicroNode, build: Build) -> Iterator[Fault]:
    if build.library.optimized is None or node.name in build.library.optimized:
        if build.kernels == "cmsis-nn":
            yield from cmsis_nn.faults(node)
        elif build.kernels == "esp-nn":
            yield from esp_nn.faults(node, build)
    for change in needed_changes(node, build.kernels, after=build.library.date)[:1]:
        remedy = "use a newer library" + f", or {cmsis_nn.PER_TENSOR}" * ("per-channel" in change.case)
        yield Fault(change.before, f"this library would {change.failure(node)}", remedy)
    if build.target != "host" and any(change.concerns(node) for change in ROUNDED_RATIOS):
        message = (
            "the kernel rounds a ratio of scales to float32, which moves about 2 results in 10,000 by a step"
        )
        yield Fault("risk", message, "allow a step when comparing with the board")


def _file_faults(micro: MicroModel, array: CArray | None) -> Iterator[tuple[Origin, Fault]]:
    if array is not None and array.alignment is not None and array.alignment < _MODEL_ALIGNMENT:
        declared = f"an alignment of only {array.alignment}" if array.alignment > 1 else "no alignment"
        message = f"it is declared with {declared}, so the linker may put it where reading it faults"
        remedy = f"declare it alignas({_MODEL_ALIGNMENT}), as -o does"
        yield Origin(f"the array {quoted(array.name)}"), Fault("risk", message, remedy)
    for origin, error in micro.calls[0].graph.context.problems.items():
        if origin.node < 0:
            yield origin, _not_run(error)
    if offline_plan.is_stale(micro.model):
        stale = "its memory plan is for another number of tensors"
        yield Origin("the file"), Fault("refused", stale, _PLAN_AGAIN)
    for first, second in offline_plan.overlapping(micro)[:1]:
        message = f"its memory plan overlaps tensors {first.tensor} and {second.tensor} while both are in use"
        yield Origin("the file"), Fault("differs", message, _PLAN_AGAIN)
    yield from _variable_faults(micro)
    if any(signature.subgraph for signature in micro.model.signatures):
        message = "TFLite Micro calls only subgraph 0, so the other signatures are out of reach"
        yield Origin("the file"), Fault("risk", message, "convert each signature to a file of its own")
    for number, graph in enumerate(micro.model.subgraphs):
        for index, tensor in enumerate(graph.tensors):
            if fault := _storage_fault(tensor):
                where = f"subgraph {number}, " * bool(number)
                yield Origin(where + tensor_label(index, tensor.name), number), fault


def _variable_faults(micro: MicroModel) -> Iterator[tuple[Origin, Fault]]:
    for _, name in sorted(micro.unallocated_variables):
        message = "TFLite Micro gives it no memory, since no ASSIGN_VARIABLE takes it from a VAR_HANDLE"
        yield Origin(f"the variable {quoted(name)}"), Fault("differs", message, "initialize it in CALL_ONCE")
    for name, count in sorted(Counter(name for _, name in micro.resource_variables).items()):
        if count > 1:
            message = "it is in several containers, which TFLite Micro does not always tell apart"
            yield Origin(f"the variable {quoted(name)}"), Fault("differs", message, "give each its own name")
    out_of_reach, called = {signature.subgraph for signature in micro.model.signatures} - {0}, set()
    for node in micro.nodes:
        if node.name == "CALL_ONCE" and node.origin.subgraph not in out_of_reach:
            if (initializer := node.options["init_subgraph_index"]) in called:
                message = "TFLite Micro runs its subgraph again, although another node has"
                yield node.origin, Fault("differs", message, "remove the node")
            called.add(initializer)


def _storage_fault(tensor: Tensor) -> Fault | None:
    if tensor.type.value in _UNKNOWN_TYPES:
        return Fault("refused", f"TFLite Micro has no type {tensor.type}", "use one that it has")
    if tensor.block_scales is not None:
        return Fault("refused", "TFLite Micro has no blockwise quantization", "quantize per channel")
    if tensor.storage not in (TensorStorage.PLAIN, TensorStorage.COMPRESSED):
        message = f"the file stores it with {tensor.storage.value}, which TFLite Micro misreads"
        return Fault("differs", message, "convert the model again, with fixed shapes and dense weights")
    return None


def _not_run(error: CircletError) -> Fault:
    reason = str(error).removeprefix(f"{error.location.label}: " if error.location else "")
    if isinstance(error, ModelError):
        return Fault("refused", f"it is invalid: {reason}", "export it again, with fixed input shapes")
    return Fault("unchecked", f"circlet cannot run it: {reason}", "check this node on the device")


def _node_faults(node: MicroNode) -> Iterator[Fault]:
    error = node.error
    if (kernel := node.kernel) is None:
        remedy = _MISSING_REMEDIES.get(node.operator.name, "express it with operators that it has")
        if node.operator.is_custom:
            remedy = "write a kernel, and register it with AddCustom()"
        yield Fault("refused", "TFLite Micro has no kernel for this operator", remedy)
    elif node.name == "ethos-u":
        remedy = "build with ETHOS_U and Arm's driver, and check the file that Vela was given"
        yield Fault("refused", "it needs an Ethos-U NPU", remedy)
    elif isinstance(error, ModelError):
        yield _not_run(error)
    elif fault := _type_fault(node, kernel):
        yield fault
    elif error is not None:
        yield _not_run(error)
    else:
        yield from _shape_faults(node, kernel)
        if node.compressed:
            reads_it = node.is_weighted or node.name in ("ASSIGN_VARIABLE", "CONCATENATION")
            message = "only a few reference kernels, built with USE_TFLM_COMPRESSION, read such constants"
            yield Fault(
                "risk" if reads_it else "differs", message, "compress with the tool that writes TFLM_DECODE"
            )
        scaled = [x for x in node.operands if not (node.is_weighted and x in (node.weights, node.bias))]
        if node.name != "TFLM_DECODE" and (tensor := next((x for x in scaled if scale_count(x) > 1), None)):
            message = f"the kernel reads only the first of the scales of {quoted(tensor.name)}"
            yield Fault("differs", message, "quantize it per tensor")


def _type_fault(node: MicroNode, kernel: MicroKernel) -> Fault | None:
    inputs, outputs = [x.type if x else None for x in node.inputs], [x.type for x in node.outputs]
    if any(form.accepts(inputs, outputs) for form in kernel.forms):
        return None
    given, results = (
        ", ".join(dict.fromkeys(str(type) for type in side if type)) for side in (inputs, outputs)
    )
    remedy = next((remedy for type, remedy in _TYPE_REMEDIES.items() if type in f"{given} {results}"), None)
    is_hybrid = results == "float32" and any(
        x and x.stored is not None and x.quantization for x in node.inputs
    )
    if is_hybrid and node.name != "DEQUANTIZE":
        remedy = "it is hybrid: quantize the whole model with a representative dataset, or none of it"
    remedy = remedy or f"use one of its forms: [{'], ['.join(map(str, kernel.forms))}]"
    return Fault("refused", f"TFLite Micro has no kernel from {given} to {results}", remedy)


def _shape_faults(node: MicroNode, kernel: MicroKernel) -> Iterator[Fault]:
    tensors = node.call.graph.tensors
    for position in kernel.constants:
        if (data := node.input(position).data) is None or not data.size:
            yield Fault("refused", f"input {position} must be a constant", _STATIC_SHAPES)
            return
    limited = node.operands[:1] if node.name == "STRIDED_SLICE" else node.operands
    if max((len(x.shape) for x in limited), default=0) > kernel.max_rank:
        yield Fault(
            "refused", f"the kernel takes tensors up to rank {kernel.max_rank}", "merge axes with RESHAPE"
        )
    if any(elements(tensors[index]) for index in node.operator.intermediates):
        yield Fault("refused", "its intermediate tensors must be empty", "give them the shape [0]")
    corrects_shape = node.name in RESHAPING and node.name != "BATCH_MATMUL"  # which checks the file's
    for index, out in zip(node.operator.outputs, node.outputs, strict=True):
        declared = tensors[index].shape
        if node.name == "VAR_HANDLE" and elements(tensors[index]) == 1:
            continue
        if 0 in out.shape and out.shape != (0,):
            yield Fault(
                "refused",
                f"TFLite Micro takes an output of shape {show(out.shape)} to be dynamic",
                _STATIC_SHAPES,
            )
        elif len(declared) < len(out.shape) if corrects_shape else declared != out.shape:
            message = f"the file declares an output of {show(declared)} where it is {show(out.shape)}"
            # If the input is declared as wrongly as the output, even a kernel that checks sees no fault.
            is_first = all(tensors[n].shape == node.call.shape(n) for n in node.operator.inputs if n >= 0)
            is_noticed = is_first and node.name in _CHECKS_OUTPUT_SHAPE
            kind: Kind = "refused" if is_noticed and elements(tensors[index]) != elements(out) else "differs"
            yield Fault(kind, f"{message}, and TFLite Micro infers no shapes", _STATIC_SHAPES)
        elif index in node.call.assumed:
            yield Fault(
                "risk",
                f"data decides its output's shape, but TFLite Micro keeps {show(declared)}",
                _STATIC_SHAPES,
            )
