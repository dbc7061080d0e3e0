"""What `circlet run` prints. Results for each sample are printed as they come, so nothing piles up."""

from __future__ import annotations

import argparse
import json
from functools import cached_property
from typing import Any

import numpy as np

from circlet.cli.display import Listing, print_records, print_text
from circlet.cli.views.presenters import choose_presenter, is_asked_for
from circlet.errors import printable, quoted
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.ir.views import Array
from circlet.schema.model_metadata import ModelMetadata, read_metadata
from circlet.workbench.files.strict_json import dumps
from circlet.workbench.inputs import Batch, Samples
from circlet.workbench.outputs.detections import Detection
from circlet.workbench.outputs.summary import Summary
from circlet.workbench.outputs.writers import json_records, output_names

_SHOWN_VALUES = 64
_SHOWN_SAMPLES = 10


class View:
    """Keeps what all views need of the outputs that have gone by."""

    def __init__(self, args: argparse.Namespace, runner: Runner, samples: Samples) -> None:
        self.infos, self.samples, self.names = runner.outputs, samples, output_names(runner.outputs)
        self.args, self.runner, self.is_real = args, runner, args.dequantize
        self.files = [args.output] if args.output is not None else []
        if args.output_prefix is not None:
            self.files += [f"{args.output_prefix}{position}" for position in range(len(self.infos))]
        self.presenter, self.listing = choose_presenter(args, runner, samples), Listing(args.all)
        self.drawings = None
        if args.draw is not None:
            from circlet.workbench.tasks.drawing import DrawingWriter

            self.drawings = DrawingWriter(args.draw, samples, [args.model, *samples.paths])
            self.files.append(args.draw)
        self.count = 0
        self.summaries = [Summary() for _ in self.infos]
        self.first: list[tuple[Array, ...]] = []
        """The outputs of the first few samples."""

    def add(self, inputs: Batch, outputs: Batch, wanted: Batch) -> None:
        """Take a batch, with its outputs in the model's types and as the user asked for them."""
        if self.presenter is not None:
            self.presenter.take(self.count, inputs, outputs)
            if self.drawings is not None:
                for sample, result in enumerate(self.presenter.results(), self.count):
                    self.drawings.add(sample, result)
        self.print_batch(wanted)
        if self.count + wanted.size <= _SHOWN_SAMPLES or not self.count:
            self.first += wanted.rows(0, min(wanted.size, _SHOWN_SAMPLES)).samples()
        self.count += wanted.size
        if self.presenter is None or self.args.json:
            for summary, stack in zip(self.summaries, wanted.arrays, strict=True):
                summary.add(stack)

    def notes(self) -> list[str]:
        notes = [*self.samples.notes(), *(self.presenter.notes() if self.presenter else ())]
        if self.is_real and all(info.quantization is None for info in self.infos):
            notes.append("--dequantize changes nothing, since no output is quantized")
        return notes

    def print_batch(self, wanted: Batch) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        raise NotImplementedError


class TextView(View):
    """What the outputs mean, if that is known. Otherwise a summary of them, with a few samples' values."""

    def print_batch(self, wanted: Batch) -> None:
        if self.presenter is not None and self.samples.is_stack:
            names = list(map(self.samples.title, range(self.count, self.count + wanted.size)))
            self.listing.print(self.presenter.lines(names))

    def finish(self) -> None:
        if self.presenter is None:
            for position in range(len(self.infos)):
                self._print_output(position)
        elif not self.samples.is_stack:
            if table := self.presenter.table():
                print_records(self.listing.kept(table))
            else:
                self.listing.print(self.presenter.lines([self.samples.title(0)]))
        self.listing.close()
        if self.presenter is not None and self.presenter.detector is not None:
            self._print_detections(self.presenter.detector.detections)
        if self.files:
            print_text(f"wrote {', '.join(map(printable, self.files))}")

    def _print_detections(self, detections: list[Detection]) -> None:
        for found in detections:
            times = "" if found.start is None else f" from {found.start:.3f} s to {found.end:.3f} s"
            label = "" if found.label is None else f"{found.label} "
            self.listing.print([f"{found.name}{times}: {label}{found.score:.4g}"])
        self.listing.close()
        print_text(
            f"{len(detections):,} detection(s) above {self.args.threshold:g} in {self.count:,} sample(s)"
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
    """One object. Its "samples" have what the outputs mean and, unless that was asked for, their values."""

    is_open = False

    def print_batch(self, wanted: Batch) -> None:
        parts = [members] if self.presenter is not None and (members := self.presenter.members()) else []
        if not self.files and not (parts and is_asked_for(self.args)):
            parts.append([f'"values": {record}' for record in json_records(self.names, wanted)])
        if parts:
            self._print_samples(list(map(", ".join, zip(*parts, strict=True))))

    def finish(self) -> None:
        outputs = list(map(self._describe, self.infos, self.names, self.summaries, self.first[0]))
        rest = {"count": self.count, "outputs": outputs, "files": self.files, "notes": self.notes()}
        if self.presenter is not None and self.presenter.detector is not None:
            rest["detections"] = self.presenter.detector.detections
        print("\n  ]," if self.is_open else "{", dumps(rest, indent=2)[1:], sep="")

    def _print_samples(self, records: list[str]) -> None:
        lines = []
        for sample, record in enumerate(records, self.count):
            seconds = self.samples.origin(sample).seconds
            time = "" if seconds is None else f', "time": {seconds}'
            lines.append(f'    {{"name": {json.dumps(self.samples.name(sample))}{time}, {record}}}')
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
