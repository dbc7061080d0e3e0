"""Which output of a compiled model scores its classes, and what those are called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from circlet.errors import InputError, UnsupportedError, quoted
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.schema.model_metadata import read_metadata
from circlet.workbench.outputs.classifier import Classifier
from circlet.workbench.outputs.labels import Labels, read_labels

_LONGEST_AVERAGE = 2**15 - 1
"""So many 16-bit codes add up within 32 bits."""


class Scores(NamedTuple):
    position: int
    """Among the outputs."""
    info: TensorInfo
    columns: int
    """The scores in a row."""
    average: int


def find_scores(
    runner: Runner, labels: Labels | None, output: str | None, average: int | None
) -> tuple[Scores | None, Sequence[str]]:
    """The scores, if the model has some that firmware can read as real numbers, and the labels."""
    if average is not None and not (isinstance(average, int) and 1 <= average <= _LONGEST_AVERAGE):
        raise InputError(f"--average is a whole number from 1 to {_LONGEST_AVERAGE:,}, not {average!r:.80}")
    is_required = average is not None or output is not None
    try:
        classifier = Classifier(runner, labels, output)
    except InputError:
        if is_required or _is_classifier(runner):
            raise
        return None, _stored_labels(runner) if labels is None else read_labels(labels)
    info = classifier.info
    has_scale = info.quantization is not None and _has_one_scale(info) and info.dtype.itemsize <= 2
    if not classifier.is_index and (has_scale or info.dtype == np.float32):
        return Scores(classifier.position, info, classifier.classes, average or 1), classifier.labels or ()
    if is_required:
        raise InputError(
            f"output {quoted(info.name)} is {info.dtype}, but a device's scores are float32, "
            "or codes of up to 16 bits with one scale"
        )
    return None, classifier.labels or ()


def coding_of(info: TensorInfo) -> tuple[float, int]:
    """The scale and the zero point of a quantized tensor."""
    assert info.quantization is not None
    if not _has_one_scale(info):
        raise UnsupportedError(f"{quoted(info.name)} must have one positive scale")
    return float(info.quantization.scale[0]), int(info.quantization.zero_point[0])


def _has_one_scale(info: TensorInfo) -> bool:
    scale = info.quantization.scale.tolist() if info.quantization else []
    return len(scale) == 1 and 0 < scale[0] < np.inf


def _is_classifier(runner: Runner) -> bool:
    try:
        Classifier(runner)
    except InputError:
        return False
    return True


def _stored_labels(runner: Runner) -> Sequence[str]:
    """Those in the metadata of a model such as a detector, if its outputs have only one list."""
    metadata = read_metadata(runner.runtime.model)
    lists = {tuple(metadata.of_tensor(runner.subgraph_index, i.index).labels) for i in runner.outputs} - {()}
    return lists.pop() if len(lists) == 1 else ()
