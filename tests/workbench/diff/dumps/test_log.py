"""Serial logs, as firmware prints them."""

import numpy as np
import pytest

from circlet import InputError, Interpreter
from circlet.workbench.diff import Difference, diff_dump
from tests.support import corpus
from tests.support.commands import affine, call, identity
from tests.support.comparisons import (
    INT8,
    ROWS,
    loaded,
)
from tests.support.scripts import f32, script

FORMS = {
    "decimal": lambda row: " ".join(map(str, row)),
    "C array": lambda row: "{" + ", ".join(map(str, row)) + ",}",
    "unsigned": lambda row: " ".join(map(str, row.view(np.uint8))),
    "hex": lambda row: row.tobytes().hex(" "),
    "hex run": lambda row: row.tobytes().hex().upper(),
    "0x": lambda row: ",".join(map(hex, row.view(np.uint8))),
}


EIGHT = [np.arange(1, 9, dtype=np.float32), np.zeros(8, np.float32)]


def log_of(tensors, form, first=None):
    lines = ["\x00\ufffdrst:0x1 (POWERON_RESET)", "I (12:30:45) boot: 3 partitions", "node3: 120 us"]
    for conv, hidden in zip(tensors["conv"], tensors["hidden"], strict=True):
        lines += [f"\x1b[0;32mI (642) app: node0: {form(conv.ravel()[:first])}\x1b[0m"]
        lines += [f"[00:00:01.250] hidden: {form(hidden.ravel()[:first])}" + " ..." * bool(first)]
    return "\r\n".join(lines)


@pytest.mark.parametrize("first", [None, 8])
@pytest.mark.parametrize("form", [*FORMS, "widened"])
def test_a_log_shows_where_the_device_parts(device, tmp_path, form, first):
    interpreter, samples, tensors = device
    tensors["hidden"][1, 0, 5] ^= 1
    written = FORMS.get(form, lambda row: " ".join(f"{int(code) % 2**32:x}" for code in row))
    (tmp_path / "serial.log").write_bytes(
        log_of(tensors, written, first).encode("utf-16" if first else "utf-8")
    )
    found = diff_dump(interpreter, tmp_path / "serial.log", iter(samples))
    assert [(layer.b.name, layer.differing) for layer in found.layers] == [("conv", 0), ("hidden", 1)]
    at = found.first_divergence.first_difference
    assert (at.sample, at.index[-1], at.b) == (1, 5, tensors["hidden"][1, 0, 5])
    assert any("only the first 8 of" in note for note in found.notes) == bool(first)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
@pytest.mark.parametrize("form", [*FORMS, "words"])
def test_wide_elements(tmp_path, dtype, form):
    row = np.array([-300.25, 2, 1000], float).astype(dtype)
    written = FORMS.get(form, lambda row: " ".join(f"{bits:x}" for bits in row.view(f"u{row.itemsize}")))
    (tmp_path / "serial.log").write_text(f"tensor0: {written(row)}")
    (layer,) = diff_dump(*loaded(identity(dtype)), tmp_path / "serial.log", [row[None]]).layers
    assert (layer.values, layer.differing) == (3, 0)


BOOT = """ets Jul 29 2019 12:21:46
rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)
clk_drv:0x00,q_drv:0x00,d_drv:0x00,cs0_drv:0x00,hd_drv:0x00,wp_drv:0x00
I (29) boot: ESP-IDF v5.1.2-12-g1234abc 2nd stage bootloader
I (56) boot:  0 nvs              WiFi data        01 02 00009000 00006000
I (63) boot:  1 phy_init         RF data          01 01 0000f000 00001000
I (280) heap_init: At 3FFAE6E0 len 00001920 (6 KiB): DRAM
I (700) wifi: mode : sta (24:0a:c4:00:01:10), ip: 192.168.1.20
[2027-01-04 12:01:33.120] input shape: [1, 49, 40, 1]
I (290) app_init: ELF file SHA256:  3f5a9c0012345678...
load:0x3fff0030,len:7176
load:0x40078000,len:15564
load:0x40080400,len:4
I (600) wifi:new:<6,0>, old:<1,0>, ap:<255,255>, sta:<6,0>, prof:1
I (610) phy_init: phy_version 4670,719f9f6,Feb 18 2021,17:07:07
Input: [1, 96, 96, 3]
Sample 1/10
?? ???? ??? ?? ???? ??
INF 1 of 2 cores is up
E (71) i2c: timeout
E (72) i2c: timeout
E (73) i2c: timeout
I (74) adc: 55
node0 (MUL): 120 us
node1: scale=0.5 zero_point=-128
node1 shape: 1 8 8 1
Node 1 took 1.5 ms
""" + "".join(f"I ({n}00) app: free heap: 27{n}000\n" for n in range(9))


