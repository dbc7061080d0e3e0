"""The arena is never below what TFLite Micro needs, and at most 10% plus 1 KiB above."""

import numpy as np
import pytest

from circlet.workbench.preflight import preflight
from tests.support import corpus, peers
from tests.support.firmware_nets import random_firmware_net
from tests.support.tflm_arena import wheel_arenas

# The fewest bytes with which TFLite Micro 90b983c and CMSIS-NN work on an emulated Cortex-M4.
CORTEX_M4 = {
    "tinyml/kws_ref_model": 22_832,
    "tinyml/pretrainedresnet_quant": 55_008,
    "tinyml/vww_96_int8": 100_720,
    "tinyml/ad01_int8": 3_024,
    "tinyml/micro_speech_quantized": 6_848,
    "tinyml/str_ww_ref_model": 16_608,
    "tinyml/person_detect": 82_320,
    "tinyml/keyword_scrambled": 15_680,
    "tinyml/dtln_noise_suppression": 14_368,
    "converter/cnn_int8": 5_504,
    "converter/conv1d_int8": 3_792,
    "converter/residual_int8": 8_896,
}
# The most that such builds held at any moment, for `random_firmware_net` of each seed.
# The reference and ESP-NN ones were compiled for a 32-bit Arm.
DRAWN = {
    ("reference", "riscv32"): {9: 5948, 16: 6108, 36: 16860, 46: 1528, 49: 3760},
    ("cmsis-nn", "cortex-m4"): {9: 6004, 16: 7092, 36: 19332, 46: 2020, 49: 4156},
    ("cmsis-nn", "cortex-m0"): {9: 6004, 16: 7092, 36: 19332, 46: 2020, 49: 4080},
    ("cmsis-nn", "cortex-m55"): {9: 7204, 16: 8052, 36: 20532, 46: 3044, 49: 4836},
    ("esp-nn", "esp32-c3"): {9: 5940, 16: 6100, 36: 16836, 46: 1472, 49: 3896},
}


def is_close(reported, need):
    return need <= reported <= 1.1 * need + 1024


def assert_suits_the_wheel(models, folder):
    for (name, model), used in zip(models.items(), wheel_arenas(models.values(), folder), strict=True):
        (arena,) = preflight(model, "reference", "host").arenas
        assert arena.activations == used.head, name
        peers.tflm(model, [], arena_size=arena.size)
        if not is_close(arena.size, used.total):  # then allocating must take more than it keeps
            with pytest.raises(peers.PeerRefused):
                peers.tflm(model, [], arena_size=int((arena.size - 1024) / 1.1))


@pytest.mark.parametrize(("name", "need"), CORTEX_M4.items())
def test_cortex_m4(name, need):
    for kernels in ("cmsis-nn", "any"):
        assert is_close(preflight(corpus.case(name).model_path, kernels, "cortex-m4").arena_bytes, need)


@pytest.mark.parametrize(("build", "needs"), DRAWN.items(), ids=str)
def test_other_32_bit_builds_on_drawn_nets(build, needs):
    for seed, need in needs.items():
        assert is_close(
            preflight(random_firmware_net(np.random.default_rng(seed))[0], *build).arena_bytes, need
        )


def test_the_wheel_on_published_models(tmp_path):
    paths = [case.model_path for case in corpus.cases() if not case.refuse]
    paths += sorted(corpus.ROOT.with_name("public").glob("*/model.tflite"))
    models = {path: path.read_bytes() for path in paths if preflight(path, "reference").passed}
    assert len(models) > 250 or not paths
    assert_suits_the_wheel(models, tmp_path)


def test_the_wheel_on_drawn_nets(tmp_path):
    assert_suits_the_wheel(
        {seed: random_firmware_net(np.random.default_rng(seed))[0] for seed in range(100)}, tmp_path
    )
