"""The tasks by name, and the one that a model shows beyond doubt."""

from __future__ import annotations

import importlib

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.schema.model_metadata import read_metadata
from circlet.workbench.outputs.structure import DETECTION_OPERATOR, last_operator
from circlet.workbench.tasks.task import Task, TaskOptions, input_size

_MODULES = {
    "regression": "values",
    "reconstruction": "values",
    "ssd": "ssd",
    "yolo": "yolo",
    "fomo": "fomo",
    "mask": "masks",
    "keypoints": "keypoints",
}
TASKS = ("classes", *_MODULES)


def choose_task(runner: Runner, name: str | None = None, options: TaskOptions | None = None) -> Task | None:
    """The task of that name, or else the model's evident one. None stands for "classes", or for no task."""
    options = options or TaskOptions()
    if name is not None and name not in TASKS:
        raise InputError(f"--task takes one of {', '.join(TASKS)}, not {name!r}")
    chosen = name
    if name is None and options.scores is None:
        key = "task", runner.subgraph_index, [info.index for info in runner.outputs]
        chosen = runner.runtime.remembered(lambda: _evident_task(runner), *key)
    if chosen is None or chosen == "classes":
        if options.iou is not None or options.anchors is not None:
            raise InputError("--iou and --anchors would have no effect without a detector's --task")
        return None
    module = importlib.import_module(f"{__package__}.{_MODULES[chosen]}")
    task: Task = getattr(module, chosen.title())(runner, options)
    if name is None:
        task.notes.insert(0, f"the model's outputs show that it is for --task {chosen}")
    return task


def _evident_task(runner: Runner) -> str | None:
    outputs = runner.outputs
    if len(runner.inputs) != 1 or all(len(info.shape) < 3 for info in outputs):
        return None
    size, operators = input_size(runner), [last_operator(runner, info) for info in outputs]
    if size is None or len(runner.inputs[0].shape) != 4:
        return None
    if operators == [DETECTION_OPERATOR] * 4:
        return "ssd"
    if len(outputs) > 1:
        return None
    shape = outputs[0].shape
    if shape == (1, 1, 17, 3):
        return "keypoints"
    labels = read_metadata(runner.runtime.model).of_tensor(runner.subgraph_index, outputs[0].index).labels
    has_classes = operators == ["ARG_MAX"] or (len(shape) == 4 and len(labels) == shape[3])
    return "mask" if has_classes and shape[1:3] == size[::-1] else None
