"""The command's verdict, budget and C++."""

import re
import subprocess
from pathlib import Path

import pytest

import circlet
from circlet.workbench.preflight import preflight
from tests.support import commands, corpus
from tests.support.commands import MODELS, call
from tests.support.devices import require
from tests.support.input_files import public

FRONT = MODELS / "mobilenet_front.tflite"


def test_the_arena_must_fit_the_budget(capsys):
    size = call(capsys, "preflight", FRONT, "--json").json["arena_bytes"]
    assert call(capsys, "preflight", FRONT, "--arena-budget", size).status == 0
    over = call(capsys, "preflight", FRONT, "--arena-budget", size - 1)
    assert (over.status, "1 bytes over" in over.out) == (1, True)


def test_a_refusal_names_each_node_and_a_remedy(capsys):
    model = corpus.case("tinyml/kws_ref_model_float32").model_path
    shown = call(capsys, "preflight", model)
    assert (shown.status, re.findall(r"node (\d+)", shown.out)) == (1, ["0", "2", "4", "6", "8"])
    assert "remedy: it is hybrid" in shown.out
    assert "see `circlet preflight`" in call(capsys, "inspect", model).out


def test_only_the_chosen_kernels_and_those_of_the_target_count(capsys):
    model = corpus.case("tinyml/dtln_noise_suppression").model_path
    choices = [[], ["--kernels", "reference"], ["--target", "cortex-m55"], ["--target", "esp32-s3"]]
    assert [call(capsys, "preflight", model, *words).status for words in choices] == [1, 0, 1, 0]
    with pytest.raises(circlet.InputError, match="cortex-m4"):
        preflight(model, target="z80")


def test_the_sources_hold_the_model_its_arena_and_its_resolver(capsys, tmp_path):
    (model := tmp_path / "2 (totals).tflite").write_bytes(commands.accumulator())
    size = call(capsys, "preflight", model, "-o", tmp_path / "out", "--json").json["arena_bytes"]
    data, source, header = (
        tmp_path / "out" / f"the_2_totals_model{end}" for end in ("_data.cc", ".cc", ".h")
    )
    assert circlet.load(data).source == commands.accumulator()
    assert "alignas(16)" in data.read_text()
    for line in (f"kTensorArenaSize = {size};", "kResourceVariables = 1;", "MicroMutableOpResolver<6>"):
        assert line in header.read_text()
    methods = re.findall(r"resolver\.Add(\w+)", source.read_text())
    assert methods == ["Add", "AssignVariable", "CallOnce", "Mul", "ReadVariable", "VarHandle"]
    assert "MicroResourceVariables::Create(allocator" in source.read_text()


def test_a_model_in_a_c_array_is_not_overwritten(capsys, tmp_path):
    call(capsys, "preflight", FRONT, "-o", tmp_path)
    model = (tmp_path / "mobilenet_front_model_data.cc").rename(tmp_path / "model.cc")
    before = sorted(tmp_path.iterdir())
    assert call(capsys, "preflight", model, "-o", tmp_path).status == 2
    assert (sorted(tmp_path.iterdir()), circlet.load(model).source) == (before, FRONT.read_bytes())


def test_a_models_text_stays_text(capsys, tmp_path):
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    graph.outputs(out := graph.tensor("float32", [4]))
    graph.custom('\x1b[2J\nOK");', [graph.input("x", "float32", [4])], [out])
    (model := tmp_path / "model.tflite").write_bytes(builder.build())
    shown = call(capsys, "preflight", model, "-o", tmp_path / "out")
    assert (shown.status, "\x1b" in shown.out, "\nOK" in shown.out) == (1, False, False)
    assert "2J" not in "".join(path.read_text() for path in (tmp_path / "out").iterdir())


def test_the_verdict_and_the_header_name_their_versions(capsys, tmp_path):
    model = corpus.case("converter/mlp_int8").model_path  # with the converter's default dense layers
    shown = call(capsys, "preflight", model, "-o", tmp_path)
    assert shown.status == 0
    for text in (shown.out, (tmp_path / "model.h").read_text()):
        assert "checked for: TFLite Micro 90b983c" in text
        assert "oldest for this model: TFLite Micro of 2024-09-27" in text
        assert "esp-tflite-micro 1.3.3.1 would give other values" in text
        assert "Chirale_TensorFlowLite 2.0.0 would give other values" in text
    assert call(capsys, "preflight", model, "--library", "arduino", "-o", tmp_path).status == 1
    assert (tmp_path / "model_data.cpp").exists()


@pytest.mark.parametrize(("alignment", "risks"), [("", 1), ("alignas(4)", 1), ("alignas(16)", 0)])
def test_an_array_without_alignment_is_a_risk(capsys, tmp_path, alignment, risks):
    values = ", ".join(map(str, commands.affine()))
    (model := tmp_path / "m.cc").write_text(f"{alignment} const unsigned char g_model[] = {{{values}}};")
    shown = call(capsys, "preflight", model)
    assert (shown.status, shown.out.count("the array 'g_model'")) == (0, risks)


