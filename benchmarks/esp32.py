"""Printed C against esp-tflite-micro with ESP-NN, in instructions under QEMU. The counts repeat exactly.

python -m benchmarks.esp32

The peer's figures are recorded here. docs/device-performance.md says how it was built.
This needs Debian's qemu-user, gcc-riscv64-unknown-elf, gcc-xtensa-lx106 and picolibc for both. No package has
the ESP32's own compiler.
"""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import circlet
from benchmarks.timing import geometric_mean, heading, row
from tests.support import corpus
from tests.support.checks import assert_outputs_match
from tests.support.toolchains import BuiltBy


class Peer(NamedTuple):
    c3_instructions: int
    esp32_instructions: int
    arena_bytes: int
    s3_arena_bytes: int


PEERS = {
    "tinyml/kws_ref_model": Peer(25_822_183, 31_974_896, 22_780, 35_500),
    "tinyml/pretrainedresnet_quant": Peer(96_362_966, 119_608_840, 54_364, 110_140),
    "tinyml/vww_96_int8": Peer(65_237_904, 82_780_857, 100_668, 122_508),
    "tinyml/ad01_int8": Peer(2_453_612, 2_767_427, 2_380, 2_380),
    "tinyml/person_detect": Peer(58_647_357, 75_988_934, 82_300, 122_572),
    "tinyml/micro_speech_quantized": Peer(1_788_967, 2_367_574, 6_812, 12_044),
    "tinyml/str_ww_ref_model": Peer(6_060_662, 7_771_016, 15_276, 33_292),
    "okay_nabu": Peer(250_716, 313_969, 18_396, 33_804),
}
_COUNTER_OPTIONS = {"riscv": "mark=173", "xtensa": "mark=150,skip=__muldi3"}
"""Debian's Xtensa compiler calls __muldi3 where the ESP32 has MULL and MULSH. The call alone takes more."""


def build_counter(folder):
    """The QEMU plugin."""
    source, plugin = Path(__file__).with_name("count_instructions.c"), Path(folder, "count.so")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", plugin], check=True)
    return plugin


def find(name):
    return corpus.case(name) if "/" in name else corpus.cases(name, corpus.PUBLIC_ROOT)[0]


def instructions(case, counter, target, toolchain, level):
    """Of the first inference, which must give the expected outputs. The code has no set-up to leave out."""
    plugin = ["-plugin", f"{counter},{_COUNTER_OPTIONS[toolchain]}"]
    pal, (inputs, expected) = BuiltBy(target, toolchain, level, emulator_options=plugin), case.steps[0]
    assert_outputs_match(
        case, circlet.Interpreter(case.model_path, pal, case.numerics).run(*inputs), expected
    )
    (board,) = pal.boards
    return max(map(int, re.findall(r"COUNT (\d+)", board.log)))  # the others are of reads and writes


def compare(name, counter):
    """Our counts, their ratios to the peer's, and the shares of its arenas that we take."""
    case, peer = find(name), PEERS[name]
    c3, c3_small = (instructions(case, counter, "esp32-c3", "riscv", level) for level in ("-O2", "-Os"))
    xtensa = instructions(case, counter, "esp32", "xtensa", "-O2")
    compiled = circlet.compile_model(case.model_path, "esp32")
    ram = compiled.arena_bytes + compiled.state_bytes
    ratios = [peer.c3_instructions / c3, peer.c3_instructions / c3_small, peer.esp32_instructions / xtensa]
    return [c3, xtensa, ram], [*ratios, ram / peer.arena_bytes, ram / peer.s3_arena_bytes]


def show(label, figures, ratios):
    c3, xtensa, ram = (figure and f"{figure:,}" for figure in figures)
    cells = [f"{ratio:.2f}" for ratio in ratios]
    row(label, c3, *cells[:2], xtensa, cells[2], ram, *cells[3:])


def main():
    columns = ["C3", "Times fewer", "At `-Os`", "Xtensa", "Times fewer", "RAM", "Share", "On the S3"]
    heading("ESP32", "Model", *columns)
    results = []
    with tempfile.TemporaryDirectory() as folder:
        counter = build_counter(folder)
        for name in PEERS:
            figures, ratios = compare(name, counter)
            show(f"`{name.rpartition('/')[2]}`", figures, ratios)
            results.append(ratios)
    show("Geometric mean", [""] * 3, map(geometric_mean, zip(*results, strict=True)))


if __name__ == "__main__":
    main()
