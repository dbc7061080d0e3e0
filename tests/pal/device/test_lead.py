"""Device code keeps its lead over TFLite Micro with CMSIS-NN. These are counts, so they never vary."""

import numpy as np
import pytest

import circlet
from benchmarks import device_layers as layers
from benchmarks.devices import DRAWN, MLPERF_TINY, OTHERS, compare
from circlet.workbench.preflight.report import preflight
from tests.support import corpus
from tests.support.devices import EVERYTHING, require

PEERS = MLPERF_TINY | OTHERS | DRAWN
QUICK = ["tinyml/ad01_int8", "converter/cnn_int8", "strided_1d"]


@pytest.mark.parametrize("name", PEERS if EVERYTHING else QUICK)
def test_it_is_faster_and_smaller(name):
    require("qemu-system-arm")
    (_, ram_bytes, _), (speed, ram, flash, m55, _) = compare(name, PEERS[name])
    assert speed >= (1.9 if name in MLPERF_TINY else 1.7)
    assert ram < 0.8
    assert ram_bytes <= 40 * 1024
    assert (flash or 0) <= 1
    assert (m55 or 1.5) >= 1.5


def test_a_model_that_first_shrinks_its_image_takes_less_ram_than_in_tflite_micro():
    path = corpus.case("tinyml/ad01_int8").path.parents[2] / "failing" / "models" / "resize_first.tflite"
    assert circlet.compile_model(path, "cortex-m0plus").ram_bytes <= 18_400  # the peer's arena alone
    x = np.random.default_rng(0).integers(-128, 128, (1, 124, 129, 1), np.int8)
    layers.checked_estimate(path, [x], "cortex-m0plus")


@pytest.mark.parametrize(
    "name",
    [
        "converter/dilated_float32",
        "converter/grouped_float32",
        "one-micro/svdf_float",
        "one-micro/resize_nearest_neighbor_float",
        "tico/resize",
    ],
)
def test_models_with_large_temporaries_take_less_ram_than_the_arena_of_tflite_micro(name):
    path = corpus.case(name).model_path
    assert circlet.compile_model(path, "cortex-m4").ram_bytes <= min(a.size for a in preflight(path).arenas)


@pytest.mark.parametrize("name", ["3x3, 7 to 13 channels", "dense, 1001 to 37"])
def test_float_layers_beat_cmsis_nn_on_helium(name):
    require("qemu-system-arm")
    peer = layers.CMSIS_NN_FLOAT_M55[name.partition(",")[0]]
    assert peer / layers.per_product(name, "float32", "float32", "cortex-m55") >= 1.3


@pytest.mark.parametrize("name", ["dense, 1001 to 37", "dense, 60 to 50"])
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_uint8_dense_layers_are_within_a_fifth_of_int8(name, target):
    require("qemu-system-arm")
    uint8, int8 = (layers.per_product(name, kind, kind, target) for kind in ("uint8", "int8"))
    assert uint8 <= 1.2 * int8


def test_the_audio_front_end_is_quick_and_calls_no_library():
    case = corpus.case("tinyml/audio_preprocessor_int8")
    assert layers.checked_estimate(case.model_path, case.steps[0][0], "cortex-m4").instructions <= 90_000
    assert not circlet.compile_model(case.model_path, "cortex-m4").library_calls
