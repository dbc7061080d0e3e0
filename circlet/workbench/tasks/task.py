"""What all tasks have in common."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.ir.views import Array
from circlet.schema.model_metadata import read_metadata
from circlet.workbench.inputs import Batch, Samples
from circlet.workbench.inputs.conversion.pixels import image_layout
from circlet.workbench.inputs.placement import Placement, Size
from circlet.workbench.outputs.labels import Labels, read_labels
from circlet.workbench.outputs.structure import described_outputs, output_named
from circlet.workbench.outputs.writers import dequantized
from circlet.workbench.results import Result, Table, table_of
from circlet.workbench.running import run_paired


class TaskOptions(NamedTuple):
    """Each field is the command-line flag of the same name. None means the task's default."""

    labels: Labels | None = None
    scores: str | None = None
    """The output to read, if the model has several."""
    threshold: float | None = None
    top: int | None = None
    """The most objects or classes in a result."""
    iou: float | None = None
    """Of two boxes that overlap by more than this intersection over union, the weaker is dropped."""
    anchors: Sequence[float] | None = None
    """The width and height of each of a YOLO grid's anchor boxes in the input's pixels, finest grid first."""


@dataclass(frozen=True, eq=False)
class Outcome(Result):
    """What a model makes of one sample. Coordinates are in the pixels of the user's picture."""

    fields: dict[str, Any]
    """As `--json` prints them. A list of dicts among them is also the result's table."""
    summary: str
    """One line."""
    mask: Array | None = None
    """The class at each position of the model's input."""

    @property
    def rows(self) -> list[dict[str, Any]]:
        lists = (value for value in self.fields.values() if isinstance(value, list) and value)
        return next((rows for rows in lists if isinstance(rows[0], dict)), [])

    def _headline(self) -> str:
        return self.summary

    def _tables(self) -> Iterator[Table]:
        yield table_of(self.rows)


class Task:
    """Reads one model's outputs. Making one checks that the model suits it, and the options too."""

    name: ClassVar[str]
    obeys: ClassVar[str]
    """The options that have an effect on it."""

    def __init__(self, runner: Runner, options: TaskOptions) -> None:
        self.runner, self.options = runner, options
        self.labels: list[str] | None = None
        self.notes: list[str] = []
        for flag, value in options._asdict().items():
            if value is not None and flag not in self.obeys.split():
                raise InputError(f"--{flag} would have no effect on --task {self.name}")

    def results(self, inputs: Batch, outputs: Batch, samples: Samples, start: int) -> list[Outcome]:
        """The outcome of each sample of the batch that begins with number `start` of the `samples`."""
        raise NotImplementedError

    def run(self, samples: Samples, sequence: bool = False) -> Iterator[Outcome]:
        """Runs the model, and gives the result of each sample."""
        count = 0
        for inputs, outputs in run_paired(self.runner, samples.batches(), sequence or samples.is_sequence):
            yield from self.results(inputs, outputs, samples, count)
            count += outputs.size

    def label(self, number: int) -> str | None:
        return self.labels[number] if self.labels and number < len(self.labels) else None

    def title(self, number: int) -> str:
        """The label of a class, or else its number."""
        return self.label(number) or str(number)

    def misfit(self, needed: str) -> InputError:
        return InputError(
            f"--task {self.name} needs {needed}, but the model gives {described_outputs(self.runner)}"
        )

    def only_output(self) -> tuple[int, TensorInfo]:
        """The position and description of the output that --scores names, or of the only one."""
        if self.options.scores is None and len(self.runner.outputs) != 1:
            raise self.misfit("one output, or --scores NAME to pick it")
        position = 0 if self.options.scores is None else output_named(self.runner, self.options.scores)
        return position, self.runner.outputs[position]

    def find_labels(self, output: TensorInfo, counts: Sequence[int] | None) -> list[str] | None:
        """The labels of --labels or of the output's metadata, if they are as many as one of `counts`."""
        if self.options.labels is not None:
            return read_labels(self.options.labels, counts)
        metadata = read_metadata(self.runner.runtime.model)
        labels = list(metadata.of_tensor(self.runner.subgraph_index, output.index).labels)
        if not labels or len(labels) not in (counts or [len(labels)]):
            return None
        self.notes.append("the labels are from the model's metadata")
        return labels


class PictureTask(Task):
    """A task whose results have places in a picture."""

    def __init__(self, runner: Runner, options: TaskOptions) -> None:
        super().__init__(runner, options)
        if (size := input_size(runner)) is None:
            names = ", ".join(f"{quoted(info.name)} {list(info.shape)}" for info in runner.inputs)
            raise InputError(f"--task {self.name} needs a model that takes one picture, and not {names}")
        self.size: Size = size

    def result(self, arrays: Sequence[Array], placement: Placement) -> Outcome:
        """One sample's outcome, from the real values of its outputs."""
        raise NotImplementedError

    def results(self, inputs: Batch, outputs: Batch, samples: Samples, start: int) -> list[Outcome]:
        return [self.result(*sample) for sample in self.placed(outputs, samples, start)]

    def placed(self, outputs: Batch, samples: Samples, start: int) -> list[tuple[Sequence[Array], Placement]]:
        """The real values of each sample's outputs, and its placement. An array is its own picture."""
        real = dequantized(self.runner.outputs, outputs)
        for info, stack in zip(self.runner.outputs, real.arrays, strict=True):
            if stack.ndim > 3 and stack.shape[1] > 1:
                raise InputError(
                    f"a sample holds {stack.shape[1]} pictures; pass --stack to make each one a sample"
                )
            if stack.dtype.kind == "f" and (stack != stack).any():
                raise InputError(f"output {quoted(info.name)} has NaN in it; --task none shows the values")
        whole = Placement(self.size, (0, 0, *self.size))
        return [
            (arrays, samples.origin(n).placement or whole) for n, arrays in enumerate(real.samples(), start)
        ]


def input_size(runner: Runner) -> Size | None:
    """The width and height of the picture that a model takes, if it takes one."""
    layout = image_layout(runner.inputs[0]) if runner.inputs else None
    if layout is None:
        return None
    shape = runner.inputs[0].shape  # an open size has its stored value here
    height, width = shape[-3:-1] if len(shape) > 3 and not layout.channels_first else shape[-2:]
    return layout.width if layout.width > 0 else width, layout.height if layout.height > 0 else height
