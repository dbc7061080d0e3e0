import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import circlet
from circlet.pal.device import EMULATED_TARGETS
from tests.support import commands
from tests.support.devices import gatherer, require, run_on_host
from tests.support.toolchains import STRICT

DIGITS = Path(__file__).parents[3] / "models" / "digits_int8.circle"


def elf(compiled):
    return ELFFile(io.BytesIO(compiled.files[f"{compiled.name}.o"]))


@pytest.mark.parametrize("target", EMULATED_TARGETS)
def test_an_object_has_no_variable_and_exports_only_its_own_names(target):
    compiled = circlet.compile_model(DIGITS, target, name="digits")
    sections = [each for each in elf(compiled).iter_sections() if each["sh_flags"] & 2]  # allocated
    assert not [each.name for each in sections if each["sh_flags"] & 1]  # writable
    assert 0 <= compiled.flash_bytes - sum(each["sh_size"] for each in sections) < 4 * len(sections)
    symbols = elf(compiled).get_section_by_name(".symtab").iter_symbols()
    names = {each.name for each in symbols if each["st_info"]["bind"] == "STB_GLOBAL"}
    (alias,) = re.findall(r"#define digits_run (\w+)", compiled.files["digits.h"].decode())
    own = {"digits_input0", "digits_output0", "digits_reset", "digits_run", alias}
    assert names == own | set(compiled.library_calls)
    assert all(name.startswith("__") for name in compiled.library_calls)  # of the compiler's runtime


@pytest.mark.parametrize("target", ["cortex-m4", "esp32"])
def test_other_processes_write_the_same_bytes(tmp_path, target):
    expected = circlet.compile_model(DIGITS, target).files
    for seed in "12":
        command = [
            sys.executable,
            "-m",
            "circlet",
            "compile",
            DIGITS,
            "--target",
            target,
            "-o",
            tmp_path,
        ]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PYTHONHASHSEED": seed})
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == expected


@pytest.mark.parametrize(("target", "compiler"), [("host", "gcc"), ("host", "g++"), ("portable", "gcc")])
def test_several_models_link_into_one_program(tmp_path, target, compiler):
    main = """
        #include <stdio.h>
        #include <string.h>
        #include "total.h"
        #include "pick.h"
        static uint8_t arena[TOTAL_ARENA_BYTES + PICK_ARENA_BYTES] __attribute__((aligned(16)));
        static uint8_t state[TOTAL_STATE_BYTES] __attribute__((aligned(16)));
        int main(void) {
            memset(state, 0x55, sizeof state);
            total_reset(state);
            for (int i = 3; i < 6; i++) {
                *total_input0(arena) = (float)i;
                total_run(arena, state);
                printf("%g ", *total_output0(arena));
                pick_input0(arena)[0] = 0;
                pick_input0(arena)[1] = i;
                int status = pick_run(arena, NULL);
                printf("%d\\n", status ? -status : (int)pick_output0(arena)[1]);
            }
        }
    """
    total = circlet.compile_model(commands.accumulator(), target, name="total")
    pick = circlet.compile_model(gatherer(), target, name="pick")
    assert run_on_host(tmp_path, main, total, pick, compiler=compiler) == ["0", "13", "3", "14", "7", "-1"]
    assert "1: node 0 (GATHER): " in pick.files["pick.h"].decode()


def test_the_header_gives_shapes_and_quantization(tmp_path):
    model = commands.identity("int8", (2, 3), scale=0.1, zero_point=-7)
    main = """
        #include <stdio.h>
        #include "net.h"
        int main(void) {
            const int shape[NET_INPUT0_RANK] = NET_INPUT0_SHAPE;
            printf("%d %d %d %d", shape[0], shape[1], NET_OUTPUT0_SCALE == 0.1f, 1-NET_OUTPUT0_ZERO_POINT);
        }
    """
    assert run_on_host(tmp_path, main, circlet.compile_model(model, "host")) == ["2", "3", "1", "8"]


@pytest.mark.parametrize("name", ["*/ #error /*", "a*??/\n/ #error", "x\\\n\r#error\0\u202e{name}"])
def test_a_name_from_the_model_stays_in_its_comment(tmp_path, name):
    compiled = circlet.compile_model(gatherer(name), "host")
    assert compiled.files["net.h"].isascii()
    assert run_on_host(tmp_path, '#include "net.h"\nint main(void) { return 0; }\n', compiled) == []


