"""Lines a classifier's predictions up with the true classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.workbench.evaluation.decision_rule import DecisionRule
from circlet.workbench.evaluation.results import Evaluation, Predictions
from circlet.workbench.evaluation.runs import Run
from circlet.workbench.evaluation.true_classes import ClassNames, Meaning, TrueClasses
from circlet.workbench.outputs.averaging import MovingAverage
from circlet.workbench.outputs.classifier import Classifier
from circlet.workbench.outputs.labels import Labels


def classifiers_of(runners: Sequence[Runner], labels: Labels | None, scores: str | None) -> list[Classifier]:
    """The output of each model that scores the same classes. Converters may rename it."""
    first = Classifier(runners[0], labels, scores)
    if len(runners) == 1:
        return [first]
    names = [info.name for info in runners[1].outputs]
    name = first.info.name if first.info.name in names else "0" if scores and len(names) == 1 else None
    other = Classifier(runners[1], labels, name)
    if other.classes != first.classes and not (other.is_index or first.is_index):
        raise InputError(f"the model scores {first.classes} classes, and the other {other.classes}")
    return [first, other]


def classify(rules: Sequence[DecisionRule], runs: Sequence[Run], meaning: Meaning | None) -> list[Evaluation]:
    """An evaluation of each model."""
    classifiers = [rule.classifier for rule in rules]
    counts = [len(each.labels or ()) if each.is_index else max(each.classes, 2) for each in classifiers]
    known = ClassNames(max(counts) or None, classifiers[0].labels, meaning).read(runs[0])
    results = [_evaluation(rule, run, known) for rule, run in zip(rules, runs, strict=True)]
    # A class index can lie beyond the classes that the truth shows.
    last, count = max(int(each.predictions.classes.max()) for each in results), len(known.labels)
    if last >= count and known.is_alphabetical:
        raise InputError(f"the truth names {count} class(es), but the model gives {last}; pass --labels")
    labels = [*known.labels, *map(str, range(count, last + 1))]
    found, *others = (replace(each, labels=labels) for each in results)
    order_notes = _order_notes(found) if known.is_alphabetical else []
    notes = [*known.truth.notes, *classifiers[0].notes, *order_notes, *found.notes]
    return [replace(found, notes=notes), *others]


def _evaluation(rule: DecisionRule, run: Run, known: TrueClasses) -> Evaluation:
    classifier, truth, smoothed = rule.classifier, known.truth, MovingAverage(rule.average, run.samples)
    read = classifier.indices if classifier.is_index else classifier.scores
    made = Predictions.joined(map(rule.predict, run.rows(lambda _, outputs: smoothed(read(outputs.arrays)))))
    names, files, notes = run.names(), run.samples.files, smoothed.notes()
    rows, is_by_file = run.truth_rows(truth)
    if is_by_file and len(rows) > len(files):
        if run.samples.are_recordings and rule.threshold is not None:
            order = np.lexsort((-made.scores, rows))
            peaks = order[np.unique(rows[order], return_index=True)[1]]
            made, names, rows = made.take(peaks), [names[n] for n in peaks], rows[peaks]
            notes.append("judged each recording by its highest score")
        else:
            notes.append(
                f"judged each of the {len(rows):,} samples in {len(files):,} file(s) by its file's class"
            )
    return Evaluation(
        known.labels, names, truth.values[rows], made, rule.threshold, notes=notes, paths=run.samples.paths
    )


def _order_notes(found: Evaluation) -> list[str]:
    """Notes for classes that were numbered alphabetically: that order, and any that suits better."""
    notes = [f"numbered the classes alphabetically, {quoted(', '.join(found.labels))}; --labels overrides it"]
    usual_truth = found.confusion.argmax(axis=0).tolist()
    if usual_truth != sorted(usual_truth) == list(range(len(found.labels))):
        order = quoted(",".join(found.labels[n] for n in usual_truth))
        notes.append(f"the predictions would suit another order of the classes: --labels {order}")
    return notes
