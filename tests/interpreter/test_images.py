"""A second start runs from the cache alone, gives the same bytes, and never finds another model's image."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

import circlet
from circlet import ModelBuilder
from circlet.compat import tflm
from circlet.pal import cache, native
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.runtime import executable
from tests.support import corpus
from tests.support.commands import MODELS, accumulator, affine
from tests.support.images import runs_exact_code
from tests.support.models import OneOperator, assert_same, const, feed, random_values, result, seeded
from tests.support.scripts import ONE, ZERO, f32, i32, script

X = np.float32([[1, 2, 3]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.DIRECTORY_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def saved(tmp_path, model, name="model.tflite"):
    (tmp_path / name).write_bytes(model)
    return tmp_path / name


def cached_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.glob("*"))


@pytest.mark.parametrize(
    "name",
    [
        "public/okay_nabu",
        "tinyml/trained_lstm_int8",
        "tinyml/audio_preprocessor_int8",
        "converter/dynamic_spatial_int8",
        "tico/dynamic_llama_decode",
    ],
)
@pytest.mark.parametrize("is_exact", [False, True])
def test_a_second_start_binds_no_kernel_and_gives_the_same_bytes(name, is_exact):
    case, runs = corpus.case(name), []
    for _ in range(2):
        interpreter = circlet.Interpreter(case.model_path)
        outputs = [x.tobytes() for inputs, _ in case.steps for x in interpreter.run(*inputs)]
        infos = [
            (i.name, i.shape, i.shape_signature, i.dtype) for i in interpreter.inputs + interpreter.outputs
        ]
        runs.append((outputs, infos, bool(interpreter.runtime.state)))
        if is_exact:
            interpreter.wait_for_exact_code()
    assert runs[0] == runs[1]
    assert not interpreter.runtime.is_bound
    assert runs_exact_code(interpreter, *case.steps[-1][0]) == is_exact


def detector():
    """Compiled nodes before and after SSD's post-processor, which is a Python step."""
    builder = ModelBuilder()
    graph = builder.subgraph()
    scores, doubled = graph.tensor("float32", [1, 1, 3]), graph.tensor("float32", [1, 1])
    graph.operator("LOGISTIC", [graph.input("logits", "float32", [1, 1, 3])], [scores])
    inputs = [graph.constant(np.zeros((1, 1, 4), np.float32)), scores, graph.constant(np.ones((1, 4), "f"))]
    found = [graph.tensor("float32", shape) for shape in ([1, 1, 4], [1, 1], [1, 1], [1])]
    settings = {f"{axis}_scale": 1.0 for axis in "xywh"} | {"num_classes": 3, "max_detections": 1}
    settings |= {"max_classes_per_detection": 1, "nms_score_threshold": 0.0, "nms_iou_threshold": 0.5}
    graph.custom("TFLite_Detection_PostProcess", inputs, found, **settings)
    graph.operator("ADD", [found[2], found[2]], [doubled])
    graph.outputs(found[1], doubled)
    return builder.build("tflite")


def test_a_second_start_in_several_segments_imports_no_compiler(tmp_path):
    script = """
import sys, numpy as np, circlet
print(*(y.item() for y in circlet.Interpreter(sys.argv[1]).run(np.float32([[[-1, 0, -2]]]))))
"""
    command = [sys.executable, "-X", "importtime", "-c", script, saved(tmp_path, detector())]
    first, second = (subprocess.run(command, capture_output=True, check=True) for _ in range(2))
    assert first.stdout.split() == second.stdout.split() == [b"1.0", b"1.0"]
    assert b"circlet.pal.compiler" in first.stderr
    assert b"circlet.pal.compiler" not in second.stderr


def growing_loop():
    """Appends a 3 so many times, which takes a WHILE that runs from Python."""
    g, count, x = script(("int32", []), ("float32", [2]))

    def body(g, count, x):
        return g("SUB", count, ONE), g("CONCATENATION", x, f32([3]))

    return g.returns(g.while_([count, x], lambda g, count, _: g.less(ZERO, count), body)[1]).build()


@pytest.mark.parametrize(
    ("build", "inputs", "expected", "calls_before"),
    [(detector, [f32([[[-1, 0, -2]]])], [[1]], 0), (growing_loop, [i32(1), f32([1, 2])], [1, 2, 3], 1)],
)
def test_waiting_for_exact_code_covers_every_segment(build, inputs, expected, calls_before, monkeypatch):
    ran, run = [], executable.NativeExecutable.run
    interpreter = circlet.Interpreter(build())
    for _ in range(calls_before):
        interpreter.run(*inputs)
    interpreter.wait_for_exact_code()
    monkeypatch.setattr(native.ImageCompiler, "link", lambda *_, **__: pytest.fail("it compiled"))
    monkeypatch.setattr(executable.NativeExecutable, "run", lambda self, x: ran.append(self) or run(self, x))
    assert interpreter.run(*inputs)[0].tolist() == expected
    assert len(ran) > 1
    assert all(each._exact for each in ran)