def compared(tmp_path, text, model=None, samples=ROWS[:1, None], **settings):
    (tmp_path / "serial.log").write_text(text)
    return diff_dump(*loaded(model or affine()), tmp_path / "serial.log", samples, **settings)


def test_a_boot_log_does_not_stand_in_the_way(tmp_path):
    found = compared(tmp_path, f"{BOOT}node0: 2 4 6\n1234\n{BOOT}")
    assert (found.passed, found.notes) == (True, ())


def test_a_line_for_each_sample_is_no_column_of_values(tmp_path):
    text = "".join(f"x: {'0 ' * 6}\nsample {n}\n" for n in range(6))
    model, row = identity("int8", (6,), names="xz"), np.zeros(6, np.int8)
    assert compared(tmp_path, text, model, [[row, row]] * 6).passed


@pytest.mark.parametrize(
    "text",
    [
        "node0 (MUL): 2 4 6\ntensor0[3] = {1, 2, 3};",
        "x: 1 2 3 \nnode0: 2 4 6",
        "tensor0: 1 2 3 node0: 2 4 6",
        '{"x": [1, 2, 3], "scaled": [2, 4, 6]}',
        '{"tensor0":[1,2,3],"node0":[2,4,6]}',
        "x: 1 2 3\nnode0[0] = 2\nnode0[1] = 4\nnode0[2] = 6",
    ],
)
def test_labels(tmp_path, text):
    found = compared(tmp_path, text)
    assert (found.passed, [layer.b.name for layer in found.layers]) == (True, ["x", "scaled"])


def test_a_tensor_may_run_over_several_labelled_lines(tmp_path):
    found = compared(tmp_path, "x: 1 2\nx: 3\nx: 4 5\nx: 7\n", identity(), ROWS[:, None])
    assert found.first_divergence.first_difference == Difference(1, (0, 2), 6, 7)


@pytest.mark.parametrize("start", ["x: 1 2\r\n", "x:\n1 2\n", "x: {\n  1, 2,\n"])
def test_rows_without_a_label_continue_an_unfinished_tensor(tmp_path, start):
    found = compared(
        tmp_path, f"{start}3 4\n9\n120 130\n", identity(shape=(5,)), [np.float32([1, 2, 3, 4, 5])]
    )
    assert found.first_divergence.first_difference == Difference(0, (4,), 5, 9)


def test_a_lone_number_that_leaves_the_tensor_short_is_not_compared(tmp_path):
    found = compared(tmp_path, "x: 1\n77\nx: 4 6\n", identity(), ROWS[:, None])
    assert found.first_divergence.first_difference == Difference(1, (1,), 5, 6)


