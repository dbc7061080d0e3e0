"""Dumps as files: nothing that differs passes, and nothing that agrees fails."""

import itertools
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import circlet
from circlet import InputError
from circlet.workbench.diff import Tolerance, diff_dump
from tests.support import corpus
from tests.support.commands import call, identity
from tests.support.comparisons import (
    INT8,
    loaded,
)
from tests.support.links import symlink
from tests.support.models import OneOperator, feed, result


def test_a_dump_in_every_form_shows_where_the_device_parts(device, tmp_path):
    interpreter, samples, tensors = device
    tensors["hidden"][1, 0, 5] ^= 1
    tensors["conv"].tofile(tmp_path / "node0.bin")
    np.save(
        tmp_path / f"tensor_{interpreter.model.subgraphs[0].operators[1].outputs[0]}.npy", tensors["pool"]
    )
    (tmp_path / "hidden.txt").write_text("{" + ", ".join(map(str, tensors["hidden"].ravel())) + "};\r\n")
    (tmp_path / "stray.bin").write_bytes(b"")
    found = diff_dump(interpreter, tmp_path, samples)
    assert [(layer.b.name, layer.differing) for layer in found.layers] == [
        ("conv", 0),
        ("pool", 0),
        ("hidden", 1),
    ]
    assert (
        found.first_divergence.first_difference.sample,
        found.first_divergence.first_difference.index,
    ) == (1, (0, 5))
    assert "'stray.bin'" in found.notes[0]


def test_the_command_takes_an_archive_of_codes_or_real_values(device, capsys, tmp_path):
    interpreter, _, tensors = device
    coding = next(t.quantization for t in interpreter.model.subgraphs[0].tensors if t.name == "logits")
    real = ((tensors["logits"] - coding.zero_point) * coding.scale).astype(np.float32)
    np.savez(tmp_path / "dump.npz", conv=tensors["conv"].astype(np.int32), logits=real)
    shown = call(capsys, "diff", INT8, tmp_path / "dump.npz", "--random", 3, "--json")
    assert (shown.status, [layer["max_steps"] < 1e-3 for layer in shown.json["layers"]]) == (0, [True, True])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (lambda t: {"conv": t["conv"][:2]}, "ends after .* but 3 sample"),
        (lambda t: {"conv": np.tile(t["conv"], 2)}, "but 3 sample"),
        (lambda t: {"conv": t["conv"].view(np.uint8)}, "not uint8"),
        (lambda t: {"conv": t["conv"], "node0": t["conv"]}, "are both tensor"),
        (lambda t: {"conv": np.array([None])}, "never unpickled"),
        (lambda t: {"absent": t["conv"]}, "nothing in"),
        (lambda t: {"conv": t["conv"] * np.nan}, "holds NaN"),
    ],
)
def test_a_dump_that_does_not_fit_is_refused(device, tmp_path, arrays, message):
    interpreter, samples, tensors = device
    np.savez(tmp_path / "dump.npz", **arrays(tensors))
    with pytest.raises(circlet.InputError, match=message):
        diff_dump(interpreter, tmp_path / "dump.npz", samples)


def real_values(interpreter, name, codes):
    coding = next(t.quantization for t in interpreter.graph.tensors if t.name == name)
    return (codes - coding.zero_point) * coding.scale


@pytest.mark.parametrize("form", ["%.18e", "%f", "%.2f", "%g"])
@pytest.mark.parametrize("error", [0, 1, 26])
@pytest.mark.parametrize("is_real", [False, True])
def test_values_on_the_grid_are_compared_as_codes(device, tmp_path, form, error, is_real):
    interpreter, samples, tensors = device
    codes = tensors["hidden"].astype(float).ravel()
    codes[codes.argmin()] += error
    values = real_values(interpreter, "hidden", codes) if is_real else codes
    np.savetxt(tmp_path / "node3.txt", values, form, header="node 3")
    (layer,) = diff_dump(interpreter, tmp_path, samples).layers
    assert (layer.diverges, layer.max_steps) == (bool(error), error)
    assert (
        diff_dump(interpreter, tmp_path, samples, tolerance=Tolerance(steps=error)).first_divergence is None
    )


