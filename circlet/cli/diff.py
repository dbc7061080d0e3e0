"""Compare B with the reference A layer by layer, and name the first layer that diverges.

B is another model, the same model under other settings, or tensors dumped from a device: a .npz file or
a folder of .npy, .bin, .raw, .txt or .csv files, each named after a tensor's index (12), a node (node3)
or a tensor's name. The exit status is 1 if a layer diverges.
"""

from __future__ import annotations

import argparse
import dataclasses
import math
import os
from collections.abc import Sequence

from circlet.cli import display, options
from circlet.cli.names import shortened
from circlet.errors import CircletError, InputError
from circlet.interpreter.runner import Runner
from circlet.workbench.diff import Diff, Layer, LayerDiff, Tolerance, choose_samples, diff, diff_dump
from circlet.workbench.diff.report import DEFAULT_MIN_SQNR
from circlet.workbench.running import entry_point

EXAMPLES = """
  circlet diff float.tflite int8.tflite samples.npy --plot layers.png
  circlet diff model.tflite model.circle --random 100
  circlet diff model.tflite model.tflite --numerics-b litert --random 100
  circlet diff model.tflite model.tflite --pal-b reference photo.jpg
  circlet diff model.tflite device_dump/ input.bin
"""
_COLUMNS = "A,B,operator,differ,max error,steps,rms,SQNR,loss,cosine,saturated,name"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser, "MODEL_A")
    add = parser.add_argument
    add("other", metavar="MODEL_B", help="a model, or tensors dumped from a device")
    add("--plot", metavar="FILE", help="draw each layer's error, as .png, .svg or .pdf")
    options.add_calls(parser)
    options.add_runtime(parser)
    add = parser.add_argument_group("runtime of B, where it is not that of A").add_argument
    add("--pal-b", choices=options.PALS)
    add("--numerics-b", choices=options.NUMERICS)
    add = parser.add_argument_group("when a layer diverges").add_argument
    usual, number = Tolerance(), options.finite_number
    add(
        "--steps",
        type=options.whole_number(0),
        default=usual.steps,
        metavar="N",
        help="codes may differ by N (default: 0)",
    )
    add(
        "--rtol",
        type=number,
        default=usual.rtol,
        help="floats may differ by this share of the tensor's peak (default: %(default)g)",
    )
    add("--atol", type=number, default=usual.atol, help="and by this much more (default: %(default)g)")
    add(
        "--min-sqnr",
        type=number,
        metavar="DB",
        help=f"judge by SQNR alone (default: {DEFAULT_MIN_SQNR:g} dB where quantization differs)",
    )
    options.add_inputs(parser)


def execute(args: argparse.Namespace) -> int:
    tolerance = Tolerance(args.steps, args.rtol, args.atol, args.min_sqnr)
    a = _runner(args, "A")
    if _is_dump(args.other):
        if args.pal_b or args.numerics_b:
            raise InputError(
                "B is a dump, so it has no PAL or numerics; choose A's with --pal and --numerics"
            )
        samples = options.samples_from(args, a)
        with display.progress("comparing", samples.expected) as advance:
            found = diff_dump(
                a, args.other, samples, tolerance=tolerance, sequence=args.sequence, progress=advance
            )
    else:
        b = _runner(
            args, "B", model=args.other, pal=args.pal_b or args.pal, numerics=args.numerics_b or args.numerics
        )
        samples, source = choose_samples(a, b, lambda runner: options.samples_from(args, runner))
        with display.progress("comparing", samples.expected) as advance:
            found = diff(
                a, b, samples, source=source, tolerance=tolerance, sequence=args.sequence, progress=advance
            )
    found = dataclasses.replace(found, notes=(*samples.notes(), *found.notes))
    if args.plot is not None:
        from circlet.workbench import figures
        from circlet.workbench.diff.plot import plot_diff

        figures.save(plot_diff(found), args.plot, protect=[args.model, args.other, *samples.paths])
    display.print_notes(found.notes)
    if args.json:
        display.print_json(found)
    else:
        _print(found)
    return int(found.first_divergence is not None)


def _runner(args: argparse.Namespace, side: str, **overrides: str) -> Runner:
    try:
        return entry_point(options.interpreter_from(args, **overrides), args.signature)
    except CircletError as error:
        is_forgotten = side == "B" and not args.inputs and not args.random and (args.pal_b or args.numerics_b)
        hint = "; to compare a model with itself, name it twice" if is_forgotten else ""
        error.args = (f"model {side}: {error}{hint}",)
        raise


def _is_dump(path: str) -> bool:
    if os.path.isdir(path):
        return not os.path.exists(os.path.join(path, "metadata", "MANIFEST"))
    return path.lower().endswith(".npz")


def _print(found: Diff) -> None:
    display.print_table(_COLUMNS.split(","), map(_row, found.layers), align=">><>>>>>>>>")
    lines = [
        "",
        f"{len(found.layers)} layers compared on {found.samples:,} sample(s); * marks those that diverge.",
    ]
    lines += [
        _unmatched(side, only) for side, only in (("A", found.only_in_a), ("B", found.only_in_b)) if only
    ]
    if (first := found.first_divergence) is not None:
        lines.append(f"First divergence: {first.b.label}, {_evidence(first)}.")
    else:
        is_equal = not any(layer.differing for layer in found.layers)
        lines.append(f"No divergence: every layer is {'equal' if is_equal else 'within the tolerance'}.")
    if (hurt := found.most_hurt) is not None:
        saturated = f", with {_share(hurt.saturated)} of its values saturated" if hurt.saturated else ""
        lines.append(f"Most hurt: {hurt.b.label} loses {hurt.sqnr_loss:.1f} dB of SQNR{saturated}.")
    display.print_text("\n".join(lines))


def _row(layer: LayerDiff) -> list[str]:
    return [
        *("in" if side.node is None else str(side.node) for side in (layer.a, layer.b)),
        layer.b.operator + " *" * layer.diverges,
        _share(layer.differing / max(layer.values, 1)),
        f"{layer.max_error:.3g}",
        _number(layer.max_steps, ".1f"),
        _number(layer.rms_steps, ".2f"),
        "equal" if layer.sqnr == math.inf else f"{layer.sqnr:.1f}",
        _number(layer.sqnr_loss or None, ".1f"),
        _number(layer.cosine, ".5f"),
        _share(layer.saturated),
        shortened(layer.b.name),
    ]


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _share(share: float | None) -> str:
    return "<0.1%" if share and share < 0.0005 else _number(share, ".1%")


def _unmatched(side: str, layers: Sequence[Layer]) -> str:
    more = f" and {len(layers) - 5} more" if len(layers) > 5 else ""
    return f"Only in {side}: {', '.join(layer.label for layer in layers[:5])}{more}."


def _evidence(layer: LayerDiff) -> str:
    at = layer.first_difference
    if at is None:
        return f"whose SQNR is {layer.sqnr:.1f} dB"
    if at.index is None:
        return f"in sample {at.sample}: A has {at.a:,} values and B has {at.b:,}"
    a, b = (f"{value:.8g}" if isinstance(value, float) else str(value) for value in (at.a, at.b))
    return f"in sample {at.sample} at {list(at.index)}: A has {a} and B has {b}"
