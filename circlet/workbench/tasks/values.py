"""Models that give real values: regressors, and autoencoders whose error is an anomaly score."""

from __future__ import annotations

import math

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.workbench.inputs import Batch, Samples
from circlet.workbench.inputs.sample_shapes import squeezed
from circlet.workbench.outputs.labels import folded, read_labels
from circlet.workbench.tasks.task import Outcome, Task, TaskOptions

NORMAL = ("normal", "good", "ok")
_SHOWN_VALUES = 8


class Regression(Task):
    """A model that gives rows of numbers. A sample has several rows if it fills an open batch axis."""

    name, obeys = "regression", "scores"

    def __init__(self, runner: Runner, options: TaskOptions) -> None:
        super().__init__(runner, options)
        self._position, self._output = self.only_output()

    def values(self, inputs: Batch, outputs: Batch) -> Array:
        """A batch's numbers as float64, in the shape [samples, rows in a sample, values in a row]."""
        stack = self._output.dequantize(outputs.arrays[self._position])
        if stack.dtype.kind == "c" or not stack.size:
            raise self.misfit("real numbers")
        has_batch_axis = stack.ndim > 2 or self._output.shape == (1,)
        return stack.astype(np.float64).reshape(len(stack), stack.shape[1] if has_batch_axis else 1, -1)

    def results(self, inputs: Batch, outputs: Batch, samples: Samples, start: int) -> list[Outcome]:
        stack = self.values(inputs, outputs)
        nested = (stack[:, 0] if stack.shape[1] == 1 else stack).tolist()
        return [
            Outcome({"prediction": values}, line) for values, line in zip(nested, _lines(stack), strict=True)
        ]


class Reconstruction(Regression):
    """An autoencoder, whose one value is the mean squared difference between its output and its input."""

    name, obeys = "reconstruction", "labels scores threshold"

    def __init__(self, runner: Runner, options: TaskOptions) -> None:
        super().__init__(runner, options)
        shapes = [squeezed(info.shape) for info in (*runner.inputs, self._output)]
        is_flat = min(map(len, shapes)) <= 1 and len(set(map(math.prod, shapes))) == 1
        if len(shapes) != 2 or not (shapes[0] == shapes[1] or is_flat):
            raise self.misfit("an output in the shape of the only input")
        if options.labels is not None:
            self.labels = read_labels(options.labels, [1, 2])
            if folded(self.labels[-1]) in NORMAL:
                raise InputError("the last of --labels names the anomalies, as in --labels normal,anomaly")

    def values(self, inputs: Batch, outputs: Batch) -> Array:
        rebuilt, given = super().values(inputs, outputs), self.runner.inputs[0].dequantize(inputs.arrays[0])
        if rebuilt.size != given.size:
            raise InputError(f"the model rebuilds {rebuilt[0].size:,} values from {given[0].size:,}")
        rebuilt -= given.reshape(rebuilt.shape)
        with np.errstate(all="ignore"):
            return np.asarray(np.square(rebuilt, out=rebuilt).mean(axis=2, keepdims=True))

    def results(self, inputs: Batch, outputs: Batch, samples: Samples, start: int) -> list[Outcome]:
        stack, threshold = self.values(inputs, outputs), self.options.threshold
        errors = stack[:, 0, 0] if stack.shape[1] == 1 else stack[..., 0]
        results = [
            Outcome({"error": e}, f"error {line}")
            for e, line in zip(errors.tolist(), _lines(stack), strict=True)
        ]
        if threshold is None:
            return results
        verdict = f", {self.labels[-1] if self.labels else 'an anomaly'}"
        flags = ~(errors <= threshold)  # NaN is no sign of health
        return [
            Outcome(each.fields | {"is_anomaly": flag.tolist()}, each.summary + verdict * bool(flag.any()))
            for each, flag in zip(results, flags, strict=True)
        ]


def _lines(stack: Array) -> list[str]:
    """The first few values of each sample."""
    flat = stack.reshape(len(stack), -1)
    line = ", ".join(["%.6g"] * min(flat.shape[1], _SHOWN_VALUES))
    line += f", ... ({flat.shape[1]:,} in all)" * (flat.shape[1] > _SHOWN_VALUES)
    return [line % tuple(row) for row in flat[:, :_SHOWN_VALUES].tolist()]
