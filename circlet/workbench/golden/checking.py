"""Checks a model against a golden. Outputs decide; stored layers only explain a failure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from circlet.errors import InputError, quoted
from circlet.interpreter.interpreter import Interpreter, ModelSource
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.interface import Arrays, restoring
from circlet.pal.ir.views import Array
from circlet.workbench.codes import code_sources
from circlet.workbench.comparing.float_noise import FloatNoise
from circlet.workbench.files import Path
from circlet.workbench.golden.format import Golden, StoredTensor, model_hash, open_golden, tensor_changes
from circlet.workbench.golden.recording import stored_layers
from circlet.workbench.golden.report import Divergence, Report
from circlet.workbench.golden.tally import Mismatch, Tally
from circlet.workbench.golden.tolerance import Tolerance, distance
from circlet.workbench.golden.variety import Variety
from circlet.workbench.running import entry_point, run_in_parts, signature_notes


def check_golden(
    interpreter: Interpreter | ModelSource,
    path: Path,
    tolerance: Tolerance = Tolerance(),  # noqa: B008 - immutable
    *,
    progress: Callable[[int], None] = lambda samples: None,
) -> Report:
    """Run the golden's inputs and compare. The interpreter's own state is neither used nor changed.

    A model that is not yet in an interpreter runs with the golden's numerics.

    Raises:
        InputError: the file is missing, damaged or no golden. A difference is no error: see the report.
    """
    with open_golden(path) as golden:
        header = golden.header
        if not isinstance(interpreter, Interpreter):
            interpreter = Interpreter(interpreter, numerics=header.numerics)
        model_changed = model_hash(interpreter.model) != header.model_sha256
        report = Report(
            header.samples, model_changed, interpreter.numerics, header.numerics, bool(header.layers)
        )
        if header.signature not in (None, *interpreter.signatures):
            report.incompatible.append(f"the model has no signature {quoted(header.signature or '')}")
        else:
            _Check(entry_point(interpreter, header.signature), golden, tolerance, report).run(progress)
        return report


@dataclass(kw_only=True)
class _TensorCheck(Tally):
    """Judges one tensor of the model against a tolerance."""

    index: int
    tolerance: Tolerance
    has_numbers: bool = False

    def judge(self, start: int, stored: Array, actual: Array, noise: FloatNoise) -> None:
        self.has_numbers = self.has_numbers or bool((stored == stored).any())
        if not self.is_comparable(start, stored, actual):
            return
        wrong = None
        if not np.array_equal(stored, actual):
            gaps = distance(stored, actual)
            excess = gaps - self.tolerance.allowed(stored, self.codes)
            is_plain_float = stored.dtype.kind == "f" and self.codes is None
            if is_plain_float and not self.tolerance.is_stated and self.mismatch is None:
                wrong = noise.unexplained(self.index, stored, gaps, excess)
            else:
                wrong = excess > 0
        self.add(range(start, start + len(stored)), stored, actual, wrong)


class _Check:
    """Fills in a report."""

    def __init__(self, runner: Runner, golden: Golden, tolerance: Tolerance, report: Report) -> None:
        self.runner, self.golden, self.tolerance, self.report = runner, golden, tolerance, report
        self.header, self.tensors = golden.header, runner.subgraph.tensors
        self.code_sources, self.variety = code_sources(runner), Variety(runner, tolerance)

    def run(self, progress: Callable[[int], None]) -> None:
        header, report, runner = self.header, self.report, self.runner
        report.incompatible += changes("input", header.inputs, runner.inputs)
        report.incompatible += changes("output", header.outputs, runner.outputs)
        if report.incompatible:
            return
        shapes = [info.shape for info in runner.inputs]
        outputs = [self._tensor_check(info.name, info.index, shapes) for info in runner.outputs]
        self._replay("output", dict(enumerate(outputs)), progress)
        report.mismatches = [output.mismatch for output in outputs if output.mismatch]
        if not outputs:
            report.incompatible.append("the model has no outputs, so the golden pins nothing")
        all_nan = [output.name for output in outputs if output.compared and not output.has_numbers]
        report.notes += [f"output {quoted(name)} is NaN throughout the golden" for name in all_nan]
        report.notes += self.variety.notes() + signature_notes(runner) if report.passed else []
        if report.mismatches and (shared := self._shared_layers()):
            report.shared_layers, report.divergence = len(shared), self._divergence(shared, progress)
        has_codes = any(output.codes for output in outputs)
        if self.tolerance.steps and not has_codes:
            report.notes.append("steps have no effect, since no output is quantized")
        if self.tolerance.is_stated and not (has_codes or any(o.dtype.kind == "f" for o in runner.outputs)):
            report.notes.append("atol and rtol have no effect, since plain integers must be equal")

    def _divergence(
        self, shared: dict[int, tuple[int, int]], progress: Callable[[int], None]
    ) -> Divergence | None:
        checks = {}
        for position, (_, index) in shared.items():
            checks[position] = check = self._tensor_check(self.tensors[index].name, index, None)
            if change := StoredTensor.of(self.tensors[index]).change_from(self.header.layers[position]):
                check.mismatch = Mismatch(check.name, 0, f"it {change}")
        self._replay("layer", checks, lambda samples: progress(0))
        found = [
            Divergence(node, self.runner.subgraph.operators[node].name, mismatch)
            for position, (node, _) in shared.items()
            if (mismatch := checks[position].mismatch)
        ]
        # State carries an error back to earlier nodes, so in a sequence the earliest sample shows its source.
        return min(found, key=lambda first: first.mismatch.sample * self.header.sequence, default=None)

    def _shared_layers(self) -> dict[int, tuple[int, int]]:
        """This model's `stored_layers` that the golden has too, by their position there."""
        layers, stored = stored_layers(self.runner.subgraph), [entry.name for entry in self.header.layers]
        if (names := [self.tensors[index].name for _, index in layers]) == stored:
            return dict(enumerate(layers))
        now, then = Counter(names), Counter(stored)
        positions = {name: position for position, name in enumerate(stored) if now[name] == then[name] == 1}
        return {
            positions[name]: layer for name, layer in zip(names, layers, strict=True) if name in positions
        }

    def _tensor_check(self, name: str, index: int, inputs: Sequence[tuple[int, ...]] | None) -> _TensorCheck:
        source = self.code_sources.get(index, self.tensors[index])
        codes = source.quantization if StoredTensor.of(source).scale else None
        return _TensorCheck(name, codes, inputs, index=index, tolerance=self.tolerance)

    def _replay(self, kind: str, checks: dict[int, _TensorCheck], progress: Callable[[int], None]) -> None:
        """Compare each check's tensor with the stored one of `kind` at its position."""
        runner, sequence = self.runner, self.header.sequence
        wanted = [check.index for check in checks.values()]
        noise = FloatNoise(runner, wanted, sequence, on_run=lambda: progress(0))
        tracer = runner if kind == "output" else runner.with_outputs(wanted)
        split, start = len(runner.inputs), 0
        with restoring(runner.runtime.state_buffers, always=True):
            for batch in self.golden.batches(("input", kind), runner):
                inputs, stored = batch._replace(arrays=batch.arrays[:split]), batch.arrays[split:]
                if not self._accepts(inputs.arrays):
                    return
                if kind == "output":
                    self.variety.add(inputs.arrays, stored)
                for given, actual in run_in_parts(tracer, inputs, start, sequence):
                    noise.begin_batch(given)
                    for (position, check), stack in zip(checks.items(), actual.arrays, strict=True):
                        check.judge(start, stored[position][: given.size], stack, noise)
                    stored, start = tuple(stack[given.size :] for stack in stored), start + given.size
                    progress(given.size)

    def _accepts(self, stacks: Arrays) -> bool:
        try:
            for info, stack in zip(self.runner.inputs, stacks, strict=True):
                info.accept(stack[0, ...])
        except InputError as error:
            self.report.incompatible.append(f"a stored input does not suit the model: {error}")
        return not self.report.incompatible


def changes(side: str, stored: Sequence[StoredTensor], infos: Sequence[TensorInfo]) -> list[str]:
    """How a model's inputs or outputs differ from those of a golden."""
    return tensor_changes(side, stored, [StoredTensor.of(info.tensor, info.name) for info in infos])
