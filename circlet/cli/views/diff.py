"""A diff as text: every layer of a small model, or totals by operator and the layers that matter most."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from circlet.cli.display import print_table, print_text
from circlet.cli.views.names import shortened_apart
from circlet.errors import printable
from circlet.workbench.diff import Diff, Layer, LayerDiff
from circlet.workbench.diff.report import VARYING_MARGIN

_COLUMNS = "A,B,operator,differ,max error,steps,rms,SQNR,loss,cosine,saturated,name"
_MOST_LISTED = 40
_TOP = 5
"""Of a larger model, this many of each are listed: first to diverge, most hurt, and outputs."""


def print_diff(found: Diff, is_dump: bool, everything: bool) -> None:
    listed: Sequence[LayerDiff] = found.layers
    if len(listed) > _MOST_LISTED and not everything:
        _print_totals(found.layers)
        listed = _top_layers(found)
        print_text(f"\nThe {len(listed)} layer(s) that matter most; --all lists every one.")
    names = shortened_apart(layer.b.name for layer in found.layers)
    rows = ([*_row(layer), names[layer.b.name]] for layer in listed)
    print_table(_COLUMNS.split(","), rows, align=">><>>>>>>>>")
    print_text("\n".join(["", *_verdict(found, is_dump)]))


def _print_totals(layers: Sequence[LayerDiff]) -> None:
    groups: dict[str, list[LayerDiff]] = defaultdict(list)
    for layer in sorted(layers, key=lambda layer: (-layer.sqnr_loss, layer.b.node is None)):
        groups[layer.b.operator].append(layer)
    rows = (
        [
            operator,
            len(group),
            sum(layer.diverges for layer in group),
            _decibels(min(layer.sqnr for layer in group)),
            _number(group[0].sqnr_loss or None, ".1f"),
        ]
        for operator, group in groups.items()
    )
    print_table(["operator", "layers", "diverge", "least SQNR", "most loss"], rows, align="<>>>>")


def _top_layers(found: Diff) -> list[LayerDiff]:
    layers = found.layers
    hurt = sorted((layer for layer in layers if layer.sqnr_loss >= 1), key=lambda layer: -layer.sqnr_loss)
    diverging = [layer for layer in layers if layer.diverges]
    diverging.sort(key=lambda layer: layer is not found.first_divergence)
    outputs = [layer for layer in layers if layer.is_output]
    chosen = {layer.b for group in (diverging, hurt, outputs) for layer in group[:_TOP]}
    return [layer for layer in layers if layer.b in chosen] or [layers[-1]]


def _verdict(found: Diff, is_dump: bool) -> Iterator[str]:
    yield f"{len(found.layers):,} layers compared on {found.samples:,} sample(s); * marks those that diverge."
    if found.only_in_a:
        yield _unmatched("Not in the dump" if is_dump else "Only in A", found.only_in_a)
    if found.only_in_b:
        yield _unmatched("Only in B", found.only_in_b)
    if (first := found.first_divergence) is not None:
        yield f"First divergence: {first.b.label}, {_evidence(first)}."
        yield from (f"Known of TFLite Micro: {printable(cause)}." for cause in found.known_causes[:_TOP])
    else:
        subject = "dumped value" if is_dump else "compared layer" if found.only_in_a else "layer"
        is_equal = not any(layer.differing for layer in found.layers)
        yield f"No divergence: every {subject} is {'equal' if is_equal else 'within the tolerance'}."
    if (hurt := found.most_hurt) is not None:
        saturated = f", with {_share(hurt.saturated)} of its values saturated" if hurt.saturated else ""
        loss = f"{hurt.sqnr_loss:.1f} dB of" if math.isfinite(hurt.sqnr_loss) else "all of its"
        yield f"Most hurt: {hurt.b.label} loses {loss} SQNR{saturated}."


def _row(layer: LayerDiff) -> list[str]:
    return [
        *(_place(side) for side in (layer.a, layer.b)),
        layer.b.operator + " *" * layer.diverges,
        _share(layer.differing / max(layer.values, 1)),
        f"{layer.max_error:.3g}",
        _number(layer.max_steps, ".1f"),
        _number(layer.rms_steps, ".2f"),
        _decibels(layer.sqnr),
        _number(layer.sqnr_loss or None, ".1f"),
        _number(layer.cosine, ".5f"),
        _share(layer.saturated),
    ]


def _place(layer: Layer) -> str:
    return "in" if layer.operator == "input" else _number(layer.node, "d")


def _decibels(sqnr: float) -> str:
    return "equal" if sqnr == math.inf else f"{sqnr:.1f}"


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _share(share: float | None) -> str:
    return "<0.1%" if share and share < 0.0005 else _number(share, ".1%")


def _unmatched(heading: str, layers: Sequence[Layer]) -> str:
    more = f" and {len(layers) - _TOP} more" if len(layers) > _TOP else ""
    return f"{heading}: {', '.join(layer.label for layer in layers[:_TOP])}{more}."


def _evidence(layer: LayerDiff) -> str:
    at = layer.first_difference
    if at is None:
        sqnr, varying = f"whose SQNR is {layer.sqnr:.1f} dB", layer.varying_sqnr
        if varying is None or varying >= layer.sqnr - VARYING_MARGIN:
            return sqnr
        return f"{sqnr}, but {varying:.1f} dB in what varies between samples"
    if at.index is None:
        found = "them in another shape" if at.a == at.b else f"{at.b:,}"
        return f"in sample {at.sample}: A has {at.a:,} values and B has {found}"
    a, b = (f"{value:.8g}" if isinstance(value, float) else str(value) for value in (at.a, at.b))
    return f"in sample {at.sample} at {list(at.index)}: A has {a} and B has {b}"
