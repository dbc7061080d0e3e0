"""Draws an evaluation. Store the figure with `figures.save`."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from circlet.workbench.evaluation.report import Report
from circlet.workbench.evaluation.results import Evaluation
from circlet.workbench.figures import BLUE, GREY, ORANGE, RED, label_step, literal, new_figure

_MOST_COUNTED, _MOST_LABELLED = 20, 50


def plot(found: Evaluation | Report) -> Figure:
    return _plot_report(found) if isinstance(found, Report) else _plot_confusion(found)


def _plot_confusion(evaluation: Evaluation) -> Figure:
    """A cell's shade is its share of the true class."""
    counts, size = evaluation.confusion, len(evaluation.seen)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(4 + 0.35 * size, 12)
    figure = Figure(figsize=(side + 1, side), dpi=110, layout="constrained")
    panel = figure.subplots()
    image = panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="share of the true class", shrink=0.7)
    title = f"Accuracy {evaluation.accuracy:.2%} on {evaluation.samples:,} sample(s)"
    panel.set(xlabel="predicted", ylabel="true", title=title)
    places = range(0, size, -(-size // _MOST_LABELLED))
    labels = [literal(evaluation.labels[evaluation.seen[place]][:24]) for place in places]
    panel.set_xticks(places, labels, rotation=45, ha="right", rotation_mode="anchor")
    panel.set_yticks(places, labels)
    for row, column in np.argwhere(counts) if size <= _MOST_COUNTED else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        panel.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, fontsize=9)
    return figure


def _plot_report(report: Report) -> Figure:
    """Predicted against true values, each class's headline figure, or else how the errors are spread."""
    figure = new_figure(len(report.classes), 5.5)
    panel, columns = figure.subplots(), report.columns
    panel.set_title(report.headline)
    if "predicted" in columns:
        sides = {"other model": (report.against, ORANGE), "this model": (report, BLUE)}
        for name, (side, colour) in sides.items():
            if side is not None:
                points = columns["truth"].ravel(), side.columns["predicted"].ravel()
                panel.plot(*points, ".", color=colour, alpha=0.6, label=name, rasterized=True)
        panel.axline((columns["truth"].mean(),) * 2, slope=1, color=GREY, linewidth=1, label="no error")
        panel.set(xlabel="true", ylabel="predicted")
    elif report.classes:
        name, step = list(report.classes[0])[2], label_step(len(report.classes))
        panel.bar(
            range(len(report.classes)), [row[name] or 0 for row in report.classes], color=BLUE, label=name
        )
        labels = [literal(row["label"][:24]) for row in report.classes[::step]]
        panel.set_xticks(range(0, len(report.classes), step), labels, rotation=45, ha="right")
        panel.set_ylim(0, 1)
    else:
        name, errors = list(columns.items())[-1]
        kinds = columns.get("truth", np.full(len(errors), "samples"))
        edges = np.histogram_bin_edges(errors, 40)
        for kind, colour in zip(np.unique(kinds)[::-1], (BLUE, ORANGE), strict=False):
            panel.hist(errors[kinds == kind], edges.tolist(), color=colour, alpha=0.6, label=kind)
        if report.threshold is not None:
            panel.axvline(report.threshold, color=RED, label="threshold")
        panel.set(xlabel=name, ylabel="samples")
    panel.legend()
    return figure
