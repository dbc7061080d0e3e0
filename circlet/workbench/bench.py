"""How long a model takes on this machine, in all and node by node."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from circlet.errors import InputError, Origin
from circlet.interpreter.call_tree import infer_call_tree
from circlet.interpreter.runner import Runner
from circlet.pal.interface import Arrays, restoring
from circlet.workbench.results import Result, Table

_WARM_UP_SHARE, _PROFILE_SHARE = 0.1, 0.2
"""The time for warming up and for profiling, as shares of that for measuring latency."""
_MOST_RUNS, _MOST_PROFILES = 1_000_000, 200


@dataclass(frozen=True)
class NodeTime:
    """A node, with any that the PAL fused into it; or, where `node` is None, the copying of outputs."""

    label: str
    subgraph: int
    node: int | None
    seconds: float
    share: float
    """Of the time of all nodes."""
    multiply_adds: int
    """In one run of the node, which a loop may repeat."""
    operator: str
    name: str
    """That of its first output."""


@dataclass(frozen=True)
class OperatorTime:
    """The totals of the nodes that were timed."""

    operator: str
    nodes: int
    seconds: float
    share: float


@dataclass(frozen=True)
class Benchmark(Result):
    """Times are in seconds, for one call of `run` from Python with arrays in and out."""

    runs: int
    first_run: float
    """It compiles the model, or loads its code from the cache."""
    fastest: float
    median: float
    mean: float
    p90: float
    p99: float
    multiply_adds: int
    nodes: tuple[NodeTime, ...]
    """Median times, in the order of the model. Operators that run in Python are not among them."""
    operators: tuple[OperatorTime, ...]
    """The slowest first."""

    def _headline(self) -> str:
        return f"{self.median * 1e3:.4g} ms, the median of {self.runs:,} run(s)"

    def _tables(self) -> Iterator[Table]:
        slowest = sorted(self.nodes, key=lambda node: -node.seconds)
        yield Table(
            ["node", "ms", "share", "multiply-adds", "name"],
            ((n.label, n.seconds * 1e3, f"{n.share:.1%}", n.multiply_adds, n.name) for n in slowest),
        )


def bench(
    runner: Runner,
    inputs: Sequence[ArrayLike],
    seconds: float = 1.0,
    runs: int | None = None,
    progress: Callable[[int], None] = lambda percent: None,
) -> Benchmark:
    """Time `runner` on one sample for `seconds`, or for a number of `runs`. Its state is left as it is.

    `progress` is called with each further percent of the runs that is done.
    """
    if not seconds > 0 or (runs is not None and runs < 1):
        raise InputError("a benchmark needs a positive time and at least one run")
    if len(inputs) != len(runner.inputs):
        raise InputError(f"the model takes {len(runner.inputs)} inputs, not {len(inputs)}")
    arrays = tuple(info.accept(data) for info, data in zip(runner.inputs, inputs, strict=True))
    with restoring(runner.runtime.state_buffers, always=True):
        first_run = _time_run(runner, arrays)
        runner.profile(*arrays)  # which compiles the code that a long run would reach
        warm = [_time_run(runner, arrays) for _ in _until(seconds * _WARM_UP_SHARE, runs or _MOST_RUNS)]
        count = runs or min(max(round(seconds / float(np.median(warm))), 1), _MOST_RUNS)
        times: list[float] = []
        for part in np.diff(np.linspace(0, count, 101).round()).astype(int).tolist():
            times += [_time_run(runner, arrays) for _ in range(part)]
            progress(1)
        profiled = defaultdict(list)
        for _ in _until(seconds * _PROFILE_SHARE, _MOST_PROFILES):
            for origin, taken in runner.profile(*arrays).items():
                profiled[origin].append(taken)
    work = _multiply_adds(runner, arrays)
    medians = {origin: float(np.median(found)) for origin, found in profiled.items()}
    total = sum(medians.values()) or 1.0
    nodes = tuple(
        NodeTime(
            at.label,
            at.subgraph,
            at.node if at.node >= 0 else None,
            taken,
            taken / total,
            work.get(at, 0),
            *_operator_and_name(runner, at),
        )
        for at, taken in sorted(medians.items(), key=lambda item: (item[0].node < 0, *item[0][1:]))
    )
    median, p90, p99 = np.percentile(times, [50, 90, 99]).tolist()
    return Benchmark(
        count,
        first_run,
        min(times),
        median,
        sum(times) / count,
        p90,
        p99,
        sum(work.values()),
        nodes,
        _by_operator(nodes),
    )


def _operator_and_name(runner: Runner, origin: Origin) -> tuple[str, str]:
    if origin.node < 0:
        return origin.label, ""
    graph = runner.runtime.model.subgraphs[origin.subgraph]
    operator = graph.operators[origin.node]
    return operator.name, graph.tensors[operator.outputs[0]].name if operator.outputs else ""


def _by_operator(nodes: Sequence[NodeTime]) -> tuple[OperatorTime, ...]:
    groups = defaultdict(list)
    for node in nodes:
        groups[node.operator].append(node)
    totals = (
        OperatorTime(operator, len(group), sum(n.seconds for n in group), sum(n.share for n in group))
        for operator, group in groups.items()
    )
    return tuple(sorted(totals, key=lambda total: -total.seconds))


def _time_run(runner: Runner, arrays: Arrays) -> float:
    start = time.perf_counter_ns()
    runner.run(*arrays)
    return max(time.perf_counter_ns() - start, 1) / 1e9


def _until(seconds: float, most: int) -> Iterator[int]:
    """Counts up to `most` until the time is over, and at least once."""
    deadline = time.perf_counter() + seconds
    for turn in range(most):
        yield turn
        if time.perf_counter() > deadline:
            return


def _multiply_adds(runner: Runner, arrays: Arrays) -> dict[Origin, int]:
    found = infer_call_tree(runner.graph, [array.shape for array in arrays])
    nodes = (node for call in found.with_calls() for node in call.operators)
    return {node.bound.origin: node.kernel.multiply_adds for node in nodes if node.kernel is not None}
