"""The `golden` fixture."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import pytest

from circlet.errors import InputError
from circlet.interpreter.interpreter import Interpreter, ModelSource
from circlet.interpreter.runner import Runner
from circlet.pytest_plugin import OWN_FLAG, SHORT_FLAG, USES
from circlet.workbench.golden import Tolerance, check_golden, record_golden
from circlet.workbench.golden.report import Report
from circlet.workbench.golden.revision import Revision
from circlet.workbench.golden.staleness import outdated
from circlet.workbench.inputs import ReadOptions, Samples, random_samples, read_samples
from circlet.workbench.running import entry_point, state_notes

_LONGEST_NAME = 120
_LONGEST_WAIT = 3600
"""In seconds: for another process to finish with a golden."""


class GoldenFixture:
    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._request, self._calls = request, 0
        self._is_updating = any(
            request.config.getoption(flag, None) is True for flag in (OWN_FLAG, SHORT_FLAG)
        )

    def __call__(
        self,
        model: Interpreter | ModelSource,
        *inputs: Any,
        random: int | None = None,
        seed: int = 0,
        sequence: bool = False,
        layers: bool = False,
        signature: str | None = None,
        allow_constant: bool = False,
        steps: int = 0,
        atol: float | None = None,
        rtol: float | None = None,
        path: str | Path | None = None,
        **reading: Any,
    ) -> Report:
        """Fail the test unless the model's outputs match the golden, or record it under --update-goldens.

        Args:
            model: an Interpreter, or what makes one.
            inputs: arrays, files or folders as `read_samples` takes them, or one `Samples`.
            random, seed: use that many random samples instead.
            sequence, layers, signature, allow_constant: as in `record_golden`.
            steps, atol, rtol: as in `Tolerance`.
            path: another place for the golden, relative to the test's folder.
            reading: the fields of `ReadOptions`, such as `pixel_range=(0, 1)`.
        """
        __tracebackhide__ = True
        interpreter = model if isinstance(model, Interpreter) else Interpreter(model)
        runner, tolerance = entry_point(interpreter, signature), Tolerance(steps, atol, rtol)
        file = self._request.path.parent / (path or self._next_name())
        use = {"path": os.path.realpath(file)}
        self._request.node.stash.setdefault(USES, []).append(use)
        turn = self._turn(use["path"]) if self._is_updating and path else nullcontext()
        with _advising_keywords(), turn as first:
            samples = _samples(runner, inputs, random, seed, reading)
            sequence = sequence or samples.is_sequence
            fault = outdated(file, runner, samples, sequence, layers, signature)
            report = None if fault else check_golden(interpreter, file, tolerance)
            # A golden that still passes is kept, so that updating on another CPU changes no file.
            if self._is_updating and not first and (not report or report.model_changed):
                revisions: list[Revision] = []
                file.parent.mkdir(parents=True, exist_ok=True)
                protect = [model] if isinstance(model, str | Path) else []
                settings: dict[str, Any] = {"sequence": sequence, "layers": layers, "signature": signature}
                settings |= {"allow_constant": allow_constant, "replace": True, "protect": protect}
                record_golden(interpreter, samples, file, review=revisions.append, **settings)
                use["update"] = _update_text(revisions[0], fault) if revisions else "recorded"
                report = check_golden(interpreter, file, tolerance)
        if first and not report:
            found = f" {fault}" if fault else f"\n{report}"
            pytest.fail(f"golden {file}{found}\nIt is shared with {first}; give this call another path=")
        if report is None:
            pytest.fail(f"golden {file} {fault}; to record it, run pytest {SHORT_FLAG}")
        notes = [*samples.notes(), *state_notes(runner, samples, sequence), *report.notes]
        use["notes"] = "\n".join(map(_in_keywords, notes))
        if not report:
            pytest.fail(
                f"golden {file}\n{_in_keywords(str(report))}\nIf that is intended, run pytest {SHORT_FLAG}"
            )
        if report.model_changed:
            message = f"the model has changed since {file} was recorded; it still passes"
            self._request.node.warn(UserWarning(message))
        return report

    @contextmanager
    def _turn(self, path: str) -> Iterator[str | None]:
        """Holds a lock on a golden, and gives any test that has used it before, whose recording must stay."""
        import sqlite3  # the standard library's only file lock that works on every system

        folder = self._request.getfixturevalue("tmp_path_factory").getbasetemp()
        shared = folder.parent if hasattr(self._request.config, "workerinput") else folder  # under xdist
        name = f"golden-{hashlib.sha256(os.fsencode(path)).hexdigest()}"
        with closing(sqlite3.connect(shared / name, timeout=_LONGEST_WAIT)) as users, users:
            users.execute("begin exclusive")
            users.execute("create table if not exists users (test)")
            yield next(users.execute("select test from users"), [None])[0]
            users.execute("insert into users values (?)", [self._request.node.nodeid])

    def _next_name(self) -> Path:
        self._calls += 1
        suffix = f"+{self._calls}" if self._calls > 1 else ""
        return Path(
            "goldens", self._request.path.stem, f"{default_name(self._request.node.nodeid)}{suffix}.npz"
        )


def default_name(test_id: str) -> str:
    """The file name of a test's first golden, without its extension."""
    test = test_id.partition("::")[2].replace("::", ".")
    name = re.sub(r"[^A-Za-z0-9_.\[\]-]", "_", test)[:_LONGEST_NAME]
    # Tests that differ only in what was replaced must not share a file.
    return name if name == test else f"{name}-{zlib.crc32(test.encode()):08x}"


def _samples(
    runner: Runner, inputs: tuple[Any, ...], random: int | None, seed: int, reading: dict[str, Any]
) -> Samples:
    options = ReadOptions(**reading)
    is_read = len(inputs) == 1 and isinstance(inputs[0], Samples)
    if inputs and random is not None:
        raise TypeError("golden() takes inputs or random=, not both")
    if seed and random is None:
        raise TypeError("golden() takes seed= only with random=")
    if reading and (is_read or random is not None):
        raise TypeError(f"golden() takes {next(iter(reading))}= only with files or arrays to read")
    if random is not None:
        return random_samples(runner, random, seed)
    if is_read:
        samples: Samples = inputs[0]
        return samples
    is_named = len(inputs) == 1 and isinstance(inputs[0], dict)
    return read_samples(runner, inputs[0] if is_named else inputs, options)


def _update_text(revision: Revision, fault: str | None) -> str:
    reason = (
        f"it {fault}" if fault else "the model has changed" if revision.model_changed else "its outputs moved"
    )
    return "\n".join([f"rewritten, since {reason}", *revision.details()])


@contextmanager
def _advising_keywords() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (_in_keywords(str(error)),)
        raise


def _in_keywords(message: str) -> str:
    """Messages advise flags, such as --pixel-range, which the fixture takes as pixel_range=."""
    values = {
        field.name: "True" if field.default is False else "..." for field in dataclasses.fields(ReadOptions)
    }
    values |= {"signature": "...", "sequence": "True", "layers": "True", "allow_constant": "True"}
    for name, value in values.items():
        message = re.sub(rf"--{name.replace('_', '-')}(?![\w-])", f"{name}={value}", message)
    # Where the advice has a value, it takes the place of the dots.
    message = re.sub(r"=\.\.\. (real|codes|crop|tensorflow|comma|point|u?int8)\b", r'="\1"', message)
    return re.sub(r"=\.\.\. (-?[0-9.]*[0-9]) (-?[0-9.]*[0-9])", r"=(\1, \2)", message)
