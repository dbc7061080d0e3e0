"""Verdicts and arenas for other versions than the current one.

The verdicts are what Chirale_TensorFlowLite 2.0.0 and esp-tflite-micro 1.3.3.1 did with such nodes, built for
a 32-bit Arm and emulated. ESP-NN's faults and sizes are from its source and its issues 30 and 31.
"""

import numpy as np
import pytest

import circlet
from circlet.workbench.preflight import preflight
from circlet.workbench.tflite_micro.versions import CHANGES, LIBRARIES
from tests.support import corpus
from tests.support.models import OneOperator, const, feed, result

ESP = "esp-tflite-micro-1.3.3"


def codes(*shape, type="int8"):
    return feed(np.ones(shape), type, scale=0.5)


def kinds(node, **build):
    return [finding.kind for finding in preflight(node.model, **build).findings]


def dense(*scales):
    weights = const(np.ones((2, 4)), "int8", scale=scales)
    return OneOperator("FULLY_CONNECTED", [codes(1, 4), weights], [result("int8", [1, 2], scale=9)])


def unary(name, type, *shape, **options):
    return OneOperator(name, [codes(*shape, type=type)], [result(type, shape, scale=0.5)], **options)


def pool(type, batch):
    sizes = dict.fromkeys(["stride_h", "stride_w", "filter_height", "filter_width"], 1)
    return unary("MAX_POOL_2D", type, batch, 2, 2, 4, **sizes)


def convolution(rows, columns, depth, stride=2, name="CONV_2D"):
    weights = np.ones((depth if name == "CONV_2D" else 1, 3, 3, depth))
    inputs = [
        codes(1, rows, columns, depth),
        const(weights, "int8", scale=1),
        const([0] * depth, "int32", scale=0.5),
    ]
    out = result("int8", [1, -(-rows // stride), -(-columns // stride), depth], scale=9)
    options = {"stride_h": stride, "stride_w": stride} | (
        {} if name == "CONV_2D" else {"depth_multiplier": 1}
    )
    return OneOperator(name, inputs, [out], padding="SAME", **options)


def reduction(name, type):
    inputs = [codes(2, 3, type=type), const([1], "int32")]
    return OneOperator(name, inputs, [result(type, [2], scale=0.5)])


@pytest.mark.parametrize(
    ("node", "arduino", "esp"),
    [
        pytest.param(dense(0.5), [], [], id="dense per tensor"),
        pytest.param(dense(0.5, 0.25), ["differs"], ["differs"], id="dense per channel"),
        pytest.param(pool("int8", 1), [], [], id="pool"),
        pytest.param(pool("int8", 2), ["differs"], [], id="pool of a batch"),
        pytest.param(pool("int16", 1), ["refused"], [], id="int16 pool"),
        pytest.param(reduction("MEAN", "int8"), ["differs"], [], id="mean"),
        pytest.param(reduction("REDUCE_MIN", "int8"), ["refused"], ["refused"], id="missing kernel"),
    ],
)
def test_older_libraries_fail_what_the_current_one_runs(node, arduino, esp):
    assert [kinds(node, library=name) for name in ("current", "arduino", ESP)] == [[], arduino, esp]
    too_old = preflight(node.model).too_old
    assert ("arduino" in too_old, ESP in too_old) == (bool(arduino), bool(esp))


def test_the_oldest_version_is_that_of_the_newest_need():
    assert "2024-09-27 (47b545074)" in preflight(dense(0.5, 0.25).model).oldest
    assert "February 2023" in preflight(dense(0.5).model).oldest
    assert list(preflight(dense(0.5, 0.25).model, target="cortex-m4").too_old) == ["arduino"]
    assert kinds(dense(0.5, 0.25), library="esp-tflite-micro-1.3.4") == []
    assert [change.date for change in CHANGES] == sorted(change.date for change in CHANGES)


def test_arduino_lacks_21_resolver_methods():
    from circlet.workbench.tflite_micro.operators import _CUSTOMS

    lacked = [c.operators for c in CHANGES if not c.case and c.date > LIBRARIES["arduino"].date]
    assert len(lacked) - 1 + sum(name.startswith("Signal") for name in _CUSTOMS) == 21


def test_a_ratio_that_only_the_wheel_forms_in_float64_is_a_risk_on_a_board():
    node = unary("RELU", "int16", 4)
    assert [kinds(node, target=target) for target in ("host", "cortex-m4")] == [[], ["risk"]]


def test_such_a_ratio_in_int8_limits_the_verdict():
    host, board = (preflight(dense(0.5).model, target=target) for target in ("host", "cortex-m4"))
    assert (host.nearly_exact, board.findings) == ((), ())
    assert "1 result in a million of FULLY_CONNECTED" in board.scope[-1]
    assert preflight(dense(0.5, 0.25).model, target="cortex-m4").nearly_exact == ()


@pytest.mark.parametrize(
    ("node", "is_wrong"),
    [
        pytest.param(convolution(8, 7, 8), True, id="more below than above"),
        pytest.param(convolution(8, 8, 8), False, id="none before"),
        pytest.param(convolution(7, 7, 8), False, id="even"),
        pytest.param(convolution(8, 7, 3), False, id="gathered windows"),
        pytest.param(convolution(49, 20, 32, name="DEPTHWISE_CONV_2D"), True, id="depthwise"),
        pytest.param(convolution(49, 20, 24, name="DEPTHWISE_CONV_2D"), False, id="depthwise of 24"),
        pytest.param(convolution(49, 20, 32, 1, "DEPTHWISE_CONV_2D"), False, id="depthwise, even"),
    ],
)
def test_lopsided_padding_fails_on_the_s3_with_the_older_esp_nn(node, is_wrong):
    assert kinds(node, target="esp32-s3") == ["differs"] * is_wrong
    assert kinds(node, target="esp32-s3", esp_nn="406825b") == kinds(node, target="esp32") == []


def test_the_default_arena_suffices_for_either_esp_nn():
    model = corpus.case("tinyml/person_detect").model_path
    sizes = {
        target: [preflight(model, "esp-nn", target, esp_nn=v).arena_bytes for v in ("1.2.3", "406825b", None)]
        for target in ("esp32", "esp32-s3")
    }
    assert sizes["esp32"] == [pytest.approx(82_300, abs=64), 98_800, 98_800]
    assert sizes["esp32-s3"][0] == pytest.approx(122_572, abs=64)
    assert sizes["esp32-s3"][2] == max(sizes["esp32-s3"][:2])


def test_every_library_judges_every_published_model():
    for case in corpus.cases():
        if str(case).startswith(("tinyml", "converter")):
            model = circlet.load(case.model_path)
            too_old = preflight(model).too_old
            for name in ("arduino", ESP):
                assert not (name in too_old and preflight(model, library=name).passed), case


@pytest.mark.parametrize(
    "build",
    [
        {"library": "arduino", "kernels": "esp-nn"},
        {"library": ESP, "target": "cortex-m4"},
        {"library": "zephyr"},
        {"esp_nn": "1.2.3", "target": "cortex-m4"},
    ],
    ids=str,
)
def test_a_build_that_cannot_exist_is_refused(build):
    with pytest.raises(circlet.InputError):
        preflight(dense(0.5).model, **build)
