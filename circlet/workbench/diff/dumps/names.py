"""Finds the layer that a name in a dump stands for."""

from __future__ import annotations

import re
from collections import defaultdict

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.workbench.diff.matching import layers_of

NAMING = "name each after its node (node3), its tensor's index (tensor12) or its tensor's name"


class DumpNames:
    """The names that a dump may give the layers of one model."""

    def __init__(self, runner: Runner) -> None:
        self.tensors, self._operators = runner.graph.tensors, runner.graph.subgraph.operators
        self._layers = layers_of(runner)
        self.by_name: dict[str, set[int]] = defaultdict(set)
        self._by_file_name: dict[str, set[int]] = defaultdict(set)
        for index, layer in self._layers.items():
            self.by_name[layer.name].add(index)
            self._by_file_name[_as_file_name(layer.name)].add(index)

    def layer(self, name: str) -> int | None:
        """The index of the tensor that a name stands for, or None if the model computes no such tensor."""
        found = self.by_name.get(name) or self._by_file_name.get(_as_file_name(name), set())
        if number := re.fullmatch(r"(?i)(?:tensor[-_ ]?)?([0-9]{1,9})", name):
            found = found | {int(number[1])}
        elif not found and (node := re.fullmatch(r"(?i)node[-_ ]?([0-9]{1,9})(?:[-_]([0-9]{1,9}))?", name)):
            position, output = int(node[1]), int(node[2] or 0)
            outputs = self._operators[position].outputs if position < len(self._operators) else ()
            found = set(outputs[output : output + 1])
        layers = sorted(index for index in found if index in self._layers)
        if len(layers) > 1:
            raise InputError(f"that could be any of the tensors {layers}; name it after its node")
        return next(iter(layers), None)


def _as_file_name(name: str) -> str:
    """The name with _ for each character that a file name may not hold."""
    return re.sub(r"\W", "_", name)