def test_rows_follow_the_shape_that_the_sample_gives(tmp_path):
    found = compared(tmp_path, "node0:\n2 4 6\n8 10 13", affine(signature=(-1, 3)), [ROWS])
    assert found.first_divergence.first_difference == Difference(0, (1, 2), 12, 13)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("node1: 3 5", "'node1' at line 2 has only the first 2 of its 3"),
        ("node1: 3 ... 7", "'node1' at line 2 has only the first 1 of"),
        ("node1:", "'node1' at line 2 has only the first 0 of"),
        ("node0: 2 4 6", "has 6 values, but 1 sample"),
        ("8 10", "line 2"),
        ("node1 3 5 8", "line 2"),
        ("node1: 3 5 I (9) wifi: up", "line 2"),
        ("node1: 3x5", "line 2"),
        *((f"node1: {word} {word} {word}", "line 2") for word in ("ovf", "-nan(ind)", "?", "%f", "*float*")),
        ("output nan nan nan", "line 2"),
        ("node1: len=3 3 5 8", "line 2"),
        ("Node 1 output: 3 5 8", "line 2"),
        ("node7: 3 5 8", "line 2"),
        ("nod1: 3 5 8", "line 2"),
        ("y,3,5,8", "line 2"),
        ("pool: 3 5 8 2 ...", "line 2"),
        ("pool -3 5", "line 2"),
        ("Output = [3000, 5000, 8000]", "line 2"),
        ("out[0]=0.5\nout[1]=0.25", "line 2"),
        ("row 0 is 3 5 8 ok\n\nrow 1 is 1 2 4 ok", "line 2"),
        ("pool\n" + "df84df84df84df84df84df84df84df84\n" * 3, "line 3"),
        ("pool: " + "34SAgOCA" * 10, "line 2"),
        ("I (3) app: pool:\n" + "I (3) app: 3000\n" * 7, "line 3"),
        ("Layer 1:\nI (3) app: 3\nI (3) app: 5\nI (3) app: 8", "line 3"),
        ("boot\n3|5|8|1|2", "line 3"),
        ("boot\n" + "out[0] = 3\n" * 5, "line 3"),
        ("boot\n" + "12:01:33.120 -> 3\n" * 5, "line 3"),
        ("boot\nout " + "df84" * 20, "line 3"),
    ],
)
def test_incomplete_evidence_passes_only_with_the_flag(tmp_path, rest, message):
    with pytest.raises(InputError, match=f"{message}.*--partial"):
        compared(tmp_path, f"node0: 2 4 6\n{rest}")
    found = compared(tmp_path, f"node0: 2 4 6\n{rest}", partial=True)
    assert found.passed
    assert message in found.notes[0]


@pytest.mark.parametrize(
    "rest",
    ["element 0 is 3\n" * 20, "node1: " + "v=3 " * 20, "out: " + "df" * 20],
    ids=["lines", "words", "hex"],
)
def test_a_missing_layers_values_are_noticed_in_any_wording(tmp_path, rest):
    model, row = identity("int8", (20,), names="xz"), np.zeros(20, np.int8)
    with pytest.raises(InputError, match="line 2 has numbers"):
        compared(tmp_path, f"x: {'0 ' * 20}\n{rest}", model, [[row, row]])


def test_a_single_value_below_a_heading_is_not_passed_over(tmp_path):
    model, sample = identity(shape=(1,), names="xz"), list(np.float32([[1], [2]]))
    with pytest.raises(InputError, match="line 3"):
        compared(tmp_path, "x: 1\n--- tensor1 ---\n12", model, [sample])


@pytest.mark.parametrize("text", ["x: 1 2 ...\n7 8", "x:\n1 2\n...\n7 8", "1023 x:\n1 2 3 4\n5 6 7 8"])
def test_right_values_whose_place_is_unknown_are_no_difference(tmp_path, text):
    with pytest.raises(InputError, match="what was read agrees"):
        compared(tmp_path, f"z: {'0 ' * 8}\n{text}", identity(shape=(8,), names="xz"), [EIGHT])


@pytest.mark.parametrize("text", ["1023 x:\n1024 1 2 3 4\n1025 5 6 7 8", "x: 1 2 3 4\r\n\x005 6 7 8\0"])
def test_rows_behind_a_bare_time_or_a_strings_terminator(tmp_path, text):
    assert compared(tmp_path, text, identity(shape=(8,), names="xz"), [EIGHT]).passed


@pytest.mark.parametrize("text", ["1023 x:\n7.5 2 3", "- x:\n-0.5 2 3"])
def test_a_prefix_takes_no_part_of_a_value(tmp_path, text):
    assert not compared(tmp_path, text, identity(), [np.float32([[0.5, 2, 3]])]).passed


