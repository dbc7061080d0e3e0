"""`circlet compile`, and other commands on device code."""

from pathlib import Path

import pytest

import circlet
from tests.support import commands
from tests.support.commands import call
from tests.support.devices import require

MODELS = Path(__file__).parents[2] / "models"
DIGITS, GOLDEN = MODELS / "digits_int8.circle", MODELS / "digits_int8.golden.npz"


def test_it_writes_the_files_and_gives_the_sizes(capsys, tmp_path):
    words = ["compile", DIGITS, "--target", "cortex-m4", "--name", "kws", "--self-test", GOLDEN, "--json"]
    report = call(capsys, *words, "-o", tmp_path / "new").json
    assert [Path(path).name for path in report["files"]] == ["kws.o", "kws.h", "kws_self_test.c"]
    assert report["ram_bytes"] == report["arena_bytes"] + report["state_bytes"] + report["stack_bytes"]
    assert f"KWS_ARENA_BYTES {report['arena_bytes']}\n" in (tmp_path / "new" / "kws.h").read_text()


def test_it_writes_c_and_names_the_library_functions(capsys, tmp_path):
    model = tmp_path / "model.tflite"
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    out = graph.tensor("float32", [3])
    graph.operator("SQRT", [graph.input("x", "float32", [3])], [out])
    graph.outputs(out)
    model.write_bytes(builder.build("tflite"))
    words = ["compile", model, "--target", "esp32-c3", "-o", tmp_path]
    assert "calls   sqrtf\n" in call(capsys, *words).out
    report = call(capsys, *words, "--emit", "c", "--json").json
    assert (report["emit"], report["library_calls"]) == ("c", ["sqrtf"])
    assert [Path(path).name for path in report["files"]] == ["net.c", "net.h"]


def test_over_its_budget_it_fails_and_writes_nothing(capsys, tmp_path):
    words = ["compile", DIGITS, "--target", "cortex-m4", "-o", tmp_path, "--arena-budget"]
    arena = call(capsys, *words, 0, "--json").json["arena_bytes"]
    over = call(capsys, *words, arena - 1)
    assert (over.status, list(tmp_path.iterdir())) == (1, [])
    assert "over its budget" in over.out
    assert call(capsys, *words, arena).status == 0


def test_it_takes_a_shape_and_never_replaces_the_model(capsys, tmp_path):
    model = tmp_path / "net.h"
    model.write_bytes(commands.affine(signature=[-1, 3]))
    words = ["compile", model, "--target", "rv32imc", "--shape", "x=4,3", "-o", tmp_path]
    assert "is also being read" in call(capsys, *words).err
    assert list(tmp_path.iterdir()) == [model]
    assert call(capsys, *words, "--name", "four").status == 0
    assert "FOUR_INPUT0_SHAPE {4, 3}" in (tmp_path / "four.h").read_text()


def test_goldens_and_diff_work_on_device_code(capsys):
    assert call(capsys, "golden", "check", DIGITS, GOLDEN, "--pal", "cortex-m4").status == 0
    require("cc")
    assert call(capsys, "golden", "check", DIGITS, GOLDEN, "--pal", "portable").status == 0
    assert call(capsys, "diff", DIGITS, DIGITS, "--pal-b", "cortex-m0plus", "--random", 2).status == 0


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_bench_counts_instructions_by_layer(capsys, target):
    require(*["qemu-system-arm"] * (target == "cortex-m55"))
    report = call(capsys, "bench", DIGITS, "--pal", target, "--json").json
    assert [node["node"] for node in report["nodes"]] == [0, 1, 3, 4, 5, None]
    assert sum(node["instructions"] for node in report["nodes"]) == report["instructions"]
    # Each of node 0's 512 outputs is stored, with at most 16 to an instruction.
    assert report["nodes"][0]["instructions"] > 32
    assert (report["estimated_cycles"] is None) == (target == "cortex-m55")


def test_bench_calls_cycles_estimates_and_ignores_no_flag(capsys):
    assert "Cycles are estimates" in call(capsys, "bench", DIGITS, "--pal", "cortex-m4").out
    assert "do not apply" in call(capsys, "bench", DIGITS, "--pal", "cortex-m4", "--runs", 3).err
    assert "needs an emulated device" in call(capsys, "bench", DIGITS, "--pal", "esp32").err
