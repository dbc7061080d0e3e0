"""Which output of a model scores classes, what they are called, and which are best."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from circlet.errors import InputError, printable, quoted
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.schema.model_metadata import read_metadata
from circlet.workbench.outputs.labels import MOST_CLASSES, Labels, read_labels
from circlet.workbench.outputs.structure import (
    DETECTION_OPERATOR,
    SOFTMAXES,
    described_outputs,
    holds_indices,
    is_autoencoder,
    last_operator,
    output_named,
)


class Ranking(NamedTuple):
    """The k best classes and their scores, both as [samples, rows of scores in a sample, k]."""

    classes: Array
    scores: Array
    """Real values, also for a quantized output."""


class Classifier:
    """The output that has a score for each class, along its last axis that is longer than 1.

    Without an `output` name, the model or the labels must leave no doubt which output that is.
    A single score may have one label, or two: for low and for high scores. A model that ends in ARG_MAX
    gives a class index in place of scores, which may have any number of labels.
    """

    def __init__(self, runner: Runner, labels: Labels | None = None, output: str | None = None) -> None:
        infos, metadata = runner.outputs, read_metadata(runner.runtime.model)
        counts = {n: _class_count(infos[n].shape) for n in _candidates(runner, output)}
        self.notes = [metadata.fault] if metadata.fault and labels is None else []
        self.is_index = all(counts[n] == 1 and holds_indices(infos[n]) for n in counts)
        if labels is not None:
            allowed = [*counts.values(), 2] if 1 in counts.values() else list(counts.values())
            offered = dict.fromkeys(counts, read_labels(labels, None if self.is_index else allowed))
        else:
            offered = {
                n: list(metadata.of_tensor(runner.subgraph_index, infos[n].index).labels) for n in counts
            }
        suiting = [n for n in counts if len(offered[n]) == counts[n] or (self.is_index and offered[n])]
        suiting = suiting or [n for n in counts if (len(offered[n]), counts[n]) == (2, 1)]
        self.position = _only_one(runner, suiting or list(counts))
        self.info, self.classes = infos[self.position], counts[self.position]
        if output is None and not suiting and is_autoencoder(runner, self.info):
            raise _no_classifier(runner, "its output has the shape of its input, as an autoencoder's has")
        self.labels = offered[self.position] if suiting else None
        self._names = np.array([printable(label) for label in self.labels or ()], object)
        if suiting and labels is None:
            self.notes.append("the labels are from the model's metadata")
        if self.classes == 1 and not self.is_index and self.labels and len(self.labels) == 2:
            low, high = map(quoted, self.labels)
            self.notes.append(
                f"the single score goes to the second label, {high}; if it is that of {low}, as in "
                "MediaPipe's models, give --labels in the other order"
            )
        if len(infos) > 1 and output is None:
            self.notes.append(f"the scores are output {quoted(self.info.name)}; --scores NAME picks another")

    def scores(self, stacks: Sequence[Array]) -> Array:
        """The real scores in a batch of the model's outputs, as [samples, rows in a sample, classes]."""
        return self._in_rows(self.info.dequantize(stacks[self.position]))

    def indices(self, stacks: Sequence[Array]) -> Array:
        """The classes that a model with `is_index` names, in the shape of `scores`."""
        found = self._in_rows(stacks[self.position])
        count = len(self.labels) if self.labels else MOST_CLASSES
        if (beyond := found[(found < 0) | (found >= count)]).size:
            raise InputError(f"the model gives the class {beyond[0]}, which is not from 0 to {count - 1}")
        return found

    def rank(self, stacks: Sequence[Array], k: int, scores: Array | None = None) -> Ranking:
        """The `k` best classes, by the model's scores or by those given. Of equal scores, the first wins."""
        if self.is_index and self.labels:
            return Ranking(found := self.indices(stacks), np.ones(found.shape))
        coding = self.info.quantization
        # Codes of one scale are in the order of their values, and sort much faster.
        ranks_codes = scores is None and coding is not None and len(coding.scale) == 1 and self.classes > 1
        if scores is None:
            scores = self._in_rows(stacks[self.position]) if ranks_codes else self.scores(stacks)
        if self.classes == 1 and len(self.labels or ()) == 2:
            if ((scores < 0) | (scores > 1)).any():
                raise InputError("two labels need a single score to run from 0 to 1; give one label, or none")
            scores = np.concatenate([1 - scores, scores], axis=-1)
        keys = np.fmax(-scores, -np.inf) if scores.dtype.kind == "f" else ~scores  # NaN leads, as in argmax
        order = np.argsort(keys, axis=-1, kind="stable")[..., :k]
        best = np.take_along_axis(scores, order, axis=-1)
        return Ranking(order, self.info.dequantize(best) if ranks_codes else best)

    def names(self, classes: Array) -> Array:
        """The labels of `classes`, or their numbers if there are none."""
        return classes if self.labels is None else self._names[classes]

    def _in_rows(self, stack: Array) -> Array:
        classes = 1 if self.classes == 1 else _class_count(stack.shape[1:])
        if not stack.size or (self.labels and classes != self.classes):
            raise InputError(
                f"output {quoted(self.info.name)} has shape {list(stack.shape[1:])}, unlike its classes"
            )
        return stack.reshape(len(stack), -1, classes)


def _candidates(runner: Runner, name: str | None) -> list[int]:
    """The outputs that could hold the scores."""
    infos = dict(enumerate(runner.outputs))
    if name is not None or not infos:
        return [output_named(runner, name or "")]
    if any(last_operator(runner, info) == DETECTION_OPERATOR for info in infos.values()):
        raise _no_classifier(runner, "it ends in a detector's post-processing")
    if len(infos) == 1 and len(infos[0].shape) == 3 and last_operator(runner, infos[0]) in SOFTMAXES:
        return [0]  # scores for each step of a sequence
    rows = [n for n, info in infos.items() if sum(dim != 1 for dim in info.shape[1:]) <= 1]
    # Beside a table of boxes, a row is their scores. Only a softmax shows that it is over classes.
    has_table = any(len(info.shape) == 3 and min(info.shape[1:]) > 1 for info in infos.values())
    rows = [n for n in rows if not has_table or last_operator(runner, infos[n]) in SOFTMAXES]
    if not rows:
        raise _no_classifier(runner, "it gives tables or maps of values, and not one score for each class")
    if len(rows) == 1 and holds_indices(info := infos[rows[0]]) and _class_count(info.shape) > 1:
        raise _no_classifier(runner, f"its {info.dtype} output may hold indices")
    # A class index beside the scores only repeats them.
    return [n for n in rows if _class_count(infos[n].shape) > 1 or not holds_indices(infos[n])] or rows


def _only_one(runner: Runner, positions: list[int]) -> int:
    infos = runner.outputs
    ends = {n: last_operator(runner, infos[n]) for n in positions}
    # Beside a softmax, the other outputs are embeddings or state, unless they are scores too.
    if set(ends.values()) & set(SOFTMAXES):
        positions = [n for n in positions if ends[n] in (*SOFTMAXES, "LOGISTIC")]
    if len(positions) > 1:
        names = ", ".join(quoted(infos[n].name) for n in positions)
        raise InputError(f"the scores could be any of the outputs {names}; pick one with --scores NAME")
    return positions[0]


def _no_classifier(runner: Runner, reason: str) -> InputError:
    return InputError(
        f"the model is no classifier: {reason}. Its outputs are {described_outputs(runner)}; "
        "say what they mean with --task, or name the one that scores classes with --scores NAME"
    )


def _class_count(shape: Sequence[int]) -> int:
    return next((dim for dim in reversed(shape) if dim != 1), 1)
