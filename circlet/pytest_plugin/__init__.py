"""Gives pytest the `golden` fixture and `--update-goldens`, without taking either name from anyone else.

pytest imports this in every run wherever circlet is installed, so the rest waits until it is needed.
"""

from __future__ import annotations

import inspect
from argparse import ArgumentError
from collections.abc import Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from circlet.pytest_plugin.fixture import GoldenFixture

SHORT_FLAG, OWN_FLAG = "--update-goldens", "--circlet-update-goldens"
USES = pytest.StashKey[list[dict[str, str]]]()
"""The goldens that a test has used: each one's "path", and any "update" and "notes" to show, as lines."""


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    summary = f"record the goldens that are missing or no longer match; {SHORT_FLAG} does so too"
    parser.getgroup("circlet").addoption(OWN_FLAG, action="store_true", help=summary)
    plugins = pluginmanager.list_name_plugin()
    # Of two fixtures with one name the later wins, so we need only give way to earlier ones.
    if not any(_has_golden_fixture(plugin) for _, plugin in plugins):
        pluginmanager.register(_ShortName())
    if any(name.endswith("conftest.py") for name, _ in plugins):  # loaded too late for the hook below
        with suppress(ValueError, ArgumentError):
            parser.addoption(SHORT_FLAG, action="store_true", help=summary)


@pytest.hookimpl(trylast=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> None:
    """Answer to the short flag if no one has claimed it. Registering it would clash with a later claim."""
    if SHORT_FLAG in args and SHORT_FLAG in parser.parse_known_and_unknown_args(args)[1]:
        args[:] = [OWN_FLAG if word == SHORT_FLAG else word for word in args]


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Reporter(config))
    # Where no one has registered the short flag, `config.getoption` looks for it under this name.
    setattr(config.option, SHORT_FLAG, config.getoption(OWN_FLAG))


@pytest.fixture
def circlet_golden(request: pytest.FixtureRequest) -> GoldenFixture:
    """Call it with a model and its inputs to compare the outputs with goldens/<module>/<test>.npz."""
    from circlet.pytest_plugin.fixture import GoldenFixture

    return GoldenFixture(request)


class _ShortName:
    @pytest.fixture
    def golden(self, circlet_golden: GoldenFixture) -> GoldenFixture:
        """Call it with a model and its inputs to compare the outputs with goldens/<module>/<test>.npz."""
        return circlet_golden


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, Any, None]:
    """pytest-golden's `golden` cannot be called, so both can have the name: calling it reaches ours."""
    outcome = yield
    theirs = None if outcome.excinfo or request.fixturename != "golden" else outcome.get_result()
    if type(theirs).__module__.startswith("pytest_golden.") and not callable(theirs):

        def call(self: object, *inputs: Any, **settings: Any) -> Any:
            __tracebackhide__ = True
            return request.getfixturevalue("circlet_golden")(*inputs, **settings)

        theirs.__class__ = type(type(theirs).__name__, (type(theirs),), {"__call__": call})


class _Reporter:
    """Ends a run with what became of the goldens. Under xdist, only test reports reach this process."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._uses: list[dict[str, str]] = []
        self._finished: dict[str, bool] = {}
        """By test: whether it ran to its end."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if call.when == "teardown" and USES in item.stash:
            report.circlet_goldens = item.stash[USES]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._uses += getattr(report, "circlet_goldens", [])
        if report.when != "teardown":
            self._finished[report.nodeid] = report.when == "call" and report.passed

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        root = self._config.rootpath
        folders = {(root / module).parent for module in {test.partition("::")[0] for test in self._finished}}
        if self._uses or any(next(folder.glob("goldens/*/*.npz"), None) for folder in folders):
            from circlet.pytest_plugin.summary import summary_lines

            if lines := summary_lines(self._config, self._uses, self._finished):
                terminalreporter.section("circlet goldens")
                terminalreporter.write_line("\n".join(lines))


def _has_golden_fixture(plugin: object) -> bool:
    for attribute in dir(plugin):
        value = inspect.getattr_static(plugin, attribute, None)
        for place in ("_fixture_function_marker", "_pytestfixturefunction"):  # since pytest 8.4, and before
            marker = inspect.getattr_static(value, place, None)
            if marker is not None and (marker.name or attribute) == "golden":
                return True
    return False