def test_a_hex_dumps_characters_are_no_values(tmp_path):
    text = "I (9) app: x:\nI (9) app: 0x3ffb4280   31 7c  |1||\n    33      |3"
    assert compared(tmp_path, text, identity("int8"), [np.int8([[0x31, 0x7C, 0x33]])]).passed


def test_a_difference_in_what_was_read_fails_without_the_flag(tmp_path):
    found = compared(tmp_path, "node0: 2 5\nLayer 1: 3 5 7")
    assert found.first_divergence.first_difference == Difference(0, (1,), 4, 5)


def test_values_that_are_all_rounded_to_zero_are_no_evidence(tmp_path):
    with pytest.raises(InputError, match="too few decimals"):
        compared(tmp_path, "node0: 0.00 0.00 0.00", samples=ROWS[:1, None] / 10_000)


def test_six_decimals_are_too_few_for_finer_steps(tmp_path):
    with pytest.raises(InputError, match="too few decimals"):
        compared(
            tmp_path,
            "x: 0.000001 0.000002 0.000003",
            identity("int16", scale=1e-7),
            [np.int16([[13, 20, 30]])],
        )


@pytest.mark.parametrize(
    "rest", ["node 9 output: 12", "tensor1 12", "tensor1,-1e-3", "z\t12", "z:12", "z: 12 tensor0:", "z: ovf"]
)
def test_a_single_value_under_an_unknown_label_is_not_passed_over(tmp_path, rest):
    with pytest.raises(InputError, match="line 2"):
        compared(
            tmp_path,
            f"x: 1\n{rest}",
            identity(shape=(1,), names="xz"),
            [list(np.float32([[1], [2]]))],
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node0: 2 4 6", "'node0' at line 1 in the dump ends after 3 values"),
        ("node0: 2 4 6\nnode0: 8 1?0 12", "ends after 3 values.*line 2"),
        ("node0: 2 4 6\n" * 3, "has 9 values, but 2 sample"),
        ("node0: 2 4 6 8\nnode0: 10 12", "line 1 in the dump: it has 4 values"),
        ("x: 1 2 3\nx: 4 5 6", "only the model's inputs"),
        ("boot\n12: 1 2 3", "nothing in"),
    ],
)
def test_a_log_that_does_not_fit_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        compared(tmp_path, text, samples=ROWS[:, None])


@pytest.mark.parametrize(
    "log", sorted(corpus.ROOT.parent.glob("failing/logs/*.log")), ids=lambda log: log.stem
)
def test_logs_that_once_passed_with_a_wrong_value(capsys, log):
    shown = call(capsys, "diff", INT8, log, log.with_name("in.bin"), "--pal", "reference")
    if log.stem in ("layer_word", "pipe"):
        assert (shown.status, "line 1 has numbers" in shown.err) == (2, True)
    else:
        assert (shown.status, "at [0, 20]: A has -128 and B has -119" in shown.out) == (1, True)


def test_padded_numbers_that_read_two_ways_are_refused(device, tmp_path):
    interpreter, samples, tensors = device
    (tmp_path / "serial.log").write_text(
        log_of(tensors, lambda row: " ".join(f"{n:04}" for n in row.view("u1")))
    )
    with pytest.raises(InputError, match="decimal or hexadecimal"):
        diff_dump(interpreter, tmp_path / "serial.log", iter(samples))


def test_digits_of_another_type_in_a_hexadecimal_log_are_refused(tmp_path):
    g, x = script(("float32", [3]))
    interpreter = Interpreter(g.returns(g("CAST", g("NEG", x), type="int32")).build())
    (tmp_path / "serial.log").write_text(f"node0: {f32([1, 12, 100]).tobytes().hex(' ')}\nnode1: 1 12 100\n")
    with pytest.raises(InputError, match="could be decimal"):
        diff_dump(interpreter, tmp_path / "serial.log", iter([(f32([-1, -12, -100]),)]))
