"""The hook sees every layer, and `circlet diff` reads the log that it prints."""

import re

import numpy as np
import pytest

import circlet
from tests.support import commands, corpus
from tests.support.commands import call
from tests.support.devices import run_on_host
from tests.support.toolchains import SANITIZERS

DIGITS = commands.MODELS / "digits_int8.circle"
MAIN = """
    #include <stdio.h>
    #include "net.h"
    static uint8_t arena[NET_ARENA_BYTES] __attribute__((aligned(16)));
    static uint8_t state[NET_STATE_BYTES + 1] __attribute__((aligned(16)));
    static void print(const char *text) { fputs(text, stdout); }
    void net_hook(int node, int output, int type, const void *values, int count) {
        net_log(print, node, output, type, values, count);
    }
    int main(void) {
        net_reset(state);
        while (fread(net_input0(arena), NET_INPUT0_BYTES, 1, stdin)) net_run(arena, state);
    }
"""


def log_of(folder, model, target, samples):
    compiled = circlet.compile_model(model, target, hook=True)
    assert "net_hook" not in compiled.library_calls
    options = SANITIZERS * (target == "portable")
    words = run_on_host(folder, MAIN, compiled, options=options, given=samples.tobytes())
    return " ".join(words).replace(" node", "\nnode") + "\n"


def diff(capsys, folder, model, log, samples):
    (folder / "serial.log").write_text(log)
    np.save(folder / "in.npy", samples)
    return call(
        capsys, "diff", model, folder / "serial.log", folder / "in.npy", "--sequence", "--pal", "reference"
    )


@pytest.mark.parametrize("target", ["host", "portable"])
def test_diff_passes_the_log_and_finds_a_changed_value(capsys, tmp_path, target):
    samples = np.random.default_rng(0).integers(-128, 128, (2, 1, 8, 8, 1), np.int8)
    log = log_of(tmp_path, DIGITS, target, samples)
    assert re.findall(r"node(\d+):", log) == list("012345") * 2
    assert diff(capsys, tmp_path, DIGITS, log, samples).status == 0
    changed = re.sub(r"(node3: 0x)(..)", lambda found: f"{found[1]}{int(found[2], 16) ^ 0x40:02x}", log)
    assert "First divergence: node 3" in diff(capsys, tmp_path, DIGITS, changed, samples).out


@pytest.mark.parametrize("name", ["converter/top_k_float32", "converter/gru_while_float32", "public/vad"])
def test_several_outputs_types_loops_and_state_are_logged(capsys, tmp_path, name):
    case = corpus.case(name)
    samples = np.stack([inputs[0] for inputs, _ in case.steps[:2]])
    log = log_of(tmp_path, case.model_path, "host", samples)
    done = diff(capsys, tmp_path, case.model_path, log, samples)
    assert done.status == 0, done
    assert not re.search(r"Not in the dump:.*node", done.out)


def test_without_the_flag_nothing_of_it_remains():
    files = circlet.compile_model(DIGITS, "cortex-m4").files
    assert [name for name, content in files.items() if b"net_hook" in content or b"net_log" in content] == []
