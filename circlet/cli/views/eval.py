"""An evaluation as text or JSON. `listed` is how much of each long list is shown, or None for all."""

from __future__ import annotations

from typing import Any

from circlet.cli import display
from circlet.workbench.evaluation import Evaluation

_MOST_CLASSES = 20
"""Of more, only the worst are shown."""


def document(found: Evaluation, listed: int | None) -> dict[str, Any]:
    other, flips = found.against, found.flips()
    return {
        "task": "classes",
        "samples": found.samples,
        "correct": found.correct,
        **found.metrics,
        "top": found.top,
        "threshold": found.threshold,
        "classes": found.classes,
        "confusion": found.confusion,
        "mistakes": found.mistakes(listed),
        "against": other and {"accuracy": other.accuracy, "flipped": len(flips), "flips": flips},
        "notes": found.notes,
    }


def show(found: Evaluation, listed: int | None) -> None:
    figures = {"accuracy": f"{found.accuracy:.2%} ({found.correct:,} of {found.samples:,})"}
    if found.top > 1:
        figures[f"top {found.top}"] = f"{found.top_accuracy:.2%}"
    if found.roc_auc is not None:
        figures["ROC AUC"] = f"{found.roc_auc:.4f}"
    if found.threshold is not None:
        (true_negatives, false_positives), (misses, hits) = found.confusion.tolist()
        figures[f"above {found.threshold:g}"] = (
            f"means {found.labels[1]}: "
            f"{false_positives:,} false positive(s) of {true_negatives + false_positives:,}, "
            f"{misses:,} false negative(s) of {misses + hits:,}"
        )
    if (other := found.against) is not None:
        figures["other model"] = f"{other.accuracy:.2%} ({other.correct:,} of {other.samples:,})"
    width = max(map(len, figures))
    display.print_text("\n".join(f"{name:<{width}}  {figure}" for name, figure in figures.items()))
    _print_classes(found, listed)
    if mistakes := found.mistakes(listed):
        wrong = found.samples - found.correct
        order, columns = (", the most confident first", 4) if found.has_scores else ("", 3)
        display.print_text(f"\n{wrong:,} mistake(s){order}{_rest(wrong, listed)}:")
        rows = [(each.name, each.truth, each.predicted, f"{each.score or 0:.4g}") for each in mistakes]
        display.print_table(["sample", "true", "predicted", "score"][:columns], [r[:columns] for r in rows])
    if other is not None:
        _print_flips(found, listed)


def _print_classes(found: Evaluation, listed: int | None) -> None:
    """Each class's precision and recall, beside the confusion matrix if it fits."""
    rows = [
        [each.label, f"{each.samples:,}", _share(each.precision), _share(each.recall)]
        for each in found.classes
    ]
    headers = ["class", "samples", "precision", "recall"]
    if len(rows) <= _MOST_CLASSES:
        display.print_text("\nEach true class, and how many of its samples were predicted as each:")
        headers += [row[0][:8] for row in rows]
        align = "<".ljust(len(headers), ">")
        rows = [
            [*row, *(str(n or ".") for n in counts)]
            for row, counts in zip(rows, found.confusion.tolist(), strict=True)
        ]
    else:
        display.print_text(f"\n{len(rows):,} classes, the lowest recall first{_rest(len(rows), listed)}:")
        headers, align = [*headers, "most often taken for"], "<>>>"
        for n, counts in enumerate(found.confusion.tolist()):
            counts[n] = 0
            rows[n].append(f"{rows[counts.index(max(counts))][0]} ({max(counts):,})" if any(counts) else "")
        recalls = [2 if each.recall is None else each.recall for each in found.classes]
        rows = [rows[n] for n in sorted(range(len(rows)), key=recalls.__getitem__)[:listed]]
    display.print_table(headers, rows, align)


def _print_flips(found: Evaluation, listed: int | None) -> None:
    flips = found.flips()
    if not flips:
        display.print_text("\nNo prediction flips.")
        return
    ours, theirs = (sum(f.predicted == f.truth for f in flips), sum(f.other == f.truth for f in flips))
    display.print_text(
        f"\n{len(flips):,} prediction(s) flip: this model is right in {ours:,}, and the other in "
        f"{theirs:,}{_rest(len(flips), listed)}:"
    )
    rows = [(flip.name, flip.truth, flip.predicted, flip.other) for flip in flips[:listed]]
    display.print_table(["sample", "true", "this model", "other model"], rows)


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _rest(count: int, listed: int | None) -> str:
    return f" (--all shows more than {listed})" if listed is not None and count > listed else ""
