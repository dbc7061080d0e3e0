"""The emulated PAL runs the very object, reports its failures, and catches code that strays."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import circlet
from circlet.pal.device import TARGETS, pal, targets
from circlet.pal.device.emulation.linker import link
from tests.support.devices import device_pal, gatherer

DIGITS = Path(__file__).parents[3] / "models" / "digits_int8.circle"
IMAGE = np.zeros((1, 8, 8, 1), np.int8)


def tamper(monkeypatch, change):
    compile_object = pal.compile_object
    monkeypatch.setattr(pal, "compile_object", lambda *args: change(compile_object(*args)))


def test_the_names_are_those_of_the_targets():
    assert tuple(target.name for target in targets._TARGETS) == TARGETS


def test_it_runs_the_object_that_compile_writes(monkeypatch):
    seen = []
    tamper(monkeypatch, lambda built: seen.append(built.code) or built)
    circlet.Interpreter(DIGITS, "cortex-m4").run(IMAGE)
    written = circlet.compile_model(DIGITS, "cortex-m4").files["net.o"]
    assert [link(code, 0).flash for code in seen] == [link(written, 0).flash]


@pytest.mark.parametrize("variant", ["cortex-m4", "cortex-m55", "rv32imc", "host", "portable"])
def test_a_failed_check_is_an_error_that_names_its_node(variant):
    interpreter = circlet.Interpreter(gatherer(), device_pal(variant))
    with pytest.raises(circlet.InputError, match=r"node 0 \(GATHER\)"):
        interpreter.run(np.array([0, 5], np.int32))
    assert interpreter.run(np.array([4, 1], np.int32))[0].tolist() == [14, 11]


def test_an_endless_loop_ends_at_the_limit():
    builder = circlet.ModelBuilder()
    graph, test, body = builder.subgraph(), builder.subgraph("test"), builder.subgraph("body")
    flag, doubled, out = test.tensor("bool", []), body.tensor("int32", []), graph.tensor("int32", [])
    test.operator("LESS", [test.input("x", "int32", []), test.constant(np.int32(100))], [flag])
    body.operator("MUL", [body.input("x", "int32", []), body.constant(np.int32(2))], [doubled])
    graph.operator(
        "WHILE", [graph.input("x", "int32", [])], [out], cond_subgraph_index=1, body_subgraph_index=2
    )
    for subgraph, output in ((graph, out), (test, flag), (body, doubled)):
        subgraph.outputs(output)
    interpreter = circlet.Interpreter(
        builder.build("tflite"), "cortex-m4", limits=circlet.Limits(loop_iterations=7)
    )
    assert interpreter.run(np.int32(1))[0] == 128
    with pytest.raises(circlet.LimitError, match="still running"):
        interpreter.run(np.int32(0))


@pytest.mark.parametrize(
    ("size", "message"), [("arena_bytes", "UNMAPPED"), ("stack_bytes", "outside its stack")]
)
def test_code_that_takes_more_than_it_says_is_caught(monkeypatch, size, message):
    def understated(built):
        places = {role: [0] * len(offsets) for role, offsets in built.places.items()}
        return replace(built, places=places, **{size: getattr(built, size) - 32})

    tamper(monkeypatch, understated)
    with pytest.raises(circlet.UnsupportedError, match=message):
        circlet.Interpreter(DIGITS, "cortex-m4").run(IMAGE)


def test_an_m0_refuses_instructions_that_it_lacks(monkeypatch):
    tamper(monkeypatch, lambda built: replace(built, target=targets.choose_target("cortex-m0plus")))
    with pytest.raises(circlet.UnsupportedError, match="faulty"):
        circlet.Interpreter(DIGITS, "cortex-m4").run(IMAGE)
