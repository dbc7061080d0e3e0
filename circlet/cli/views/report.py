"""The report on a task as text or JSON. `listed` is how much of each long list is shown, or None for all."""

from __future__ import annotations

from typing import Any

from circlet.cli import display
from circlet.workbench.evaluation.report import Report


def document(report: Report, listed: int | None) -> dict[str, Any]:
    other = report.against
    return {
        "task": report.task,
        "samples": report.samples,
        **report.metrics,
        "threshold": report.threshold,
        "classes": report.classes,
        "worst": report.worst(listed),
        "against": other and {**other.metrics, "changes": report.changes(listed)},
        "notes": report.notes,
    }


def show(report: Report, listed: int | None) -> None:
    at = "" if report.threshold is None else f", at a threshold of {report.threshold:g}"
    display.print_text(f"{report.task} on {report.samples:,} sample(s){at}:")
    display.print_records(report.comparison())
    # The third column is each task's headline figure.
    classes = sorted(report.classes, key=lambda row: 2 if (figure := [*row.values()][2]) is None else figure)
    more = None if listed is None else listed + 1
    for title, rows in (
        ("Classes, the worst first", classes),
        ("The worst samples", report.worst(more)),
        ("Samples that differ most in the other model", report.changes(more)),
    ):
        if rows:
            rest = f" (--all shows more than {listed})" if len(rows) > (listed or len(rows)) else ""
            display.print_text(f"\n{title}{rest}:")
            display.print_records(rows[:listed])
