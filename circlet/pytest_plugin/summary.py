"""What a run has to say about goldens: those that it rewrote, their notes, and those that no test uses."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

from circlet.errors import printable
from circlet.pytest_plugin.fixture import default_name
from circlet.workbench.files import holds_golden

_SELECTING_OPTIONS = ("keyword", "markexpr", "deselect", "lf", "stepwise")


def summary_lines(
    config: pytest.Config, uses: Sequence[Mapping[str, str]], finished: Mapping[str, bool]
) -> list[str]:
    """`finished` says of each test that started whether it ran to its end."""

    def shown(path: str | Path) -> str:
        start = config.invocation_params.dir
        return printable(str(Path(path).relative_to(start) if Path(path).is_relative_to(start) else path))

    lines, noted = [], defaultdict(list)
    for use in sorted(uses, key=lambda use: use["path"]):
        if "update" in use:
            lines.append(f"{shown(use['path'])}: " + use["update"].replace("\n", "\n  "))
        for note in use.get("notes", "").splitlines():
            noted[note].append(shown(use["path"]))
    for note, (first, *others) in noted.items():
        lines.append(f"note: {first}{f' and {len(others)} more' * bool(others)}: {printable(note)}")
    if _is_full_run(config):
        used = {use["path"] for use in uses}
        lines += [
            f"{shown(path)}: unused, since no test reads it" for path in _unused(config, used, finished)
        ]
    return lines


def _is_full_run(config: pytest.Config) -> bool:
    """Whether every test of the modules that ran was run."""
    session = config.pluginmanager.get_plugin("dsession") or config.pluginmanager.get_plugin("session")
    return not (
        getattr(session, "shouldfail", False)
        or getattr(session, "shouldstop", False)
        or any(config.getoption(name, None) for name in _SELECTING_OPTIONS)
        or any("::" in word for word in config.args)
    )


def _unused(config: pytest.Config, used: set[str], finished: Mapping[str, bool]) -> list[Path]:
    """Goldens in the default places of the modules that ran, or of modules beside them that are gone."""
    modules = {test: config.rootpath / test.partition("::")[0] for test in finished}
    ran = set(modules.values())
    excused = {
        (modules[test], default_name(test)) for test, is_finished in finished.items() if not is_finished
    }
    found = []
    for folder in {module.parent for module in ran}:
        for path in folder.glob("goldens/*/*.npz"):
            module = folder / f"{path.parent.name}.py"
            if (
                (module in ran or not module.exists())
                and (module, path.stem.partition("+")[0]) not in excused
                and os.path.realpath(path) not in used
                and holds_golden(str(path))
            ):
                found.append(path)
    return sorted(found)
