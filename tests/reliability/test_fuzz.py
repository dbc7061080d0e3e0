"""A short, seeded slice of the fuzzers. `python -m fuzz.NAME --replay N` shows a finding in full."""

import os
import signal
from functools import partial

import pytest

from fuzz import graphs, models, readers
from fuzz.campaign import campaign
from fuzz.seeds import seeds
from tests.support.children import needs_linux

pytestmark = needs_linux


def test_damaged_models_are_refused_or_run_alike():
    results = campaign(models.Trials(seeds()), range(300))
    assert not results.findings
    assert min(results.counts["refused at load"], results.counts["runs on each PAL"]) > 50


@pytest.mark.parametrize("first", [0, 15])
def test_random_graphs_give_one_answer(first):
    results = campaign(graphs.trial, range(first, first + 15))
    assert not results.findings
    assert results.counts["graphs equal to TFLite Micro"]
    assert results.counts["starts from an image"]


def test_damaged_files_of_a_user_are_read_or_refused():
    results = campaign(readers.trial, range(150))
    assert not results.findings
    assert min(results.counts["exit status 0"], results.counts["exit status 2"]) > 10


def test_a_campaign_reports_crashes_and_exceptions_and_carries_on():
    def trial(number, counts):
        if number == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        counts["quotients"] += 1 // (number - 2) != 0

    results = campaign(trial, range(4))
    assert "status -9" in results.findings[1]
    assert "ZeroDivisionError" in results.findings[2]
    assert results.counts["quotients"] == 2


def test_the_files_are_sound_before_they_are_damaged():
    whole = partial(readers.trial, damage=lambda rng, text: text)
    count = len(readers.jobs())
    assert campaign(whole, range(count)).counts["exit status 0"] == count
