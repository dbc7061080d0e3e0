"""What `circlet run` prints. Results for each sample are printed as they come, so nothing piles up."""

from __future__ import annotations

import argparse
from functools import cached_property
from typing import Any

import numpy as np

from circlet.cli.display import print_table, print_text
from circlet.errors import InputError, printable, quoted
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.ir.views import Array
from circlet.schema.model_metadata import ModelMetadata, read_metadata
from circlet.workbench.inputs import Batch, Samples
from circlet.workbench.outputs.averaging import MovingAverage
from circlet.workbench.outputs.classifier import Classifier, Ranking
from circlet.workbench.outputs.detections import Detector
from circlet.workbench.outputs.summary import Summary
from circlet.workbench.outputs.writers import json_records, output_names

_DEFAULT_TOP = 5
_SHOWN_VALUES = 64
_SHOWN_SAMPLES = 10


def choose_view(args: argparse.Namespace, runner: Runner, samples: Samples) -> View:
    # The scores of a recording are a series in time, which a summary would hide.
    is_series = args.hop and samples.is_stack and args.output is None and args.output_prefix is None
    is_series = is_series and not args.json and sum(np.prod(i.shape) for i in runner.outputs) <= _DEFAULT_TOP
    top = args.top or (_DEFAULT_TOP if (args.labels or is_series) and args.threshold is None else None)
    for flag in ("scores", "average"):
        if getattr(args, flag) is not None and top is None and args.threshold is None:
            raise InputError(f"--{flag} would have no effect without --top, --labels or --threshold")
    return (JsonView if args.json else TextView)(args, runner, samples, top)


class View:
    """Keeps what all views need of the outputs that have gone by."""

    def __init__(self, args: argparse.Namespace, runner: Runner, samples: Samples, top: int | None) -> None:
        self.infos, self.samples, self.names = runner.outputs, samples, output_names(runner.outputs)
        self.top, self.threshold, self.is_real = top, args.threshold, args.dequantize
        self.files = [args.output] if args.output is not None else []
        if args.output_prefix is not None:
            self.files += [f"{args.output_prefix}{position}" for position in range(len(self.infos))]
        self.runner = runner
        self.classifier = self.detector = None
        if top or self.threshold is not None:
            self.classifier = Classifier(runner, args.labels, args.scores)
            if self.threshold is not None:
                self.detector = Detector(self.classifier, samples, self.threshold)
        self.average = None if args.average is None else MovingAverage(args.average, samples)
        if self.average and self.classifier and self.classifier.is_index:
            raise InputError("--average needs scores, but the model gives a class index")
        self.count = 0
        self.summaries = [Summary() for _ in self.infos]
        self.first: list[tuple[Array, ...]] = []
        """The outputs of the first few samples."""

    def add(self, own: Batch, wanted: Batch) -> None:
        """Take a batch of outputs in the model's types, and as the user asked for them."""
        smoothed = ranking = None
        if self.classifier is not None:
            if self.average is not None:
                smoothed = self.average(self.classifier.scores(own.arrays))
            if self.top:
                ranking = self.classifier.rank(own.arrays, self.top, smoothed)
            if self.detector is not None:
                self.detector.add(self.classifier.scores(own.arrays) if smoothed is None else smoothed)
        self.print_batch(ranking, wanted)
        if self.count + own.size <= _SHOWN_SAMPLES or not self.count:
            self.first += wanted.rows(0, min(own.size, _SHOWN_SAMPLES)).samples()
        self.count += own.size
        for summary, stack in zip(self.summaries, wanted.arrays, strict=True):
            summary.add(stack)

    def notes(self) -> list[str]:
        notes = [*self.samples.notes(), *(self.classifier.notes if self.classifier else ())]
        if self.is_real and all(info.quantization is None for info in self.infos):
            notes.append("--dequantize changes nothing, since no output is quantized")
        return notes

    def print_batch(self, ranking: Ranking | None, wanted: Batch) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        raise NotImplementedError