def test_open_dimensions_take_their_stored_size_or_a_given_one():
    model = commands.affine(signature=[-1, 3])
    assert b"NET_OUTPUT0_SHAPE {1, 3}" in circlet.compile_model(model, "cortex-m3").files["net.h"]
    compiled = circlet.compile_model(model, "cortex-m3", shapes={"argument": (5, 3)}, signature="serve")
    assert b"NET_OUTPUT0_SHAPE {5, 3}" in compiled.files["net.h"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "cortex-m9"}, "no target 'cortex-m9'; there are: cortex-m0plus"),
        ({"target": "cortex-m3", "float_abi": "hard"}, "cortex-m3 has no hard float ABI"),
        ({"float_abi": "firm"}, "'soft', 'softfp' or 'hard'"),
        ({"target": "esp32-c3", "float_abi": "softfp"}, "esp32-c3 has no softfp float ABI"),
        ({"target": "portable", "float_abi": "hard"}, "portable has no hard float ABI"),
        ({"target": "esp32", "emit": "object"}, "esp32 is written only as C"),
        ({"emit": "rust"}, "'object' or 'c'"),
        ({"target": "rv32imc", "reserve_r9": True}, "only in an object for Cortex-M"),
        ({"name": "../net"}, "must be a letter"),
        ({"name": "net\n"}, "must be a letter"),
        ({"emit": "c", "flash_budget": 10**9}, "cannot be checked for C"),
        ({"arena_budget": "16k"}, "whole number of bytes"),
        ({"shapes": {"x": (1, 4)}}, "takes shape"),
        ({"shapes": {"x": (-1, 3)}}, "takes shape"),
        ({"shapes": {1: (1, 3)}}, "none at position 1"),
        ({"shapes": {0: (2**62, 3)}}, "tensor_bytes"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(circlet.CircletError, match=message):
        circlet.compile_model(commands.affine(signature=[-1, 3]), **{"target": "cortex-m4"} | settings)


def test_a_node_that_needs_python_is_refused_by_name():
    with pytest.raises(circlet.UnsupportedError, match=r"node 0 \(WHERE\): it runs in Python"):
        circlet.compile_model(commands.nonzero(), "cortex-m4")


def test_a_stored_shape_that_is_too_small_is_blamed():
    graph = (builder := circlet.ModelBuilder()).subgraph()
    x, out = graph.input("x", "float32", [1], signature=[-1]), graph.tensor("float32", [1, 4])
    graph.operator("RESHAPE", [x, graph.constant([-1, 4], type="int32")], [out])
    graph.outputs(out)
    with pytest.raises(circlet.InputError, match=r"inputs of shape \[1\]; --shape"):
        circlet.compile_model(builder.build(), "cortex-m4")
    assert circlet.compile_model(builder.build(), "cortex-m4", shapes={0: (8,)}).arena_bytes >= 32


def test_a_shape_that_an_input_decides_is_refused_by_name():
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    out = graph.tensor("float32", [2, 3], signature=[-1, -1])
    graph.operator("RESHAPE", [graph.input("x", "float32", [6]), graph.input("shape", "int32", [2])], [out])
    graph.outputs(out)
    with pytest.raises(circlet.UnsupportedError, match=r"node 0 \(RESHAPE\): its shapes depend on data"):
        circlet.compile_model(builder.build("tflite"), "cortex-m4")


def test_a_failure_in_llvm_is_an_error_and_not_the_end_of_the_process(monkeypatch):
    from circlet.pal.compiler.mcu.targets.cortex_m import Dsp

    without_dsp = Dsp("cortex-m3", "thumbv7m-unknown-none-eabi", "", cpu="cortex-m3")
    monkeypatch.setattr("circlet.pal.device.targets._TARGETS", [without_dsp])
    with pytest.raises(circlet.UnsupportedError, match="LLVM failed to compile for cortex-m3"):
        circlet.compile_model(DIGITS, "cortex-m3")


def test_labels_reach_c_byte_for_byte(tmp_path):
    labels = ['"; */ #error\\', "??/\n7", "caf\u00e9 \u202e{name}%s"]
    compiled = circlet.compile_model(commands.affine(), "host", labels=labels)
    main = """
        #include <stdio.h>
        #include "net.h"
        int main(void) {
            static const char *const labels[NET_LABEL_COUNT] = NET_LABELS;
            for (int i = 0; i < NET_LABEL_COUNT; i++, puts("")) {
                for (const char *at = labels[i]; *at; at++) printf("%02x", *at & 0xFF);
            }
        }
    """
    assert compiled.files["net.h"].isascii()
    assert run_on_host(tmp_path, main, compiled) == [label.encode().hex() for label in labels]
    assert compiled.files["net.o"] != circlet.compile_model(commands.affine(), "host").files["net.o"]
    with pytest.raises(circlet.InputError, match="has 2 label"):
        circlet.compile_model(commands.dense_chain([4, 3]), "host", labels="no,yes")


def test_a_single_score_with_two_labels_is_that_of_the_second(tmp_path):
    compiled = circlet.compile_model(commands.dense_chain([2, 1]), "host", labels="no,yes")
    main = """
        #include <stdio.h>
        #include "net.h"
        static uint8_t arena[NET_ARENA_BYTES] __attribute__((aligned(16)));
        int main(void) {
            net_input0(arena)[0] = net_input0(arena)[1] = 0.75f;
            net_run(arena, NULL);
            for (int i = 0; i < NET_SCORES; i++) printf("%g ", net_score(arena, i));
        }
    """
    assert run_on_host(tmp_path, main, compiled) == ["0.25", "0.75"]


def test_a_flash_budget_shrinks_an_object_or_fails():
    model = commands.dense_chain([64, 8])
    usual = circlet.compile_model(model, "cortex-m4").flash_bytes
    assert circlet.compile_model(model, "cortex-m4", flash_budget=usual - 1).flash_bytes < usual
    with pytest.raises(circlet.LimitError, match="the flash is over its budget of 10 bytes"):
        circlet.compile_model(commands.identity(), "cortex-m4", flash_budget=10)


def test_the_c_in_the_manual_compiles(tmp_path):
    require("gcc")
    page = (DIGITS.parents[1] / "docs" / "devices.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```c file=(\S+)\n(.*?)```", page, re.DOTALL))
    sound = {"front_end": commands.identity(shape=(3,)), "hop": 1, "scores": "0"}
    for name, settings in {"digits": {"scores": "0"}, "vad": sound, "net": {"hook": True}}.items():
        circlet.compile_model(commands.affine(), "portable", name=name, **settings).write(tmp_path)
    for name, text in blocks.items():
        (tmp_path / name).write_text(text)
    subprocess.run(["gcc", *STRICT, "-fsyntax-only", *blocks], cwd=tmp_path, check=True)
