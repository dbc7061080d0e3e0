"""Draws a memory plan: offsets against time."""

from __future__ import annotations

from matplotlib.artist import Artist
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from circlet.workbench.figures import BLUE, ORANGE, RED, label_step, literal, new_figure
from circlet.workbench.memory import MemoryPlan, Moment


def plot_memory(plan: MemoryPlan) -> Figure:
    """Each buffer is a box from its first use to its last. Store the figure with `figures.save`."""
    times = len(plan.timeline)
    figure = new_figure(times, 6.5)
    axes = figure.subplots()
    boxes = [
        Rectangle((b.first_use - 0.45, b.offset), b.last_use - b.first_use + 0.9, b.size)
        for b in plan.buffers
    ]
    colours = [ORANGE if len(buffer.tensors) > 1 else BLUE for buffer in plan.buffers]
    edge = 0.6 if times < 300 else 0
    axes.add_collection(PatchCollection(boxes, facecolors=colours, edgecolors="white", linewidths=edge))
    edges = [time - 0.5 for time in range(times + 1)]
    live = axes.stairs(
        [m.live_bytes for m in plan.timeline], edges, color="black", baseline=None, label="live bytes"
    )
    peak = axes.axvspan(plan.peak.time - 0.5, plan.peak.time + 0.5, color=RED, alpha=0.18, zorder=0)
    peak.set_label(literal(f"peak: {plan.peak.label}"))
    lines: list[Artist] = [live, peak]
    top = plan.size
    if plan.tflite_micro is not None:
        default = plan.tflite_micro.default_size
        label = f"TFLite Micro's own plan: {default:,}"
        lines.append(axes.axhline(default, color=RED, linestyle="--", linewidth=1, label=label))
        top = max(top, default)
    kinds = [Patch(color=BLUE, label="one tensor"), Patch(color=ORANGE, label="shared by several tensors")]
    figure.legend(handles=[*kinds, *lines], loc="outside lower center", ncols=3, frameon=False)
    shown = plan.timeline[:: label_step(times)]
    labels = [literal(_short_label(moment)) for moment in shown]
    axes.set_xticks([moment.time for moment in shown], labels, rotation=90, fontsize=7)
    axes.set(xlim=(-0.5, times - 0.5), ylim=(0, max(top, 16) * 1.04), ylabel="offset in bytes")
    axes.set_title(
        f"The smallest layout of activations: {plan.size:,} bytes (lower bound {plan.lower_bound:,})"
    )
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return figure


def _short_label(moment: Moment) -> str:
    """A moment's label on the axis, such as "2:5 (ADD)"."""
    return (
        f"{moment.place} {moment.label[moment.label.index('(') :]}"
        if moment.node is not None
        else moment.place
    )
