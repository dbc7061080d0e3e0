"""Inputs that are pasted from firmware."""

import numpy as np
import pytest

from circlet import InputError
from tests.support.commands import identity
from tests.support.input_files import HALVES, ROWS, read, write


@pytest.mark.parametrize("name", ["a.cc", "a.h", "a.txt"])
@pytest.mark.parametrize(
    "text",
    [
        "#include <cstdint>\n// 3, 4\nconst int n = 3;\nconst int8_t g_data[n] = {-128, 0, 127,};",
        "const signed char g_data[] PROGMEM = {\r\n  0x80, 0x00, /* 1 */\r\n  0x7f\r\n};",
        "static const float features[1][3] = {{-69.0f, -5.f, 58.5}};",
    ],
)
def test_the_declared_type_says_whether_they_are_codes(name, text):
    assert read(identity("int8", **HALVES), write(name, text)).tolist() == [[[-128, 0, 127]]]


def test_unsigned_bytes_need_a_flag_for_a_signed_input():
    model = identity("int8", **HALVES)
    write("a.c", "unsigned char a_bin[] = {0x80, 0x00, 0x7f};\nunsigned int a_bin_len = 3;")
    with pytest.raises(InputError, match="--values codes"):
        read(model, "a.c")
    assert read(model, "a.c", values="codes").tolist() == [[[-128, 0, 127]]]
    write("b.c", f"unsigned char b[] = {{{', '.join(map(hex, ROWS.tobytes()))}}};")
    np.testing.assert_array_equal(read(identity(), "b.c", raw_type="float32"), ROWS[:, None])


def test_rows_are_samples_and_names_pick_arrays():
    write("a.h", "float train[] = {0, 0, 0};\nfloat test[2][3] = {{1, 2, 3}, {4, 5, 6}};")
    assert read(identity(), "a.h:test").tolist() == [[[1, 2, 3]], [[4, 5, 6]]]
    with pytest.raises(InputError, match="'train', 'test'"):
        read(identity(), "a.h")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("float x[2][3] = {{1, 2}, {3, 4, 5, 6}};", "one length"),
        ("int8_t x[] = {1, 2, 300};", "declared as int8"),
        ("float x[] = {1, 2, N};", "'N'"),
        ("float x[] = {1, 2, 3", "cut off"),
        ("float x[] = {};", "'x' is empty"),
        ("extern const float x[];", "no C array"),
    ],
)
def test_what_is_no_whole_array_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(identity(), write("a.h", text))
