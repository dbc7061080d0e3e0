"""Scores regressors by their errors, and autoencoders by how their errors tell anomalies apart."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

import numpy as np

from circlet.errors import InputError, quoted
from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.metrics import false_counts, roc_auc
from circlet.workbench.evaluation.report import Report
from circlet.workbench.evaluation.runs import Run
from circlet.workbench.evaluation.true_classes import ClassNames, as_numbers
from circlet.workbench.evaluation.truth import Truth
from circlet.workbench.outputs.labels import HEADING, folded
from circlet.workbench.tasks.values import NORMAL, Reconstruction, Regression

_DCASE_NAME = re.compile(r"(?<![a-z])(normal|anomaly|abnormal)(?![a-z])")
"""As in normal_id_01_00000000.wav, which is how DCASE's and MLPerf Tiny's data sets mark their files."""


def score_regression(task: Regression, run: Run) -> Report:
    if run.request.source is None:
        raise InputError("the true values are missing; give them with --truth")
    truth = run.truth()
    wanted = as_numbers(truth.values)
    if len(odd := np.argwhere(~np.isfinite(wanted))):
        cell = quoted(str(truth.values[tuple(odd[0])]))
        raise InputError(f"answer {odd[0, 0] + 1} of the truth is {cell}, which is no finite number")
    made = _values(task, run)
    width = made.shape[1]
    if wanted.size == max(wanted.shape) and truth.rows_are is None and (width == 1 or len(made) == 1):
        wanted = wanted.reshape((-1, 1) if width == 1 else (1, -1))  # a row and a column then mean the same
    if not wanted.size or wanted[0].size != width:
        raise InputError(
            f"the model gives {width} value(s) for a sample, but the truth has the shape "
            f"{list(wanted.shape)}; --truth FILE:COLUMN,COLUMN picks columns"
        )
    rows, _ = run.truth_rows(truth._replace(values=wanted))
    wanted = wanted.reshape(-1, width)[rows]
    errors, spreads = np.abs(made - wanted), wanted.var(axis=0)
    squares = np.square(errors).mean(axis=0)
    metrics = {
        "mae": float(errors.mean()),
        "rmse": float(np.sqrt(squares.mean())),
        "r2": float((1 - squares / spreads).mean()) if np.ptp(wanted, axis=0).all() else None,
        "max_error": float(errors.max()),
    }
    shown = 0 if width == 1 else slice(None)
    columns = {"truth": wanted[:, shown], "predicted": made[:, shown], "error": errors.mean(axis=1)}
    return Report(task.name, metrics, run.names(), columns, columns["error"], notes=truth.notes)


def score_reconstruction(task: Reconstruction, run: Run) -> Report:
    """A file that has one answer is judged by the mean error of its samples, as in DCASE and MLPerf Tiny."""
    truth, threshold = _anomaly_truth(task, run), task.options.threshold
    if 1 in (len(truth.values), truth.values[:1].size):
        truth = truth._replace(values=truth.values.reshape(-1))
    is_anomaly, note = _anomalies(truth.values, task.labels)
    made = _values(task, run)
    rows, is_by_file = run.truth_rows(truth)
    errors, notes = made[:, 0].astype(np.float64), [*truth.notes, note]
    if is_by_file:
        rows, files = np.unique(rows, return_inverse=True)
        errors = np.bincount(files, errors) / np.bincount(files)
        notes += ["judged each file by the mean error of its samples"] * (len(rows) < len(files))
    is_anomaly, names = is_anomaly[rows], run.samples.file_paths if is_by_file else run.names()
    metrics = {"roc_auc": roc_auc(errors, is_anomaly)}
    # Without a threshold, a sample is wrong by how many of the other kind it is out of order with.
    below = np.searchsorted(np.sort(errors[is_anomaly]), errors, "right")
    above = np.searchsorted(np.sort(-errors[~is_anomaly]), -errors, "right")
    badness = np.where(is_anomaly, above, below)
    if threshold is not None:
        is_wrong = (errors > threshold) != is_anomaly
        metrics |= {"accuracy": float((~is_wrong).mean()), **false_counts(errors > threshold, is_anomaly)}
        badness = is_wrong * (1 + np.abs(errors - threshold))
    columns = {"truth": np.where(is_anomaly, "anomaly", "normal"), "error": errors}
    return Report(task.name, metrics, names, columns, badness, threshold=threshold, notes=notes)


def _values(task: Regression, run: Run) -> Array:
    """Runs the model, and gives a row of the task's values for each result."""
    parts = list(run.rows(task.values))
    if len({part.shape[1] for part in parts}) > 1:
        raise InputError("the model gives different numbers of values for different samples")
    made = np.concatenate(parts)
    if len(odd := np.argwhere(~np.isfinite(made))):
        raise InputError(f"the model gives {made[tuple(odd[0])]} for sample {quoted(run.names()[odd[0, 0]])}")
    return made


def _anomaly_truth(task: Reconstruction, run: Run) -> Truth:
    known = [*map(folded, task.labels or NORMAL), "anomaly"]

    def is_heading(column: Sequence[str]) -> bool:
        is_odd = column[0] not in column[1:] and folded(column[0]) not in known
        return is_odd and (len(set(column)) > 2 or HEADING.fullmatch(column[0]) is not None)

    if run.request.source is not None:
        return run.truth(is_heading)
    paths = run.samples.file_paths
    marks = [_DCASE_NAME.findall(os.path.basename(path).lower()) for path in paths]
    are_marked = len(set(map(os.path.dirname, paths))) == 1 and all(len(found) == 1 for found in marks)
    if are_marked and task.labels is None and (run.request.partial or not run.samples.unread):
        return Truth(np.array(marks), "files")
    return ClassNames(2, task.labels or NORMAL).of_paths(run)


def _anomalies(values: Array, labels: Sequence[str] | None) -> tuple[Array, str]:
    """Which answers are anomalies, and a note that says so."""
    if values.ndim != 1:
        raise InputError("the truth has several columns; pick one with --truth FILE:COLUMN")
    numbers = as_numbers(values)
    spelt = values if np.isnan(numbers).any() else np.strings.mod("%g", numbers)
    names = np.array(list(map(folded, spelt.tolist())))
    found = sorted(set(names.tolist()))
    if labels and (
        set(found) <= set(map(folded, labels)) or (len(labels) == 1 and folded(labels[0]) in found)
    ):
        anomalous = {folded(labels[-1])}
    elif set(found) <= {"0", "1"}:
        anomalous = {"1"}
    elif not labels and set(found) & set(NORMAL):
        anomalous = set(found) - set(NORMAL)
    else:
        raise InputError(
            f"the truth has {quoted(', '.join(found))}, which does not show what is normal; "
            "give 0 and 1, or name the two with --labels NORMAL,ANOMALY"
        )
    return np.isin(names, list(anomalous)), f"took {quoted(', '.join(sorted(anomalous)))} for the anomalies"
