"""The result of a check, as data and as text."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from circlet.errors import node_label, quoted
from circlet.workbench.golden.tally import Mismatch, output_lines, output_tables
from circlet.workbench.results import Result, Table


@dataclass
class Divergence:
    """The first node whose output differs from the stored one."""

    node: int
    operator: str
    mismatch: Mismatch


@dataclass
class Report(Result):
    """True if the check passed. `str` gives what `circlet golden check` prints."""

    samples: int
    model_changed: bool
    numerics: str
    recorded_numerics: str
    has_layers: bool
    incompatible: list[str] = field(default_factory=list)
    """What makes the stored values useless, such as a change to the model's inputs or outputs."""
    mismatches: list[Mismatch] = field(default_factory=list)
    divergence: Divergence | None = None
    shared_layers: int = 0
    """How many of the stored layers were compared, to explain a failure."""
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.incompatible and not self.mismatches

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n  ".join(
            [self._headline(), *self.incompatible, *output_lines(self.mismatches), *self._remarks()]
        )

    def _headline(self) -> str:
        verdict = "passed: the outputs match" if self.passed else "FAILED: the outputs do not match"
        return f"{verdict} the golden's {self.samples:,} sample(s)"

    def _tables(self) -> Iterable[Table]:
        remarks = [[line] for line in [*self.incompatible, *self._remarks()]]
        return [*output_tables(self.mismatches), Table(["remarks"], remarks)]

    def _remarks(self) -> list[str]:
        lines = []
        if (first := self.divergence) is not None:
            place = f"{node_label(first.node, first.operator)}, tensor {quoted(first.mismatch.name)}"
            lines.append(f"first divergence: {place}: {first.mismatch}")
        elif self.shared_layers:
            lines.append(
                f"the {self.shared_layers:,} layer(s) that it shares by name with the golden all match"
            )
        elif self.mismatches and self.has_layers:
            lines.append("the model shares no layer's name with the golden; `circlet diff` needs no names")
        elif self.mismatches:
            lines.append("a golden recorded with --layers would name the first node that diverges")
        if self.model_changed:
            lines.append("the model has changed since the golden was recorded")
        if self.numerics != self.recorded_numerics:
            lines.append(
                f"the golden was recorded with {self.recorded_numerics} numerics, not {self.numerics}"
            )
        return [*lines, *self.notes]
