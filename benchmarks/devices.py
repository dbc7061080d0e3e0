"""Device code against TFLite Micro with CMSIS-NN, under emulation. Its counts repeat exactly.

python -m benchmarks.devices

The peer's figures are recorded here. docs/device-performance.md says how it was built and measured.
The peer fails to allocate `keyword_scrambled` on the M55. Its flash was not measured for the drawn networks.
"""

from typing import NamedTuple

import circlet
from benchmarks.device_layers import checked_estimate
from benchmarks.device_nets import tiny_net
from benchmarks.timing import geometric_mean, heading, row
from tests.support import corpus


class Peer(NamedTuple):
    m4_cycles: int
    ram_bytes: int
    flash_bytes: int | None = None
    m55_instructions: int | None = None
    m0_instructions: int | None = None


STACK = 560
"""The least that the peer took on any of these models."""
MLPERF_TINY = {
    "tinyml/kws_ref_model": Peer(9_372_797, 22_832 + STACK, 111_924, 1_697_265, 29_011_907),
    "tinyml/pretrainedresnet_quant": Peer(36_203_569, 55_008 + STACK, 154_288, 4_422_644, 97_564_209),
    "tinyml/vww_96_int8": Peer(29_893_883, 100_720 + STACK, 391_276, 6_035_045, 86_884_407),
    "tinyml/ad01_int8": Peer(716_821, 3_024 + STACK, 309_796, 119_760, 1_762_684),
}
OTHERS = {
    "tinyml/micro_speech_quantized": Peer(2_031_295, 6_848 + STACK, 67_592, 860_000, 2_596_489),
    "tinyml/str_ww_ref_model": Peer(2_724_434, 16_608 + STACK, 129_972, 388_009, 9_548_461),
    "tinyml/person_detect": Peer(27_902_868, 82_320 + STACK, 348_940, 5_986_187, 83_692_972),
    "tinyml/keyword_scrambled": Peer(200_223, 15_680 + STACK, 87_132, None, 330_838),
    "tinyml/dtln_noise_suppression": Peer(1_026_796, 14_368 + STACK, 423_592, 203_001, 2_115_293),
    "converter/cnn_int8": Peer(866_727, 5_504 + STACK, 60_608, 159_891, 1_728_714),
    "converter/conv1d_int8": Peer(319_613, 3_792 + STACK, 61_312, 89_002, 620_302),
    "converter/residual_int8": Peer(3_107_624, 8_896 + STACK, 63_456, 614_129, 6_515_476),
}
DRAWN = {
    "lenet": Peer(2_162_036, 8_832),
    "odd_channels": Peer(4_324_311, 14_528),
    "inverted_residuals": Peer(14_341_721, 51_408),
    "dilated_1d": Peer(5_197_075, 14_832),
    "strided_1d": Peer(2_419_626, 9_840),
    "dilated_2d": Peer(13_086_518, 32_640),
    "branches": Peer(5_120_661, 26_848),
    "dense": Peer(25_054, 2_364),
    "deep_dense": Peer(298_662, 4_828),
    "converter/squeeze_excite_int8": Peer(1_643_365, 8_656),
    "converter/lstm_fused_int8": Peer(387_496, 4_516),
    "tinyml/trained_lstm_int8": Peer(711_479, 4_820),
}


def load(name):
    """A model and its inputs."""
    if "/" not in name:
        model, x = tiny_net(name)
        return model, [x]
    case = corpus.case(name)
    return case.model_path, case.steps[0][0]


def compare(name, peer):
    """Our figures, and their ratios to the peer's."""
    model, inputs = load(name)
    compiled, cycles = (
        circlet.compile_model(model, "cortex-m4"),
        checked_estimate(model, inputs, "cortex-m4").estimated_cycles,
    )
    fewer = [
        theirs and theirs / checked_estimate(model, inputs, target).instructions
        for theirs, target in ((peer.m55_instructions, "cortex-m55"), (peer.m0_instructions, "cortex-m0plus"))
    ]
    flash = peer.flash_bytes and compiled.flash_bytes / peer.flash_bytes
    ratios = [peer.m4_cycles / cycles, compiled.ram_bytes / peer.ram_bytes, flash, *fewer]
    return [cycles, compiled.ram_bytes, compiled.flash_bytes], ratios


def show(label, figures, ratios):
    cells = [f"{ratio:.2f}" if ratio else "" for ratio in ratios]
    for position, figure in enumerate(figures):
        cells.insert(2 * position, figure and f"{figure:,}")
    row(label, *cells)


def main():
    columns = ["M4 cycles", "Times as fast", "RAM", "Share", "Flash", "Share", "M55", "M0+"]
    for title, group in (("MLPerf Tiny", MLPERF_TINY), ("Other models", OTHERS), ("Drawn networks", DRAWN)):
        heading(title, "Model", *columns)
        results = []
        for name, peer in group.items():
            figures, ratios = compare(name, peer)
            show(f"`{name.rpartition('/')[2]}`", figures, ratios)
            results.append(ratios)
        known = [list(filter(None, column)) for column in zip(*results, strict=True)]
        show("Geometric mean", [""] * 3, [column and geometric_mean(column) for column in known])


if __name__ == "__main__":
    main()
