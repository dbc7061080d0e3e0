"""A model's summary as text. `most` is how much of each long list is shown, or None for all."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from circlet.cli import display
from circlet.cli.views.names import shortened_apart
from circlet.errors import printable, quoted
from circlet.schema.model_metadata import ModelMetadata, TensorMetadata
from circlet.schema.shapes import from_signature, show
from circlet.workbench.inspection.summaries import (
    ModelSummary,
    NodeSummary,
    OperandSummary,
    TensorSummary,
)

_MOST_OPERANDS = 3
_SHOWN_LABELS = 3


def print_summary(summary: ModelSummary, most: int | None) -> None:
    _print_interface(summary.inputs, summary.outputs, most)
    _print_metadata(summary.model_metadata)
    for signature in summary.signatures:
        display.print_text(f"\nSignature {quoted(signature.key)}, in subgraph {signature.subgraph}:")
        _print_interface(signature.inputs, signature.outputs, most)
    display.print_text(f"\nOperators that firmware must register ({len(summary.operators)}):")
    display.print_table(
        ["operator", "nodes", "multiply-adds", "weight bytes", "version", "MicroMutableOpResolver"],
        [
            (
                use.name,
                use.count,
                _amount(use.multiply_adds),
                _amount(use.weight_bytes),
                use.version,
                f"{use.resolver_method}()" if use.resolver_method else "(has no kernel)",
            )
            for use in sorted(summary.operators, key=lambda use: (-use.multiply_adds, -use.count))
        ],
        align="<>>>>",
    )
    nodes: Sequence[NodeSummary] = summary.nodes
    if most is not None and len(nodes) > most:
        display.print_text(f"\nThe top {most} of {len(nodes):,} nodes (--all lists them in order):")
        nodes = sorted(nodes, key=lambda node: (-(node.multiply_adds or 0), -node.weight_bytes))[:most]
    else:
        display.print_text()
    _print_nodes(nodes)
    _print_totals(summary, most)


def print_details(nodes: Iterable[NodeSummary], is_whole: bool) -> None:
    """Each node's options and tensors."""
    listing = display.Listing(is_whole)
    for node in nodes:
        lines = ["", f"node {node.place} ({node.operator})"]
        lines += (f"  {name}: {value!s:.200}" for name, value in node.options.items())
        for role, operands in (("input", node.inputs), ("output", node.outputs)):
            for position, operand in enumerate(operands):
                first, *facts = filter(None, _operand_facts(operand) if operand else ["omitted"])
                lines += [f"  {role} {position}: {first}", *(f"    {fact}" for fact in facts)]
        listing.print(lines)
    listing.close()


def _operand_facts(operand: OperandSummary) -> Iterator[str]:
    yield f"tensor {operand.index} {quoted(operand.name)}, {operand.type} {show(operand.shape)}"
    yield f"a scale for each block of {operand.block_size}" if operand.block_size else _quantization(operand)
    if values := operand.values:
        has_more = math.prod(operand.shape) > len(values.first)
        first = (f"{value:.6g}" if isinstance(value, float) else str(value) for value in values.first)
        yield f"stored: {' '.join(first)}{' ...' * has_more}"
        if has_more:
            yield (
                f"real values: {values.minimum:.4g} to {values.maximum:.4g}, mean {values.mean:.4g}, "
                f"std {values.std:.4g}, {values.zeros:.1%} zeros"
            )


def _amount(count: int | None) -> str:
    return "?" if count is None else f"{count:,}" if count else ""


def _print_omitted(count: int, most: int | None, what: str) -> None:
    if most is not None and count > most:
        display.print_text(f"  and {count - most:,} more {what} (see --all)")


def _print_interface(
    inputs: Sequence[TensorSummary], outputs: Sequence[TensorSummary], most: int | None
) -> None:
    display.print_table(
        ["", "name", "type", "shape", "quantization"],
        [
            (f"{role} {position}", tensor.name, tensor.type, _shape(tensor), _quantization(tensor))
            for role, side in (("input", inputs), ("output", outputs))
            for position, tensor in enumerate(side[:most])
        ],
    )
    _print_omitted(len(inputs), most, "inputs")
    _print_omitted(len(outputs), most, "outputs")


def _shape(tensor: TensorSummary) -> str:
    signature = tensor.shape_signature
    if signature == tensor.shape:
        return show(tensor.shape)
    open_dims = None if signature is None else from_signature(signature)
    return f"{show(open_dims)}, now {show(tensor.shape)}"


