"""Gathers what `tflite_micro` knows of a model into a verdict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from circlet.interpreter.interpreter import ModelSource
from circlet.limits import Limits
from circlet.schema import Model
from circlet.schema.source import model_array
from circlet.workbench.loading import examine
from circlet.workbench.results import Result, Table
from circlet.workbench.tflite_micro.allocator import MicroModel, TensorArena, arena_table
from circlet.workbench.tflite_micro.builds import Build, Kernels, builds, is_available
from circlet.workbench.tflite_micro.findings import Finding, list_findings, needed_changes
from circlet.workbench.tflite_micro.nodes import MicroNode
from circlet.workbench.tflite_micro.offline_plan import carried_offsets
from circlet.workbench.tflite_micro.versions import (
    CURRENT,
    CURRENT_KERNELS,
    LIBRARIES,
    ROUNDED_INT8_RATIOS,
    Change,
)

_FAILURES = {
    "refused": "TFLite Micro would refuse this model",
    "differs": "TFLite Micro would give other values than circlet",
    "unchecked": "circlet cannot tell what TFLite Micro would give",
}


@dataclass(frozen=True)
class Preflight(Result):
    """What TFLite Micro would do with a model."""

    passed: bool
    """No finding is worse than a risk, and the arena is within its budget."""
    findings: tuple[Finding, ...]
    arena_bytes: int
    """`kTensorArenaSize`: the largest of `arenas`."""
    arena_budget: int | None
    arenas: tuple[TensorArena, ...]
    resolver: tuple[str, ...]
    """The methods of `MicroMutableOpResolver` to call."""
    resource_variables: int
    library: str
    versions: Mapping[str, str]
    """The sources that these answers hold for."""
    oldest: str
    """The oldest TFLite Micro that has what the model needs."""
    too_old: Mapping[str, str]
    """What goes wrong in each library that is older than `library` and lacks something."""
    nearly_exact: tuple[str, ...]
    """The int8 operators that a board's library rounds otherwise than circlet, in very few results."""

    @property
    def verdict(self) -> str:
        kinds = {found.kind for found in self.findings}
        faults = [failure for kind, failure in _FAILURES.items() if kind in kinds][:1]
        if self.arena_budget is not None and (excess := self.arena_bytes - self.arena_budget) > 0:
            faults.append(
                f"the arena is {excess:,} bytes over the budget; `circlet plan` shows where they go"
            )
        if faults:
            return f"FAILED: {', and '.join(faults)}."
        caveat = ", but for the risks above" if kinds else ""
        return f"OK: TFLite Micro runs this model and gives circlet's values{caveat}."

    @property
    def scope(self) -> list[str]:
        """The versions that the verdict holds for and those that it does not, as lines of text."""
        return [
            f"checked for: {'; '.join(f'{name} {version}' for name, version in self.versions.items())}",
            f"oldest for this model: {self.oldest}",
            *(f"too old: {fault} (--library {name})" for name, fault in self.too_old.items()),
            *(
                f"on a board: about 1 result in a million of {name} is a step off"
                for name in self.nearly_exact
            ),
        ]

    def _headline(self) -> str:
        return f"{self.verdict} The arena takes {self.arena_bytes:,} bytes."

    def _tables(self) -> Iterable[Table]:
        findings = [(f.kind, ", ".join(f.kernels), f.label, f.message, f.remedy) for f in self.findings]
        yield Table(["kind", "kernels", "where", "finding", "remedy"], findings)
        yield arena_table(self.arenas)
        yield Table(["versions"], [[line] for line in self.scope])


def preflight(
    model: ModelSource,
    kernels: Kernels = "any",
    target: str | None = None,
    arena_budget: int | None = None,
    limits: Limits = Limits(),  # noqa: B008 - immutable
    *,
    library: str = "current",
    esp_nn: str | None = None,
) -> Preflight:
    """Judge a model for the builds of TFLite Micro that the arguments stand for.

    Args:
        library: an older distribution of TFLite Micro, such as "arduino".
        esp_nn: the version of ESP-NN that the project pins. By default the answers hold for each.
    """
    chosen = builds(kernels, target, library, esp_nn)
    micro = MicroModel(examine(model, limits))
    findings = list_findings(micro, chosen, None if isinstance(model, Model) else model_array(model))
    arenas = micro.arenas(chosen, carried_offsets(micro.model))
    fits = arena_budget is None or arenas[0].size <= arena_budget
    return Preflight(
        passed=fits and not any(finding.fails for finding in findings),
        findings=findings,
        arena_bytes=arenas[0].size,
        arena_budget=arena_budget,
        arenas=arenas,
        resolver=tuple(sorted({node.kernel.method for node in micro.nodes if node.kernel})),
        resource_variables=len(micro.resource_variables),
        library=library,
        versions=dict(_versions(chosen)),
        oldest=_oldest(micro, chosen),
        too_old=dict(_too_old(micro, library, target)),
        nearly_exact=() if target == "host" else _nearly_exact(micro),
    )


def _versions(chosen: Sequence[Build]) -> Iterator[tuple[str, str]]:
    yield from chosen[0].library.sources
    for build in chosen:
        if build.library is CURRENT and (build.kernels != "reference" or build.target == "host"):
            yield CURRENT_KERNELS[build.kernels]
        if build.kernels == "esp-nn":
            yield "ESP-NN", " and ".join(build.esp_nn)


def _oldest(micro: MicroModel, chosen: Sequence[Build]) -> str:
    # What only ESP-NN's kernels lacked has no date in TFLite Micro itself. `too_old` tells of it.
    kernels = "cmsis-nn" if any(build.kernels == "cmsis-nn" for build in chosen) else "reference"
    if not (needs := _needs(micro, kernels)):
        return "any TFLite Micro since February 2023, which is as far back as circlet knows"
    change, node = max(needs, key=lambda need: need[0].date)
    version = f"of {change.date} ({change.commit})" if change.commit else "newer than Arduino's"
    return f"TFLite Micro {version}, for {change.subject(node)}"


def _nearly_exact(micro: MicroModel) -> tuple[str, ...]:
    nodes = (node for node in micro.nodes if node.error is None)
    return tuple(sorted({n.name for n in nodes if any(c.concerns(n) for c in ROUNDED_INT8_RATIOS)}))


def _too_old(micro: MicroModel, chosen: str, target: str | None) -> Iterator[tuple[str, str]]:
    for name, library in LIBRARIES.items():
        if library.date >= LIBRARIES[chosen].date or not is_available(library, target):
            continue
        if lacks := _needs(micro, library.kernels, after=library.date):
            change, node = min(lacks, key=lambda lack: lack[0].before != "refused")
            title = " and ".join(map(" ".join, library.sources))
            yield name, f"{title} would {change.failure(node)}"


def _needs(micro: MicroModel, kernels: str | None, after: str = "") -> list[tuple[Change, MicroNode]]:
    """The changes since a date without which a node fails."""
    return [(c, n) for n in micro.nodes for c in needed_changes(n, kernels, after) if c.before != "risk"]