def keeper(type="float32", **details):
    """Stores its input in a variable, whose size is therefore that of the first call's."""
    builder = ModelBuilder()
    graph = builder.subgraph()
    x, handle = graph.input("x", type, [1], signature=[-1], **details), graph.tensor("resource", [])
    graph.operator("VAR_HANDLE", [], [handle], shared_name="kept")
    graph.operator("ASSIGN_VARIABLE", [handle, x], [])
    graph.outputs(x)
    return builder.build("tflite")


def test_state_of_another_process_s_shapes_is_not_taken_on(tmp_path):
    path = saved(tmp_path, keeper())
    for size in (3, 4, 3, 5, 4):
        interpreter, x = circlet.Interpreter(path), np.arange(size, dtype=np.float32)
        assert_same(interpreter.run(x), [x])
        assert_same([view.array for view in interpreter.runtime.state.values()], [x])


def test_a_variable_of_an_open_shape_outlives_its_recording():
    interpreter, x = circlet.Interpreter(keeper()), f32([1, 2, 3])
    interpreter.run(x)
    interpreter.wait_for_exact_code()
    assert_same(interpreter.trace(x).outputs, [x])


def test_each_open_shape_is_a_stream_of_its_own():
    builder = ModelBuilder()
    graph = builder.subgraph()
    x, y = graph.input("x", "int16", [1, 4], signature=[-1, 4]), graph.tensor("int16", [1, 4])
    graph.custom("SignalDelay", [x], [y], delay_length=2)
    graph.outputs(y)
    interpreter = circlet.Interpreter(builder.build("tflite"))
    for rows, expected in [(2, [0, 0, 1, 1]), (3, [0, 0, 1, 1]), (2, [1, 1, 1, 1]), (3, [1, 1, 1, 1])]:
        assert interpreter.run(np.ones((rows, 4), np.int16))[0].tolist() == [expected] * rows
        interpreter.wait_for_exact_code()


def test_a_pickle_keeps_the_initial_value_of_state_that_a_call_made():
    interpreter = circlet.Interpreter(keeper("int8", scale=0.5, zero_point=7))
    interpreter.run(np.int8([1]))
    (copy := pickle.loads(pickle.dumps(interpreter))).reset()
    assert [view.array.tolist() for view in copy.runtime.state.values()] == [[7]]


@pytest.mark.parametrize("pal", ["native", circlet.NativePal()], ids=["name", "object"])
def test_the_target_is_the_one_named_when_the_interpreter_was_made(pal, monkeypatch):
    """Or exact code would add floats in another order, and be cached as this target's."""
    monkeypatch.delenv("CIRCLET_TARGET", raising=False)
    interpreter = circlet.Interpreter(affine(), pal)
    expected = interpreter.run(X)
    monkeypatch.setenv("CIRCLET_TARGET", "no such target")
    interpreter.wait_for_exact_code()
    assert_same(interpreter.run(X), expected)


@pytest.mark.parametrize("name", ["tinyml/kws_ref_model", "converter/dynamic_spatial_int8"])
def test_what_runs_within_a_code_size_also_runs_in_a_batch_and_after_waiting(name):
    case = corpus.case(name)
    inputs, expected = case.steps[-1]
    for size in (int(500 * 1.2**n) for n in range(30)):
        interpreter = circlet.Interpreter(case.model_path, limits=circlet.Limits(code_size=size))
        with suppress(circlet.LimitError):
            interpreter.run(*inputs)
            break
    interpreter.wait_for_exact_code()
    assert_same(interpreter.run(*inputs), expected)
    assert_same([y[-1] for y in interpreter.run_batch(*[np.stack([x] * 16) for x in inputs])], expected)


def test_the_tflite_micro_interface_starts_from_the_cache_too():
    for is_first in (True, False):
        interpreter = tflm.Interpreter.from_file(MODELS / "digits_int8.circle")
        interpreter.invoke()
        assert interpreter._interpreter.runtime.is_bound == is_first


def test_state_goes_on_when_the_kernels_are_needed_after_all(tmp_path):
    path = saved(tmp_path, accumulator())
    circlet.Interpreter(path).run(X[:, :1])
    interpreter = circlet.Interpreter(path)
    assert [interpreter.run(X[:, :1])[0].item() for _ in range(2)] == [0, 1]
    assert not interpreter.runtime.is_bound
    assert interpreter.trace(X[:, :1])["before"] == 2
    assert pickle.loads(pickle.dumps(interpreter)).run(X[:, :1])[0] == interpreter.run(X[:, :1])[0] == 3
    interpreter.reset()
    assert interpreter.run(X[:, :1])[0] == 0


