"""Finds which tensor of model A each layer of model B stands for.

Names cannot settle this: converters renumber them, and reuse one for another tensor. So B's layers are
taken in order, and each gets the tensor of A that has its number of elements and the best evidence:

- wiring: the same operator, reading tensors that already correspond, but for conversions and reshapes;
- values: how close the two are on the first samples;
- names, which break ties.

Wiring holds where quantization has ruined a layer, and values hold where the graphs differ.

One converter fuses a ReLU, a bias or a batch norm into a node, and another leaves it apart. So a node and
the fusible steps that follow it form a chain, and a layer's wiring is that of its chain's first node plus
the steps still to come. The ends of two chains are then wired alike, however much each side has fused,
unless their TRANSPOSEs leave them in different layouts.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from circlet.interpreter.runner import Runner
from circlet.kernels.api.registry import Trait
from circlet.pal.ir.views import Array
from circlet.schema import Operator, TensorType
from circlet.workbench.codes import real_values
from circlet.workbench.comparing.shared_inputs import pair_positions
from circlet.workbench.diff.report import Layer

# Evidence is weighed in decibels, the unit in which values are close.
_WIRING, _NAME, _OPERATOR, _CLOSEST = 12.0, 2.0, 1.0, 40.0
_ENOUGH = 10.0
_PROBES, _FEWEST_PROBES = 512, 8
_FUSIBLE = {"RELU", "RELU6", "RELU_N1_TO_1", "TANH", "ADD", "SUB", "MUL", "DIV", "TRANSPOSE"}
"""Operators that a converter may fuse, if any other operand is constant; and TRANSPOSE, which it moves."""


class Match(NamedTuple):
    tensor: int
    """The index of the counterpart in A."""
    is_certain: bool = True
    """False if the two merely resemble each other, so that a difference may only show a wrong pair."""


def layers_of(runner: Runner) -> dict[int, Layer]:
    """A model's layers by tensor index, in the order of computation. A constant counts only as an output."""
    graph = runner.graph
    writers: list[tuple[int, int | None, str]] = [(index, None, "input") for index in graph.subgraph.inputs]
    for bound in graph.operators:
        if not bound.is_folded:
            writers += [(index, bound.origin.node, bound.operator.name) for index in bound.operator.outputs]
    written = {index for index, _, _ in writers}
    writers += [(info.index, None, "constant") for info in runner.outputs if info.index not in written]
    return {
        index: Layer(index, tensor.name, tensor.type.value, node, name)
        for index, node, name in writers
        if (tensor := graph.tensors[index]).type is not TensorType.RESOURCE
    }


def match_layers(
    a: Runner, b: Runner, stacks_a: Mapping[int, Array], stacks_b: Mapping[int, Array]
) -> dict[int, Match]:
    """A's counterpart for each tensor of B that has one. The stacks are the layers on the first samples."""
    orders = [pair_positions(a, b, side) or [] for side in ("inputs", "outputs")]
    if _structure(a) == _structure(b) and all(order == sorted(order) for order in orders):
        return {index: Match(index) for index in layers_of(b).keys() & layers_of(a).keys()}
    first, second = _Side(a, stacks_a), _Side(b, stacks_b)
    matches: dict[int, Match] = {}
    for side, order in zip(("inputs", "outputs"), orders, strict=True):
        for info, position in zip(getattr(b, side), order, strict=False):
            counterpart = getattr(a, side)[position].index
            if info.index in second.layers and counterpart in first.layers:
                matches.setdefault(info.index, Match(counterpart))
    candidates = _Candidates(first, second)
    for head, chain in second.chains.items():
        sources = [matches.get(source) for source in second.sources(head)]
        known = [first.roots[source.tensor] for source in sources if source is not None]
        roots = known if len(known) == len(sources) else None
        converted = sources[0] if second.roots[head] != head else None
        matches |= candidates.take(chain, matches, roots, only_wired=converted is not None)
        if converted is not None:
            # A conversion that only B has is compared with what it converts.
            matches.setdefault(head, converted)
    return matches


def closest_outputs(
    a: Runner, b: Runner, stacks_a: Mapping[int, Array], stacks_b: Mapping[int, Array]
) -> list[int] | None:
    """For each output of B, the position of the one of A's that is nearest it; None if that pairs none up."""
    first, second = _Side(a, stacks_a), _Side(b, stacks_b)

    def distance(ours: int, theirs: int) -> float:
        if first.size(ours) != second.size(theirs):
            return np.inf
        return float(np.abs(first.probes(ours) - second.probes(theirs)).sum())

    distances = [[distance(ours.index, theirs.index) for ours in a.outputs] for theirs in b.outputs]
    order = [row.index(min(row)) for row in distances]
    return order if sorted(order) == list(range(len(a.outputs))) else None


def _structure(runner: Runner) -> list[Hashable]:
    graph = runner.subgraph
    return [graph.inputs, graph.outputs, *((op.name, op.inputs, op.outputs) for op in graph.operators)]


