"""The golden file stays readable, and a damaged one is refused."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from circlet import CircletError, InputError, Interpreter
from circlet.workbench.golden import check_golden, record_golden
from circlet.workbench.golden.format import read_header
from circlet.workbench.inputs import random_samples
from tests.support.commands import MODELS, affine, nonzero
from tests.support.comparisons import (
    ROWS,
    check,
    edit,
    record,
)


def test_the_file_opens_with_numpy_and_is_reproducible(path):
    record(affine(), path, ROWS, layers=True)
    with np.load(path, allow_pickle=False) as golden:
        meta = json.loads(golden["meta"].item())
        np.testing.assert_array_equal(golden["0/input_0"][:, 0], ROWS)
        np.testing.assert_array_equal(golden["0/layer_0"][:, 0], ROWS * 2)
        np.testing.assert_array_equal(golden["0/output_0"][:, 0], ROWS * 2 + 1)
    assert (meta["version"], meta["numerics"], meta["groups"]) == (1, "tflm", [2])
    first = path.read_bytes()
    record(affine(), path, ROWS, layers=True)
    assert path.read_bytes() == first


def test_a_stored_version_1_file_still_works():
    """Never record this file again: it stands for those that users keep."""
    stored = Path(__file__).with_name("golden_v1.npz")
    header = read_header(stored)
    assert (header.groups, header.signature, header.sequence) == ((2, 1), "serve", True)
    assert check(affine(signature=(-1, 3)), stored)
    assert check(affine(offset=2, signature=(-1, 3)), stored).divergence.node == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade circlet"),
        ({"format": "other"}, "not a golden"),
        ({"groups": []}, "no samples"),
        ({"groups": [3]}, "stack of 3"),
        ({"groups": [2, 1]}, "no array '1/input_0'"),
        ({"outputs": [{"name": 1}]}, "no valid 'name'"),
        ({"restarts": [1]}, "restarts a group"),
        ({"numerics": []}, "unknown numerics"),
    ],
)
def test_a_wrong_description_is_refused(path, change, message):
    record(affine(), path, ROWS)
    edit(path, "meta", lambda meta: np.array(json.dumps(json.loads(meta.item()) | change).encode()))
    with pytest.raises(InputError, match=message):
        check(affine(), path)


def test_a_damaged_golden_is_refused_or_still_right(path):
    record(affine(), path, ROWS)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    interpreter = Interpreter(affine(), pal="reference")
    for place in rng.integers(len(whole), size=200):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ rng.integers(1, 256)]) + whole[place + 1 :])
        with suppress(CircletError):
            assert check_golden(interpreter, path)


def test_samples_that_the_description_leaves_out_are_refused(path):
    record(nonzero(), path, [[1, 0, 0], [3, 4, 0]])
    edit(path, "meta", lambda meta: np.array(json.dumps(json.loads(meta.item()) | {"groups": [1]}).encode()))
    with pytest.raises(InputError, match=r"2 array\(s\) of samples that its description leaves out"):
        check(nonzero(), path)


@pytest.mark.parametrize("name", ["digits_int8", "digits_float32", "add_int8"])
def test_no_changed_output_passes(path, name):
    interpreter, rng = Interpreter(MODELS / f"{name}.circle"), np.random.default_rng(0)

    def corrupt(stored):
        at = rng.integers(stored.size)
        stored.flat[at] = stored.flat[at] * 1.01 + 1e-30 if stored.dtype.kind == "f" else stored.flat[at] ^ 1
        return stored

    for change in [corrupt] * 10 + [lambda stored: np.roll(stored, 1, axis=0)]:
        record_golden(interpreter, random_samples(interpreter, 20), path, replace=True)
        edit(path, "0/output_0", change)
        assert not check_golden(interpreter, path)
