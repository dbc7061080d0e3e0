"""The `golden` fixture and `--update-goldens`.

pytest imports this in every run wherever circlet is installed, so the rest waits until the fixture is called.
"""

from __future__ import annotations

import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from circlet.interpreter.interpreter import Interpreter, ModelSource
    from circlet.interpreter.runner import Runner
    from circlet.workbench.golden import Report
    from circlet.workbench.inputs import Samples

_LONGEST_NAME = 120


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("circlet").addoption(
        "--update-goldens", action="store_true", help="record the goldens that are missing or no longer match"
    )


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> GoldenFixture:
    """Call it with a model and its inputs to compare the outputs with goldens/<module>/<test>.npz."""
    return GoldenFixture(request)


class GoldenFixture:
    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._request = request
        self._calls = 0

    def __call__(
        self,
        model: Interpreter | ModelSource,
        *inputs: Any,
        random: int | None = None,
        seed: int = 0,
        sequence: bool = False,
        layers: bool = False,
        signature: str | None = None,
        steps: int = 0,
        atol: float | None = None,
        rtol: float | None = None,
        path: str | Path | None = None,
    ) -> Report:
        """Fail the test unless the model's outputs match the golden, or record it under --update-goldens.

        Args:
            model: an Interpreter, or what makes one.
            inputs: arrays, files or folders as `read_samples` takes them, or one `Samples`.
            random, seed: use that many random samples instead.
            sequence, layers, signature: as in `record_golden`.
            steps, atol, rtol: as in `Tolerance`.
            path: another place for the golden, relative to the test's folder.
        """
        __tracebackhide__ = True
        from circlet.interpreter.interpreter import Interpreter
        from circlet.workbench.golden import Tolerance, check_golden, record_golden
        from circlet.workbench.golden.staleness import outdated
        from circlet.workbench.running import entry_point

        interpreter = model if isinstance(model, Interpreter) else Interpreter(model)
        runner, tolerance = entry_point(interpreter, signature), Tolerance(steps, atol, rtol)
        samples = _samples(runner, inputs, random, seed)
        file = self._request.path.parent / (path or self._next_name())
        fault = outdated(file, runner, samples, sequence, layers, signature)
        report = None if fault else check_golden(interpreter, file, tolerance)
        # A golden that still passes is kept, so that updating on another CPU changes no file.
        if self._request.config.getoption("update_goldens") and (not report or report.model_changed):
            file.parent.mkdir(parents=True, exist_ok=True)
            protect = [model] if isinstance(model, str | Path) else []
            settings: dict[str, Any] = {"sequence": sequence, "layers": layers, "signature": signature}
            record_golden(interpreter, samples, file, replace=True, protect=protect, **settings)
            report = check_golden(interpreter, file, tolerance)
        if report is None:
            pytest.fail(f"golden {file} {fault}; to record it, run pytest --update-goldens")
        if not report:
            pytest.fail(f"golden {file}\n{report}\nIf that is intended, run pytest --update-goldens")
        if report.model_changed:
            self._request.node.warn(
                UserWarning(f"the model has changed since {file} was recorded; it still passes")
            )
        return report

    def _next_name(self) -> Path:
        self._calls += 1
        test = self._request.node.nodeid.partition("::")[2].replace("::", ".")
        name = re.sub(r"[^A-Za-z0-9_.\[\]-]", "_", test)[:_LONGEST_NAME]
        if name != test:  # tests that differ only in what was replaced must not share a file
            name += f"-{zlib.crc32(test.encode()):08x}"
        suffix = f"+{self._calls}" if self._calls > 1 else ""
        return Path("goldens", self._request.path.stem, f"{name}{suffix}.npz")


def _samples(runner: Runner, inputs: tuple[Any, ...], random: int | None, seed: int) -> Samples:
    from circlet.workbench.inputs import Samples, random_samples, read_samples

    if random is not None:
        if inputs:
            raise TypeError("golden() takes inputs or random=, not both")
        return random_samples(runner, random, seed)
    if len(inputs) == 1 and isinstance(inputs[0], Samples):
        return inputs[0]
    return read_samples(runner, inputs[0] if len(inputs) == 1 and isinstance(inputs[0], dict) else inputs)