def test_values_between_codes_may_be_a_little_off_unless_steps_are_given(device, tmp_path):
    interpreter, samples, tensors = device
    codes = tensors["logits"] + np.random.default_rng(0).normal(size=tensors["logits"].shape)
    np.save(tmp_path / "logits.npy", real_values(interpreter, "logits", codes))
    found = diff_dump(interpreter, tmp_path, samples)
    assert found.first_divergence is None
    assert "between its codes" in found.notes[0]
    assert diff_dump(interpreter, tmp_path, samples, tolerance=Tolerance(steps=0)).first_divergence


def test_a_value_between_codes_must_not_be_far_off(device, tmp_path):
    interpreter, samples, tensors = device
    codes = tensors["hidden"] + np.random.default_rng(0).uniform(-0.5, 0.5, tensors["hidden"].shape)
    codes[2, 0, 4] += 26
    np.save(tmp_path / "hidden.npy", real_values(interpreter, "hidden", codes))
    first = diff_dump(interpreter, tmp_path, samples).first_divergence
    assert first.sqnr > 15
    assert (first.first_difference.sample, first.first_difference.index) == (2, (0, 4))
    assert (
        diff_dump(interpreter, tmp_path, samples, tolerance=Tolerance(min_sqnr=15)).first_divergence is None
    )


def test_codes_stay_exact_after_a_tensor_of_values_between_codes(device, tmp_path):
    interpreter, samples, tensors = device
    np.save(tmp_path / "hidden.npy", real_values(interpreter, "hidden", tensors["hidden"] + 0.3))
    np.save(tmp_path / "logits.npy", tensors["logits"] ^ 1)
    assert diff_dump(interpreter, tmp_path, samples).first_divergence.b.name == "logits"


@pytest.mark.parametrize("error", [0, 0.02])
@pytest.mark.parametrize(
    "model", [identity(), identity("int8", scale=1 / 256, zero_point=-128)], ids=["f", "q"]
)
@pytest.mark.parametrize("real", [[255 / 256, 1 / 256, 0], [0.25 + 1 / 256, 11 / 256, 0.5]])
def test_two_decimals_are_compared_as_far_as_they_go(tmp_path, model, real, error):
    np.savetxt(tmp_path / "x.txt", np.add(real, [0, error, 0]), "%.2f")
    compare = partial(diff_dump, *loaded(model), tmp_path, [np.float32([real])], values="real")
    if not error:
        with pytest.raises(InputError, match=r"too few decimals to show an error below 0\.005"):
            compare()
    assert compare(tolerance=Tolerance(atol=0.005)).passed == compare(partial=True).passed == (not error)


@pytest.mark.parametrize(("form", "scale"), [("%.2f", 0.011), ("%.3f", 1 / 256), ("%.9g", 0.25)])
def test_few_decimals_suffice_if_they_tell_codes_apart(tmp_path, form, scale):
    codes = np.int8([[1, 3, 7]])
    for error in (0, 1):
        np.savetxt(tmp_path / "x.txt", np.add(codes, [0, 2 * error, 0]) * scale, form)
        assert diff_dump(identity("int8", scale=scale), tmp_path, [codes]).passed == (not error)


def test_text_between_codes_needs_a_flag_since_it_may_be_a_devices_wrong_codes(tmp_path):
    codes = np.int8([[-50, 0, 60]])
    np.savetxt(tmp_path / "x.txt", (codes + np.array([128, 133, 128])) / 255, "%f")  # and not 256
    compare = partial(diff_dump, identity("int8", scale=1 / 256, zero_point=-128), tmp_path, [codes])
    with pytest.raises(InputError, match=r"between its codes; --steps N .* --min-sqnr"):
        compare()
    assert not compare(tolerance=Tolerance(steps=1)).passed
    assert compare(tolerance=Tolerance(min_sqnr=15)).passed


@pytest.mark.parametrize(("dumped", "diverges"), [([0, 0, 127.5], False), ([0, 0, 200.5], True)])
def test_a_real_value_beyond_the_range_is_not_taken_for_a_saturated_one(tmp_path, dumped, diverges):
    np.save(tmp_path / "x.npy", dumped)
    (interpreter,) = loaded(identity("int8", scale=0.5, zero_point=-128))
    assert diff_dump(interpreter, tmp_path, [np.int8([[-128, -128, 127]])]).layers[0].diverges == diverges


@pytest.mark.parametrize("code", [-128, 0])
def test_the_expected_values_do_not_choose_between_codes_and_real_values(tmp_path, code):
    np.savetxt(tmp_path / "x.txt", np.zeros(3))
    compare = partial(
        diff_dump, identity("int8", scale=0.5, zero_point=-128), tmp_path, np.full((1, 1, 3), code)
    )
    with pytest.raises(InputError, match="--dump-values"):
        compare()
    assert (compare(values="real").passed, compare(values="codes").passed) == (code == -128, code == 0)