def test_a_changed_file_is_another_model_whatever_its_time_and_size(tmp_path):
    path = saved(tmp_path, accumulator(gain=2.0))
    before, times = circlet.Interpreter(path), path.stat()
    before.run(X[:, :1])
    path.write_bytes(accumulator(gain=3.0))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    after = circlet.Interpreter(path)
    after.run(X[:, :1])
    assert (before.run(X[:, :1])[0], after.run(X[:, :1])[0]) == (2, 3)


@pytest.mark.parametrize(
    "settings",
    [
        {"numerics": "litert"},
        {"limits": circlet.Limits(rank=9)},
        {"pal": circlet.NativePal(list(host_targets())[-1])},
        *[{"threads": 2}] * ((os.cpu_count() or 1) > 1),
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_each_setting_has_images_of_its_own(settings, tmp_path):
    path = saved(tmp_path, affine())
    circlet.Interpreter(path).run(X)
    for is_first in (True, False):
        interpreter = circlet.Interpreter(path, **settings)
        interpreter.run(X)
        assert interpreter.runtime.is_bound == is_first


def test_a_limit_still_refuses_a_model_that_has_run(tmp_path):
    circlet.Interpreter(MODELS / "digits_int8.circle")
    with pytest.raises(circlet.LimitError):
        circlet.Interpreter(MODELS / "digits_int8.circle", limits=circlet.Limits(nodes=3))


def wide_layer(width):
    rng = seeded(0)
    weights, x = random_values(rng, "float32", (width, width)), random_values(rng, "float32", (1, width))
    return OneOperator("FULLY_CONNECTED", [feed(x), const(weights), None], [result("float32")]), weights


@pytest.mark.parametrize("source", ["bytes", "loaded bytes", "pickle", "pipe", "file"])
def test_weights_reach_the_disk_only_if_they_came_from_it(source, folder, tmp_path):
    layer, weights = wide_layer(16)
    if source == "pipe":
        if sys.platform != "linux":
            pytest.skip("it names a pipe by its descriptor")
        reading, writing = os.pipe()
        os.write(writing, layer.model), os.close(writing)
    interpreter = {
        "bytes": lambda: circlet.Interpreter(layer.model),
        "loaded bytes": lambda: circlet.Interpreter(circlet.load(layer.model)),
        "pickle": lambda: pickle.loads(pickle.dumps(circlet.Interpreter(layer.model))),
        "pipe": lambda: circlet.Interpreter(f"/dev/fd/{reading}"),
        "file": lambda: circlet.Interpreter(saved(tmp_path, layer.model)),
    }[source]()
    interpreter.run(*layer.inputs)
    interpreter.run_batch(np.stack(layer.inputs * 16))
    interpreter.wait_for_exact_code()
    stored = cached_bytes(folder)
    assert sum(weight.tobytes() in stored for weight in weights.flat) == weights.size * (source == "file")


def test_weights_that_stay_in_place_are_offsets_into_the_file(folder, tmp_path):
    rng = seeded(0)
    table, rows = random_values(rng, "float32", (4096, 64)), np.int32([5, 4000])
    path = saved(tmp_path, OneOperator("GATHER", [const(table), feed(rows)], [result("float32")]).model)
    for _ in range(2):
        assert_same(circlet.Interpreter(path).run(rows), [table[rows]])
    assert len(cached_bytes(folder)) < table.nbytes / 10


@pytest.mark.parametrize(
    "words",
    [
        "run digits_int8.circle seven.png --top 2",
        "run digits_int8.circle digits_samples.npy --dequantize",
        "eval digits_int8.circle digits_samples.npy --truth digits_answers.txt",
        "golden check digits_int8.circle digits_int8.golden.npz",
    ],
)
def test_a_second_command_imports_no_kernel_and_no_compiler(words):
    command = [sys.executable, "-X", "importtime", "-m", "circlet", *words.split()]
    first, second = (subprocess.run(command, cwd=MODELS, capture_output=True, check=True) for _ in range(2))
    assert first.stdout == second.stdout
    for name in (b"circlet.kernels", b"circlet.pal.compiler", b"llvmlite.binding"):
        assert name in first.stderr
        assert name not in second.stderr


def test_the_order_in_which_models_were_loaded_does_not_matter(folder):
    script = """
import sys, numpy as np, circlet
for path in sys.argv[1:]:
    interpreter = circlet.Interpreter(open(path, "rb").read())
    interpreter.run(np.zeros(interpreter.inputs[0].shape, interpreter.inputs[0].dtype))
"""
    paths = [
        MODELS / "digits_int8.circle",
        MODELS / "digits_miscalibrated.circle",
        MODELS / "mobilenet_front.tflite",
    ]
    entries = []
    for order in (paths, paths[::-1]):
        subprocess.run([sys.executable, "-c", script, *order], check=True)
        entries.append(sorted(os.listdir(folder)))
    assert entries[0] == entries[1]