def test_a_projects_own_source_is_not_overwritten(capsys, tmp_path):
    (model := tmp_path / "model.tflite").write_bytes(commands.affine())
    assert [call(capsys, "preflight", model, "-o", tmp_path).status for _ in range(2)] == [0, 0]
    (tmp_path / "model.h").write_text("extern const unsigned char g_model[];")
    assert "will not replace it" in call(capsys, "preflight", model, "-o", tmp_path).err
    assert (tmp_path / "model.h").read_text() == "extern const unsigned char g_model[];"


# Stands in for TFLite Micro, with a running total for its model. Like it, Reset() would not clear that.
RUNTIME = """
    #pragma once
    #include <cstddef>
    enum TfLiteStatus { kTfLiteOk };
    #define TF_LITE_ENSURE_STATUS(call)
    namespace tflite {
    struct Model;
    inline const Model* GetModel(const void*) { return nullptr; }
    template <int> struct MicroMutableOpResolver {};
    struct MicroAllocator { static int* Create(void*, size_t) { return nullptr; } };
    struct MicroResourceVariables { static int* Create(int*, int) { return nullptr; } };
    struct MicroInterpreter {
      struct Tensor { struct { void* raw; } data; };
      float x, y, total = 0;
      Tensor in{{&x}}, out{{&y}};
      template <class Resolver> MicroInterpreter(const Model*, Resolver&, int*, int*) {}
      TfLiteStatus AllocateTensors() { return kTfLiteOk; }
      TfLiteStatus Invoke() { y = total; total += GAIN * x; return kTfLiteOk; }
      Tensor* input(int) { return &in; }
      Tensor* output(int) { return &out; }
    };
    }
"""
SKETCH = """
    #include "model.h"
    const tflite::Model* model;
    int main() { the_model::SelfTest(); return the_model::SelfTest(); }
"""


@pytest.mark.parametrize(("gain", "wrong_sample"), [(1, 0), (2, 2)])
def test_the_self_test_catches_a_wrong_library(capsys, tmp_path, monkeypatch, gain, wrong_sample):
    require("g++")
    monkeypatch.chdir(tmp_path)
    Path("model.tflite").write_bytes(commands.accumulator())
    call(capsys, "golden", "record", "model.tflite", "--random", 3, "--sequence", "-o", "g.npz")
    assert call(capsys, "preflight", "model.tflite", "--self-test", "g.npz", "-o", ".").status == 0
    (headers := Path("tensorflow/lite/micro")).mkdir(parents=True)
    for name in ("interpreter", "mutable_op_resolver", "allocator", "resource_variable"):
        (headers / f"micro_{name}.h").write_text(RUNTIME if name == "interpreter" else "")
    Path("sketch.cc").write_text(SKETCH)
    subprocess.run(["g++", "-std=c++11", "-I.", f"-DGAIN={gain}", *Path().glob("*.cc")], check=True)
    assert subprocess.run(["./a.out"]).returncode == wrong_sample


def test_a_self_test_that_cannot_hold_is_refused(capsys, tmp_path):
    golden = tmp_path / "g.npz"
    call(capsys, "golden", "record", FRONT, "--random", 1, "--numerics", "litert", "-o", golden)
    assert "without -o" in call(capsys, "preflight", FRONT, "--self-test", golden).err
    assert "litert numerics" in call(capsys, "preflight", FRONT, "--self-test", golden, "-o", tmp_path).err
    other = MODELS / "digits_int8.golden.npz"
    assert call(capsys, "preflight", FRONT, "--self-test", other, "-o", tmp_path).status == 2
    assert list(tmp_path.iterdir()) == [golden]


@pytest.mark.parametrize("layer", ["conv", "depthwise"])
def test_the_s3s_faults_fail_only_there(capsys, layer):
    model = public(f"../failing/models/s3_lopsided_{layer}.tflite")
    assert [call(capsys, "preflight", model, "--target", cpu).status for cpu in ("esp32-s3", "esp32")] == [
        1,
        0,
    ]


def test_no_source_of_an_earlier_model_stays(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.tflite").write_bytes(commands.accumulator())
    call(capsys, "golden", "record", "model.tflite", "--random", 3, "--sequence", "-o", "g.npz")
    call(capsys, "preflight", "model.tflite", "--self-test", "g.npz", "-o", ".")
    Path("model_self_test.cpp").write_text("namespace the_model {}")
    Path("model.tflite").write_bytes(commands.affine())
    call(capsys, "preflight", "model.tflite", "--library", "arduino", "-o", ".")
    in_use = {file.name for file in Path().glob("*.c*") if "the_model" in file.read_text()}
    assert in_use == {"model.cpp", "model_data.cpp", "model_self_test.cpp"}