def _quantization(tensor: TensorSummary | OperandSummary) -> str:
    if tensor.quantized_axis is not None:
        scales, points = _range(tensor.scale), _range(tensor.zero_point)
        return f"{len(tensor.scale)} scales along axis {tensor.quantized_axis}: {scales}, zero point {points}"
    return f"scale {tensor.scale[0]:.8g}, zero point {tensor.zero_point[0]}" if tensor.scale else ""


def _range(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{end:.4g}" for end in (min(values), max(values))))


def _print_nodes(nodes: Sequence[NodeSummary]) -> None:
    names = shortened_apart(node.name for node in nodes)
    display.print_table(
        ["node", "operator", "inputs", "outputs", "type", "multiply-adds", "weight bytes", "name"],
        [
            (
                node.place,
                node.label,
                _shapes(operand for operand in node.inputs if operand and not operand.is_constant),
                _shapes(node.outputs),
                " ".join(dict.fromkeys(operand.type for operand in node.outputs)),
                _amount(node.multiply_adds),
                _amount(node.weight_bytes),
                names[node.name],
            )
            for node in nodes
        ],
        align="><<<<>>",
    )
    if any(operand.is_assumed for node in nodes for operand in node.outputs):
        display.print_text("~ marks a shape that the file declares, and that could not be inferred.")


def _shapes(operands: Iterable[OperandSummary]) -> str:
    shown = ["~" * operand.is_assumed + show(operand.shape).replace(" ", "") for operand in operands]
    if len(shown) > _MOST_OPERANDS:
        shown[_MOST_OPERANDS - 1 :] = [f"+{len(shown) - _MOST_OPERANDS + 1} more"]
    return " ".join(shown)


def _print_totals(summary: ModelSummary, most: int | None) -> None:
    origin = f", {quoted(summary.description)}" if summary.description else ""
    arena = summary.arenas[0]
    planner = "its own planner" if summary.carried_arena_bytes is None else "the plan that the file carries"
    warning = "TFLite Micro   would refuse it or give other values: see `circlet preflight`\n"
    is_partial = any(node.multiply_adds is None for node in summary.nodes)
    uncounted = ", and those of the nodes that cannot run" if is_partial else ""
    display.print_text(
        f"\nfile           {summary.file_bytes:,} bytes of {summary.format}{origin}\n"
        f"weights        {summary.weight_bytes:,} bytes\n"
        f"multiply-adds  {summary.multiply_adds:,}{uncounted}\n"
        f"arena          {arena.size:,} bytes in TFLite Micro ({arena.kernels} kernels, {arena.target})\n"
        f"activations    {arena.activations:,} bytes of that, with {planner}\n"
        f"state          {summary.state_bytes:,} bytes\n"
        f"{'' if summary.suits_tflite_micro else warning}"
        f"circlet        {'runs this model' if summary.can_run else 'cannot run this model:'}"
    )
    for problem in summary.problems[:most]:
        display.print_text(f"  {printable(problem.message)}")
    _print_omitted(len(summary.problems), most, "reasons")


def _print_metadata(metadata: ModelMetadata) -> None:
    display.print_notes(filter(None, [metadata.fault]))
    credits = [metadata.name, metadata.version, metadata.author, metadata.license]
    lines = [
        f"  {role} {position}: {facts}"
        for role, side in (("input", metadata.inputs), ("output", metadata.outputs))
        for position, tensor in enumerate(side)
        if (facts := _facts(tensor))
    ]
    if lines or any(credits):
        display.print_text("\n".join([f"\nMetadata: {printable(', '.join(filter(None, credits)))}", *lines]))


def _facts(tensor: TensorMetadata) -> str:
    normalization = {"mean": tensor.mean, "std": tensor.std}
    facts = [
        f"{name} {','.join(f'{v:g}' for v in values)}" for name, values in normalization.items() if values
    ]
    if tensor.sample_rate:
        facts.append(f"sound at {tensor.sample_rate:,} Hz")
    if labels := tensor.labels:
        shown, more = ", ".join(map(quoted, labels[:_SHOWN_LABELS])), len(labels) > _SHOWN_LABELS
        facts.append(f"{len(labels):,} label(s): {shown}{', ...' if more else ''}")
    return ", ".join(facts)
