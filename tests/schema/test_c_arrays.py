"""Initializers in C source mean what a C compiler takes them to mean."""

import pytest

from circlet.errors import InputError
from circlet.schema.c_arrays import find_arrays


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("int a[] = {1, -2, +3, 0x1F, 010, 0b11, 7u, 8UL,};", {"a": [1, -2, 3, 31, 8, 3, 7, 8]}),
        ("float a[4] = {1.5f, -.5, 1e-2F, 2};", {"a": [1.5, -0.5, 0.01, 2.0]}),
        ("int a[2][2] = {{1, 2,}, {3, 4},};", {"a": [1, 2, 3, 4]}),
        ("int a[] = {1, /* 2; } */ 3, // 4\n 5};", {"a": [1, 3, 5]}),
        ("/* int a[] = {1}; */ int n = 2; int b[n] PROGMEM = {6}; int c[]{7};", {"b": [6], "c": [7]}),
        ('#include "a[0].h"\n#define X[1]\nALIGN(16) const int8_t b[] = {};', {"b": []}),
        (r'char a[] = "\x1c\0;//" "1\377\"\n";', {"a": [28, 0, 59, 47, 47, 49, 255, 34, 10]}),
        ("0x01, 0x02,\n0x03\n", {"": [1, 2, 3]}),
        ("{-1, 2};\n", {"": [-1, 2]}),
        ("extern const int a[];", {}),
        ("#if 0\nint a[] = {1};\n#else\nint a[] = {2};\n#endif\nint b[] = {3};", {"a": [2], "b": [3]}),
        ("#if 1 // new\r\nint a[] = {1};\r\n#elif X\r\nint b[] = {2};\r\n#endif", {"a": [1]}),
        ("# if (0)\n#ifdef X\n#else\nint a[] = {1};\n#endif\nint b[] = {2};\n#endif", {}),
        ("#ifndef H\nint a[] = {1,\n#if 0\n2,\n#elif 1\n3,\n#else\n4\n#endif\n};\n#endif", {"a": [1, 3]}),
        ("#if 0 || X\nint a[] = {1};\n#else\nint b[] = {2};\n#endif", {"a": [1], "b": [2]}),
    ],
)
def test_initializers_are_read(source, expected):
    assert {array.name: array.values().tolist() for array in find_arrays(source)} == expected


def test_an_array_keeps_its_declared_type():
    (array,) = find_arrays("#pragma once\nstatic const\nint8_t x[] = {0xff};")
    assert (array.declaration, array.values().dtype.kind) == ("static const int8_t", "i")


@pytest.mark.parametrize(
    ("source", "alignment"),
    [
        ("const char m[] = {1};", 1),
        ('/* aligned */ char aligned_m[ALIGNED_SIZE] __attribute__((section(".aligned"))) = {1};', 1),
        ("alignas(16) char other[4];\nconst char m[] PROGMEM = {1};", 1),
        ("alignas(16) const char m[] = {1};", 16),
        ("const char m[] __attribute__((__aligned__(8), used)) = {1};", 8),
        ("__ALIGNED(4) char m[] = {1};", 4),
        ("#pragma data_alignment=16\nchar m[] = {1};", 16),
        ("const char m[] DATA_ALIGN_ATTRIBUTE = {1};", None),
        ("#define IN_FLASH __attribute__((aligned(N)))\nIN_FLASH char m[] = {1};", None),
        ("#define IN_FLASH \\\n  __attribute__((aligned(16)))\nchar m[] = {1};", 1),
        ("namespace face_alignment {\nchar m[] = {1};}", 1),
        ("alignas(16) constexpr std::array<std::uint8_t, 1> m = {1};", 16),
    ],
)
def test_an_array_keeps_its_declared_alignment(source, alignment):
    assert next(find_arrays(source)).alignment == alignment


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int a[] = {1, 2", "cut off"),
        ("int a[] = {1, ..., 2};", "'...'"),
        ("int a[] = {1,, 2};", "''"),
        ("int a[] = {1 2};", "'1 2'"),
        ("int a[] = {09};", "'09'"),
        ("int a[] = {1,\n#if X\n2,\n#endif\n};", "#if X"),
        ("int a[] = {0xffffffffffffffffff};", "no plain number"),
        (r'char a[] = "\x123";', "escape"),
    ],
)
def test_nothing_is_guessed(source, message):
    with pytest.raises(InputError, match=message):
        next(find_arrays(source)).values()
