"""Draws a diff: each layer's SQNR, error and saturation."""

from __future__ import annotations

import math

from matplotlib.figure import Figure

from circlet.workbench.diff.report import Diff
from circlet.workbench.figures import BLUE, GREY, ORANGE, RED, label_step, literal, new_figure


def plot_diff(diff: Diff) -> Figure:
    """Layers run from left to right. Store the figure with `figures.save`."""
    layers, places = diff.layers, range(len(diff.layers))
    is_quantized = any(layer.max_steps is not None for layer in layers)
    figure = new_figure(len(layers), 8)
    panels = figure.subplots(2 + is_quantized, sharex=True, height_ratios=[2, 1, 1][: 2 + is_quantized])
    quality, error = panels[:2]
    quality.plot(places, [_finite(layer.sqnr) for layer in layers], "o-", color=BLUE, markersize=4)
    if equal := [place for place in places if layers[place].sqnr == math.inf]:
        top = quality.get_xaxis_transform()
        quality.plot(equal, [0.97] * len(equal), "^", color=GREY, transform=top, label="equal")
    quality.set(ylabel="SQNR (dB)", title=f"B against A over {diff.samples:,} sample(s)")
    quality.margins(y=0.12)
    if is_quantized:
        error.bar(places, [_finite(layer.max_steps) for layer in layers], color=GREY, label="largest")
        error.bar(places, [_finite(layer.rms_steps) for layer in layers], color=BLUE, label="RMS")
        error.set(ylabel="error (steps)", ylim=0)
        error.legend(frameon=False, ncols=2)
        panels[2].bar(places, [100 * _finite(layer.saturated) for layer in layers], color=ORANGE)
        panels[2].set(ylabel="saturated (%)", ylim=0)
    else:
        error.bar(places, [_finite(layer.max_error) for layer in layers], color=BLUE)
        error.set(ylabel="largest error", ylim=0)
    for marked, role, style in (
        (diff.first_divergence, "first divergence", "--"),
        (diff.most_hurt, "most hurt", ":"),
    ):
        if marked is not None:
            label = literal(f"{role}: {marked.b.label}")
            quality.axvline(layers.index(marked), color=RED, linestyle=style, label=label)
    handles, roles = quality.get_legend_handles_labels()
    if handles:
        figure.legend(handles, roles, loc="outside lower center", ncols=2, frameon=False)
    for panel in panels:
        panel.grid(axis="y", alpha=0.3)
    shown = places[:: label_step(len(layers))]
    labels = [literal(layers[place].b.label.removeprefix("node ")) for place in shown]
    panels[-1].set_xticks(shown, labels, rotation=90, fontsize=7)
    return figure


def _finite(value: float | None) -> float:
    """NaN, which is not drawn, for what cannot be."""
    return value if value is not None and math.isfinite(value) else math.nan