class TextView(View):
    """The best classes or the detections if asked for. Otherwise a summary, with a few samples' values."""

    table: dict[str, list[Any]] | None = None
    """The best classes of a lone sample."""

    def print_batch(self, ranking: Ranking | None, wanted: Batch) -> None:
        if self.classifier is None or ranking is None:
            return
        classes, scores = ranking
        _, rows, k = classes.shape
        labels = self.classifier.names(classes)
        is_bare = self.classifier.classes == 1 and self.classifier.labels is None
        if not self.samples.is_stack and rows == 1:
            self.table = {} if is_bare else {"class": list(classes[0, 0])}
            self.table["score"] = [f"{score:.4g}" for score in scores[0, 0]]
            if self.classifier.labels is not None:
                self.table["label"] = list(labels[0, 0])
            return
        names = [printable(self.samples.title(self.count + sample)) for sample in range(wanted.size)]
        if rows > 1:
            names = [
                f"{n}[{row}]" if self.samples.is_stack else f"{row}" for n in names for row in range(rows)
            ]
        cells = np.empty((len(names), 1 + 2 * k), object)
        cells[:, 0], cells[:, 1::2], cells[:, 2::2] = names, labels.reshape(-1, k), scores.reshape(-1, k)
        line = "%s: " + ", ".join(["%.0s%.4g" if is_bare else "%s %.4g"] * k)
        print_text("\n".join([line] * len(names)) % tuple(cells.flat))

    def finish(self) -> None:
        if self.table is not None:
            print_table(list(self.table), zip(*self.table.values(), strict=True))
        if self.detector is not None:
            self._print_detections(self.detector)
        if self.classifier is None:
            for position in range(len(self.infos)):
                self._print_output(position)
        if self.files:
            print_text(f"wrote {', '.join(map(printable, self.files))}")

    def _print_detections(self, detector: Detector) -> None:
        for found in detector.detections:
            times = "" if found.start is None else f" from {found.start:.3f} s to {found.end:.3f} s"
            label = "" if found.label is None else f"{found.label} "
            print_text(printable(f"{found.name}{times}: {label}{found.score:.4g}"))
        print_text(
            f"{len(detector.detections):,} detection(s) above {self.threshold:g} in {self.count:,} sample(s)"
        )

    def _print_output(self, position: int) -> None:
        info, summary, first = self.infos[position], self.summaries[position], self.first[0][position]
        shape = list(first.shape) if len(summary.shapes) == 1 else "of varying shape"
        samples = f", {self.count:,} sample{'s' * (self.count > 1)}" if self.samples.is_stack else ""
        print_text(f"{self.names[position]}: {first.dtype} {shape}{samples}{self._coding(info)}")
        if self.count == 1:
            self._print_values(info, first, "  ")
        elif self.count <= _SHOWN_SAMPLES:
            for sample, arrays in enumerate(self.first):
                print_text(f"  {printable(self.samples.title(sample))}:")
                self._print_values(info, arrays[position], "    ")
        if summary.finite and (self.count > 1 or first.size > _SHOWN_VALUES):
            print_text(f"  min {summary.least:.6g}, max {summary.greatest:.6g}, mean {summary.mean:.6g}")
        if summary.not_finite:
            print_text(f"  {summary.not_finite:,} values are NaN or infinite")

    def _coding(self, info: TensorInfo) -> str:
        if info.quantization is None or self.is_real:
            return ""
        if len(info.quantization.scale) > 1:
            return f", quantized along axis {info.quantization.axis}"
        return f", scale {info.quantization.scale[0]:.6g}, zero point {info.quantization.zero_point[0]}"

    def _print_values(self, info: TensorInfo, array: Array, indent: str) -> None:
        rows = {indent: array}
        if info.quantization is not None and not self.is_real:
            rows = {f"{indent}codes ": array, f"{indent}real  ": info.dequantize(array)}
        for title, values in rows.items():
            # Many short axes would escape NumPy's abridging.
            shown = values.ravel() if values.size > _SHOWN_VALUES else values.squeeze()
            text = np.array2string(
                shown,
                max_line_width=100,
                threshold=_SHOWN_VALUES,
                edgeitems=5,
                prefix=title,
                formatter={"float_kind": "{:.6g}".format},
            )
            print_text(f"{title}{text}")
        labels = self._metadata.of_tensor(self.runner.subgraph_index, info.index).labels
        if len(labels) == array.size > 1:
            best = int(list(rows.values())[-1].argmax())
            print_text(f"{indent}best  {best}, which the model's metadata calls {quoted(labels[best])}")

    @cached_property
    def _metadata(self) -> ModelMetadata:
        return read_metadata(self.runner.runtime.model)


class JsonView(View):
    """One object. Its "samples" have the best classes if asked for, else values that go to no file."""

    is_open = False

    def print_batch(self, ranking: Ranking | None, wanted: Batch) -> None:
        if self.classifier is not None and ranking is not None:
            arrays = {"classes": ranking.classes, "scores": ranking.scores}
            if self.classifier.labels is not None:
                arrays["labels"] = self.classifier.names(ranking.classes)
            stacks = tuple(array[:, 0] if array.shape[1] == 1 else array for array in arrays.values())
            self._print_samples("top", json_records(list(arrays), Batch(wanted.size, stacks)))
        elif not self.files:
            self._print_samples("values", json_records(self.names, wanted))

    def finish(self) -> None:
        from circlet.workbench.files.strict_json import dumps

        outputs = list(map(self._describe, self.infos, self.names, self.summaries, self.first[0]))
        rest = {"count": self.count, "outputs": outputs, "files": self.files, "notes": self.notes()}
        if self.detector is not None:
            rest["detections"] = self.detector.detections
        print("\n  ]," if self.is_open else "{", dumps(rest, indent=2)[1:], sep="")

    def _print_samples(self, key: str, records: list[str]) -> None:
        from json import dumps

        lines = []
        for sample, record in enumerate(records, self.count):
            seconds = self.samples.origin(sample).seconds
            time = "" if seconds is None else f', "time": {seconds}'
            lines.append(f'    {{"name": {dumps(self.samples.name(sample))}{time}, "{key}": {record}}}')
        print(",\n" if self.is_open else '{\n  "samples": [\n', ",\n".join(lines), sep="", end="")
        self.is_open = True

    def _describe(self, info: TensorInfo, name: str, summary: Summary, first: Array) -> dict[str, Any]:
        return {
            "name": name,
            "dtype": first.dtype.name,
            "shape": first.shape if len(summary.shapes) == 1 else None,
            "quantization": None if self.is_real else info.quantization,
            "min": summary.least if summary.finite else None,
            "max": summary.greatest if summary.finite else None,
            "mean": summary.mean if summary.finite else None,
            "not_finite": summary.not_finite,
        }
