"""Every option takes effect or is refused."""

import dataclasses
import json
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from circlet import InputError
from circlet.workbench.inputs import ReadOptions
from tests.support.commands import identity
from tests.support.input_files import (
    HALVES,
    ROWS,
    read,
    samples,
    write,
    write_one_dataset,
    write_wav,
)

SETTINGS = {
    "values": "codes",
    "stack": True,
    "format": "raw",
    "raw_type": "int32",
    "skip_rows": 1,
    "columns": "3,2,1",
    "decimal": "comma",
    "pixel_range": (0, 2),
    "mean": [0.5],
    "std": [3],
    "bgr": True,
    "resize": "crop",
    "rate": 8000,
    "front_end": identity(shape=(1, 3)),
    "hop": 1,
    "full_scale": True,
    "interpolation": "tensorflow",
}
# What is true of these files, and so is obeyed with no change.
TRUE_ALREADY = {("a.bin", "format"), ("a.png", "resize"), ("a.png", "interpolation"), ("a.wav", "resize")}


@pytest.mark.parametrize("field", dataclasses.fields(ReadOptions), ids=lambda field: field.name)
@pytest.mark.parametrize(
    "name", ["a.npy", "a.npz", "a.bin", "a.csv", "a.json", "a.jsonl", "a.h5", "a.png", "a.wav"]
)
def test_an_option_changes_the_samples_or_is_refused(name, field):
    array = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
    np.save("a.npy", array)
    np.savez("a.npz", array)
    array.tofile("a.bin")
    np.savetxt("a.csv", array, "%.1f", ",")
    write("a.json", json.dumps(array.tolist()))
    write("a.jsonl", json.dumps(array.tolist()))
    if name == "a.h5":
        write_one_dataset(name, [[array]])
    Image.fromarray(array.astype(np.uint8)).save("a.png")
    write_wav("a.wav", array)
    model, needed = identity(shape=(1, 3, 3)), {"pixel_range": (0, 1)} if name == "a.png" else {}

    def outcome(**options):
        found = samples(model, name, **needed | options)
        return found.is_stack, np.array(list(found)).tolist()

    usual = outcome()
    with suppress(InputError):
        assert (outcome(**{field.name: SETTINGS[field.name]}) == usual) == (
            (name, field.name) in TRUE_ALREADY
        )


@pytest.mark.parametrize(
    "options",
    [
        {"columns": "1-3"},
        {"bgr": True},
        {"values": "code"},
        {"skip_rows": 0},
        {"format": "npy"},
    ],
    ids=str,
)
def test_the_refusal_comes_before_any_sample_and_names_the_flag(options):
    flag = next(iter(options)).replace("_", "-")
    with pytest.raises(InputError, match=f"--{flag}.* would have no effect on int8 arrays for input 'x'"):
        samples(identity("int8", **HALVES), np.int8([1, 2, 3]), **options)


def test_an_option_need_only_apply_to_one_of_the_files():
    np.save("a.npy", ROWS)
    assert len(read(identity(), "a.npy", write("b.csv", "id,1.5,2,3"), columns="2-")) == 3