class _Side:
    """One model's layers, with their wiring and their values on the first samples."""

    def __init__(self, runner: Runner, stacks: Mapping[int, Array]) -> None:
        self.layers = layers_of(runner)
        self._graph, self._stacks = runner.subgraph, stacks
        keepers = (bound for bound in runner.graph.operators if bound.has(Trait.CONVERTS | Trait.RESHAPES))
        self._kept = {index for bound in keepers for index in bound.operator.outputs}
        self.roots: dict[int, int] = {}
        """For each layer, the first one that holds its values, perhaps in another type or shape."""
        self.chains: dict[int, list[int]] = defaultdict(list)
        """The chains, by first layer. A conversion or reshape is a chain by itself, and breaks no other."""
        self._heads: dict[int, int] = {}
        readers = Counter([*self._graph.outputs, *(i for index in self.layers for i in self.sources(index))])
        ends: dict[int, int] = {}  # the layers that a chain can go on from, and its first layer
        for index, layer in self.layers.items():
            sources = self.sources(index)
            self.roots[index] = self.roots[sources[0]] if index in self._kept and sources else index
            is_step = layer.operator in _FUSIBLE or index in self._kept
            head = ends.get(sources[0], index) if is_step and len(sources) == 1 else index
            self._heads[index] = index if index in self._kept else head
            self.chains[self._heads[index]].append(index)
            if layer.node is not None and readers[index] == 1 and head not in self._kept:
                ends[index] = head

    def size(self, index: int) -> int:
        return self._stacks[index][:1].size

    def sources(self, index: int) -> list[int]:
        """The layers that its node reads values from."""
        if (writer := self._writer(index)) is None:
            return []
        read = writer.inputs[:1] if index in self._kept else writer.inputs
        return [source for source in read if source in self.layers]

    def wiring(self, index: int, roots: Sequence[int]) -> Hashable:
        """A key that is equal for layers wired alike. `roots` are A's tensors for what its chain reads."""
        head = self._heads[index]
        chain, writer = self.chains[head], self._writer(head)
        done = chain.index(index) + 1
        later = tuple(step for layer in chain[done:] for step in self._steps(layer))
        layout = self._layout(chain[:done])
        return writer and (writer.name, writer.outputs.index(head), later, layout, *sorted(roots))

    def probes(self, index: int) -> Array:
        """Some of its real values, taken from the same places in every tensor of its size."""
        real = real_values(self._graph.tensors[index], self._stacks[index].real).ravel()
        if real.size > _PROBES:
            real = real[np.random.default_rng(0).integers(real.size, size=_PROBES)]
        return np.nan_to_num(real).clip(-1e30, 1e30)

    def _layout(self, layers: Sequence[int]) -> Hashable:
        """The permutations of the TRANSPOSEs that write these layers, less those that undo each other."""
        orders: list[tuple[int, ...]] = []
        for writer in filter(None, map(self._writer, layers)):
            if (
                writer.name == "TRANSPOSE"
                and (axes := self._graph.tensors[writer.inputs[1]].data) is not None
            ):
                is_undoing = orders[-1:] == [tuple(np.argsort(axes))]
                orders = orders[:-1] if is_undoing else [*orders, tuple(axes.flat)]
        return tuple(orders)

    def _steps(self, index: int) -> Iterator[str]:
        if writer := self._writer(index):
            yield writer.name
            if (activation := writer.options.get("fused_activation_function", "NONE")) != "NONE":
                yield activation

    def _writer(self, index: int) -> Operator | None:
        node = self.layers[index].node
        return None if node is None else self._graph.operators[node]


class _Candidates:
    """A's layers that are not taken yet."""

    def __init__(self, a: _Side, b: _Side) -> None:
        self._a, self._b = a, b
        self._free = set(a.layers)
        self._by_size: dict[int, list[int]] = defaultdict(list)
        self._by_wiring: dict[Hashable, set[int]] = defaultdict(set)
        for head, chain in a.chains.items():
            for index in chain if a.layers[head].node is not None else ():
                self._by_size[a.size(index)].append(index)
                self._by_wiring[a.wiring(index, [a.roots[i] for i in a.sources(head)])].add(index)
        self._probes = {size: np.stack([a.probes(i) for i in group]) for size, group in self._by_size.items()}

    def take(
        self, chain: Sequence[int], known: Mapping[int, Match], roots: Sequence[int] | None, only_wired: bool
    ) -> dict[int, Match]:
        """Counterparts for the layers of one of B's chains. The pair with the best evidence goes first."""
        offers = [(*offer, index) for index in chain for offer in self._offers(index, roots, only_wired)]
        found = {index: known[index] for index in chain if index in known}
        self._free -= {match.tensor for match in found.values() if len(chain) > 1}
        for _, match, index in sorted(offers, key=lambda offer: -offer[0]):
            if index not in found and match.tensor in self._free:
                found[index] = match
                self._free.remove(match.tensor)
        return found

    def _offers(
        self, index: int, roots: Sequence[int] | None, only_wired: bool
    ) -> Iterator[tuple[float, Match]]:
        """The weight of evidence and the match, for each of A's layers that has enough evidence."""
        size, layer = self._b.size(index), self._b.layers[index]
        if size not in self._by_size:
            return
        wired = set() if roots is None else self._by_wiring[self._b.wiring(index, roots)]
        closeness = _closeness(self._probes[size], self._b.probes(index))
        for candidate, close in zip(self._by_size[size], closeness.tolist(), strict=True):
            own = self._a.layers[candidate]
            is_named = bool(layer.name) and own.name == layer.name
            is_alike, is_wired = own.operator == layer.operator, candidate in wired
            if is_wired or (not only_wired and (close >= _ENOUGH or (is_named and is_alike))):
                is_certain = is_wired and (len(wired) == 1 or is_named or close >= _ENOUGH)
                evidence = close + _WIRING * is_wired + _NAME * is_named + _OPERATOR * is_alike
                yield evidence, Match(candidate, is_certain)


def _closeness(candidates: Array, probes: Array) -> Array:
    """Each candidate's variation over its distance from `probes`, in dB. Flat ones show nothing."""
    if probes.size < _FEWEST_PROBES:
        return np.zeros(len(candidates))
    signal, noise = candidates.var(axis=1), np.square(candidates - probes).mean(axis=1)
    ratio = signal / np.maximum(noise, 1e-200)
    decibels: Array = 10 * np.log10(np.maximum(ratio, 1))
    return decibels.clip(max=_CLOSEST)
