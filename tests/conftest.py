"""Settings for the whole run: repeatable property tests, and a code cache of its own."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=500)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_configure(config):
    # A hook rather than a fixture, so that it also covers what runs while tests are collected.
    cache = tempfile.TemporaryDirectory(prefix="circlet-cache-", ignore_cleanup_errors=True)
    environment = pytest.MonkeyPatch()
    environment.setenv("CIRCLET_CACHE_DIR", cache.name)
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(environment.undo)