def test_a_file_that_is_cut_short_passes_only_with_the_flag(capsys, tmp_path):
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump/README.md").write_text("Taken on 2027-01-04 from board 2")
    (tmp_path / "model.circle").write_bytes(identity("int8"))
    np.int8([1, 2, 3]).tofile(tmp_path / "in.bin")
    words = ["diff", tmp_path / "model.circle", tmp_path / "dump", tmp_path / "in.bin", "--json"]
    for dumped, statuses in (([1, 2, 3], [0, 0]), ([1, 2], [2, 0]), ([1, 9], [1, 1]), ([1, 2, 3, 4], [2, 0])):
        np.int8(dumped).tofile(tmp_path / "dump/x.bin")
        assert [call(capsys, *words, *flag).status for flag in ([], ["--partial"])] == statuses


@pytest.mark.parametrize(
    "name",
    [
        "node3.dat",
        "node3",
        "node3_out.bin",
        "node99.bin",
        "hiden.bin",
        "node3.bin.1",
        "run2/node3.bin",
        "out.dat",
    ],
)
def test_a_file_that_is_meant_for_a_layer_is_never_skipped(device, tmp_path, name):
    interpreter, samples, tensors = device
    tensors["conv"].tofile(tmp_path / "node0.bin")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tensors["hidden"] ^ 1).tofile(tmp_path / name)
    with pytest.raises(InputError, match=Path(name).name):
        diff_dump(interpreter, tmp_path, samples)


def test_a_linked_subfolder_is_not_skipped(device, tmp_path):
    interpreter, samples, tensors = device
    for folder, name, values in (
        ("dump", "node0", tensors["conv"]),
        ("more", "node3", tensors["hidden"] ^ 1),
    ):
        (tmp_path / folder).mkdir()
        values.tofile(tmp_path / folder / f"{name}.bin")
    symlink(tmp_path / "more", tmp_path / "dump" / "more")
    with pytest.raises(InputError, match="node3"):
        diff_dump(interpreter, tmp_path / "dump", samples)


def test_a_log_in_a_folder_is_read(device, tmp_path):
    interpreter, samples, tensors = device
    np.savetxt(tmp_path / "node3.log", tensors["hidden"][:, 0] ^ 1, "%d")
    assert diff_dump(interpreter, tmp_path, samples).first_divergence.b.node == 3


@pytest.mark.parametrize("name", ["tico/conv2d_variants", "tico/resnet"])
def test_a_model_of_ticos_agrees_with_pytorchs_own_tensors(tmp_path, name):
    case = corpus.case(name)
    (model,), (inputs, outputs) = loaded(case.model_path), case.steps[0]
    tensors = {f"tensor{info.index}": output for info, output in zip(model.outputs, outputs, strict=True)}
    np.savez(tmp_path / "torch.npz", **tensors)
    assert diff_dump(model, tmp_path / "torch.npz", [inputs]).passed


def dequantized(dtype, scale):
    x = feed(np.zeros((1, 3)), dtype, scale=scale)
    return OneOperator("DEQUANTIZE", [x], [result("float32", [1, 3])]).model


@pytest.mark.parametrize("dumped", ["tensor0", "node0"])
@pytest.mark.parametrize("scale", [0.0105, 0.013, 0.019])
def test_two_decimals_show_every_error_of_one_step_of_over_a_hundredth(tmp_path, scale, dumped):
    (model,) = loaded(dequantized("int8", scale))
    for code, error in itertools.product(range(90, 110), (-1, 0, 1)):
        np.savetxt(tmp_path / f"{dumped}.txt", np.array([1, code + error, 127]) * scale, "%.2f")
        assert diff_dump(model, tmp_path, [np.int8([[1, code, 127]])], partial=True).passed == (not error)


def test_decimals_must_tell_apart_the_codes_behind_a_float(tmp_path):
    np.savetxt(tmp_path / "node0.txt", np.array([1003, 2000, 30000]) * 0.001, "%.2f")
    with pytest.raises(InputError, match="too few decimals"):
        diff_dump(dequantized("int16", 0.001), tmp_path, [np.int16([[999, 2000, 30000]])])
