"""Verdicts on the reference kernels are the wheel's. Those on other libraries follow their emulated builds.

`tests.support.verdicts` does the same for every model that the kernels' tests make.
"""

from contextlib import nullcontext

import numpy as np
import pytest

import circlet
from circlet.schema import with_metadata
from circlet.schema.builder import Sparsity
from circlet.workbench.preflight import preflight
from tests.support import corpus, peers
from tests.support.input_files import public
from tests.support.models import OneOperator, assert_same, const, feed, result


def kinds(model, kernels):
    return [finding.kind for finding in preflight(model, kernels).findings if finding.fails]


def wheel_agrees(model, steps, atol=0.0, rtol=0.0):
    try:
        found = peers.tflm(model, [inputs for inputs, _ in steps])
        for theirs, (_, expected) in zip(found, steps, strict=True):
            assert_same(theirs, expected, atol, rtol)
    except (peers.PeerRefused, AssertionError):
        return False
    return True


@pytest.mark.parametrize("case", [case for case in corpus.cases() if not case.refuse], ids=str)
def test_the_reference_verdict_is_the_wheels(case):
    model = circlet.load(case.model_path)
    passed = preflight(model, "reference").passed
    if case.oracle.startswith("tflite-micro") and "static" not in case.oracle:
        assert passed  # the expected values are the wheel's
        return
    interpreter = circlet.Interpreter(model, pal="reference")
    shapes = [info.shape for info in interpreter.inputs]
    inputs = next((given for given, _ in case.steps if [x.shape for x in given] == shapes), None)
    inputs = [np.ones(info.shape, info.dtype) for info in interpreter.inputs] if inputs is None else inputs
    try:
        (theirs,) = peers.tflm(model.source, [inputs])
        ours = interpreter.run(*inputs)
    except (peers.PeerRefused, circlet.InputError):  # the stored shapes may be only placeholders
        assert not passed
        return
    # Floats are summed in another order. A misread model is off by far more.
    pairs = zip(theirs, ours, strict=True)
    assert passed == all(
        a.shape == b.shape and np.allclose(a, b, *[1e-3 * (a.dtype.kind == "f")] * 2, equal_nan=True)
        for a, b in pairs
    )


def test_no_invalid_model_passes():
    for case in corpus.cases():
        if case.refuse and not case.steps:
            assert not preflight(case.model_path, "reference").passed, case


def codes(type, *shape, **details):
    values = np.random.default_rng(0).integers(-100, 100, shape)
    return feed(values, type, **{"scale": 0.5 if type == "int8" else 0.01, **details})


def dense(type, bias, channels):
    weights = const(np.arange(8).reshape(2, 4), "int8", scale=[0.5, 0.25][:channels])
    bias = const([300, -300], bias, scale=np.array([0.5, 0.25][:channels]) * 0.01)
    return OneOperator(
        "FULLY_CONNECTED", [codes(type, 1, 4, scale=0.01), weights, bias], [result(type, [1, 2], scale=0.1)]
    )


def transposed(size, stride, depth=8, activation="NONE"):
    shape = [1, 4 * stride, 4 * stride, 2]
    inputs = [
        const(shape, "int32"),
        codes("int8", 2, size, size, depth).as_constant(),
        codes("int8", 1, 4, 4, depth),
    ]
    options = {"stride_h": stride, "stride_w": stride, "fused_activation_function": activation}
    return OneOperator("TRANSPOSE_CONV", inputs, [result("int8", shape, scale=200)], **options)


def grouped(type):
    inputs = [codes(type, 1, 2, 2, 4), codes("int8", 2, 1, 1, 2).as_constant()]
    inputs.append(const([0, 0], "int32" if type == "int8" else "int64", scale=1))
    return OneOperator("CONV_2D", inputs, [result(type, [1, 2, 2, 2], scale=40)], stride_h=1, stride_w=1)


@pytest.mark.parametrize(
    ("node", "cmsis_nn", "esp_nn"),
    [
        pytest.param(dense("int8", "int32", 2), [], [], id="int8 per channel"),
        pytest.param(dense("int16", "int64", 1), [], [], id="16x8 per tensor"),
        pytest.param(dense("int16", "int64", 2), ["refused"], ["differs"], id="16x8 per channel"),
        pytest.param(dense("int16", "int32", 1), ["differs"], ["differs"], id="int16 with an int32 bias"),
        pytest.param(transposed(3, 2), [], [], id="3x3 transposed"),
        pytest.param(transposed(3, 2, activation="RELU"), ["differs"], [], id="transposed with RELU"),
        *(
            pytest.param(transposed(*pair), ["differs"], [], id=str(pair))
            for pair in [(4, 2), (5, 2), (5, 3)]
        ),
        pytest.param(transposed(4, 2, depth=32), [], [], id="deep, and so a plain convolution"),
        pytest.param(grouped("int8"), [], ["differs"], id="int8 groups"),
        pytest.param(grouped("int16"), ["differs"], [], id="int16 groups"),
    ],
)
def test_other_libraries_differ_where_the_reference_does_not(node, cmsis_nn, esp_nn):
    node.check("tflm")
    assert [kinds(node.model, library) for library in ("reference", "cmsis-nn", "esp-nn")] == [
        [],
        cmsis_nn,
        esp_nn,
    ]
    assert set(kinds(node.model, "any")) == {*cmsis_nn, *esp_nn}


def test_cmsis_nn_forgets_an_integer_lstms_state():
    model = corpus.case("tinyml/dtln_noise_suppression").model_path
    assert [kinds(model, library) for library in ("cmsis-nn", "esp-nn")] == [["differs"] * 2, []]
    assert kinds(corpus.case("tinyml/trained_lstm").model_path, "cmsis-nn") == []


def joined(count):
    return OneOperator("CONCATENATION", [codes("int8", 2)] * count, [result("int8", [2 * count], scale=0.5)])


def signal(name, inputs, type, **options):
    return OneOperator(f"Signal{name}", inputs, [result(type, inputs[0].shape)], custom=True, **options)


FLOATS = feed(np.float32([[0, 1, 0, 2]]))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (joined(11), "joins 11"),
        (OneOperator("CAST", [feed(np.uint8([1]))], [result("float32", [1])]), "from uint8"),
        (OneOperator("GELU", [FLOATS], [result("float32", [1, 4])]), "no kernel for this operator"),
        (OneOperator("NEG", [FLOATS], [result("float32", [1, 1])]), "declares an output"),
        (OneOperator("TRANSPOSE", [FLOATS, feed(np.int32([1, 0]))], [result("float32", [4, 1])]), "constant"),
        (OneOperator("EXPAND_DIMS", [FLOATS, const([[0]], "int32")], [result("float32", [1, 1, 4])]), "rank"),
        (signal("FilterBankSquareRoot", [feed([9], "uint64"), feed([0], "int32")], "uint32"), "rank 0"),
        (signal("Window", [feed(9, "int16"), const([2], "int16")], "int16", shift=0), "no scalar"),
        (
            OneOperator(
                "L2_NORMALIZATION", [FLOATS], [result("float32", [1, 4])], fused_activation_function="RELU"
            ),
            "no fused",
        ),
        (OneOperator("GREATER", [codes("int16", 1), codes("int16", 9)], [result("bool", [9])]), "never sets"),
        (
            OneOperator(
                "STRIDED_SLICE",
                [FLOATS, *(const(v, "int32") for v in ([0, 3], [1, 4], [1, -1]))],
                [result("float32", [1])],
                shrink_axis_mask=2,
            ),
            "negative stride",
        ),
        (OneOperator("LESS", [codes("int8", 4, scale=2)] * 2, [result("bool", [4])]), "aborts"),
        (
            OneOperator("ADD_N", [codes("int8", 4, zero_point=9)] * 2, [result("int8", [4], scale=1)]),
            "too many",
        ),
        (OneOperator("RELU6", [codes("int16", 9)], [result("int16", [9], scale=0.5)]), "disregards"),
        (
            OneOperator(
                "ADD",
                [FLOATS, const(np.float32([[0, 0, 3, 0]]), sparsity=Sparsity())],
                [result("float32", [1, 4])],
            ),
            "sparse",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_finding_names_what_the_wheel_gets_wrong(node, message):
    (finding,) = preflight(node.model, "reference").findings
    assert (finding.fails, message in finding.message, bool(finding.remedy)) == (True, True, True)
    assert not wheel_agrees(node.model, [(node.inputs, node.run())])


def test_a_plan_for_other_tensors_is_refused():
    node = joined(10)
    assert kinds(node.model, "any") == []
    stale = with_metadata(
        circlet.load(node.model), "OfflineMemoryAllocation", np.int32([1, 1, 1, 0]).tobytes()
    )
    assert kinds(stale, "any") == ["refused"]
    assert not wheel_agrees(stale, [(node.inputs, node.run())])


def test_a_fault_that_needs_particular_inputs_is_a_risk_and_passes():
    out = result("int8", [1, 600], scale=1 / 256, zero_point=-128)
    flat = OneOperator("SOFTMAX", [feed(np.zeros((1, 600)), "int8", scale=0.1)], [out], beta=1.0)
    report = preflight(flat.model, "reference")
    assert (report.passed, [finding.kind for finding in report.findings]) == (True, ["risk"])
    assert not wheel_agrees(flat.model, [(flat.inputs, flat.run())])


@pytest.mark.parametrize(("name", "kind"), [("SQUARE", "differs"), ("EXP", "refused")])
def test_a_wrongly_declared_shape_is_refused_only_by_a_kernel_that_checks(name, kind):
    node = OneOperator(name, [feed(np.ones((2, 4), np.float32))], [result("float32", [1, 4])])
    assert kinds(node.model, "reference") == [kind]
    with pytest.raises(peers.PeerRefused) if kind == "refused" else nullcontext():
        peers.tflm(node.model, [node.inputs])


def test_a_dilated_convolution_with_an_open_batch_runs_wrongly():
    model = public("../failing/models/dilated_open_batch.tflite")
    assert set(kinds(model, "reference")) == {"differs"}
    x = np.arange(8, dtype=np.float32).reshape(1, 8, 1)
    ((theirs,),) = peers.tflm(model.read_bytes(), [[x]])
    assert not np.allclose(theirs, circlet.Interpreter(model, "reference").run(x)[0])


@pytest.mark.parametrize(("option", "found"), [(0, []), (1, ["refused"]), (7, ["refused"])])
def test_an_ffts_type_option_must_name_its_inputs_type(option, found):
    node = OneOperator(
        "SignalRfft", [FLOATS], [result("float32", [1, 6])], custom=True, T=option, fft_length=4
    )
    assert kinds(node.model, "reference") == found
    assert wheel_agrees(node.model, [(node.inputs, node.run())], atol=1e-6) == (not found)


@pytest.mark.parametrize("is_initialized", [False, True])
@pytest.mark.parametrize("handle_shape", [[], [1]])
def test_a_variable_that_only_a_branch_assigns_has_no_memory(is_initialized, handle_shape):
    builder, ones = circlet.ModelBuilder(), np.ones(4, np.float32)
    main, branch = builder.subgraph(), builder.subgraph()
    x, handle, y = (
        main.input("x", "float32", [4]),
        main.tensor("resource", handle_shape),
        main.tensor("float32", [4]),
    )
    main.operator("VAR_HANDLE", [], [handle], shared_name="v")
    if is_initialized:
        main.operator("ASSIGN_VARIABLE", [handle, main.constant(ones)], [])
    condition = main.constant(np.array([True]))
    main.operator("IF", [condition, handle, x], [y], then_subgraph_index=1, else_subgraph_index=1)
    main.outputs(y)
    given = [branch.input("handle", "resource", handle_shape), branch.input("x", "float32", [4])]
    branch.operator("ASSIGN_VARIABLE", given, [])
    branch.operator("READ_VARIABLE", given[:1], [read := branch.tensor("float32", [4])])
    branch.outputs(read)
    model = builder.build("tflite")
    assert preflight(model, "reference").passed == wheel_agrees(model, [([ones], [ones])]) == is_initialized


@pytest.mark.parametrize("fault", [None, "zero point", "several containers", "runs its subgraph again"])
def test_variables_that_the_wheel_starts_otherwise(fault):
    builder, codes = circlet.ModelBuilder(), {"scale": 0.5, "zero_point": 3 * (fault == "zero point")}
    main, setup = builder.subgraph(), builder.subgraph()
    x, y = main.input("x", "int16", [4], **codes), main.tensor("int16", [4], **codes)

    def handle(graph, container):
        graph.operator(
            "VAR_HANDLE", [], [out := graph.tensor("resource", [])], shared_name="v", container=container
        )
        return out

    if fault != "zero point":
        ones = setup.constant(np.ones(4, np.int16), **codes)
        setup.operator(
            "ASSIGN_VARIABLE", [handle(setup, "other" * (fault == "several containers")), ones], []
        )
    main.operator("CALL_ONCE", [], [], init_subgraph_index=1)
    main.operator("READ_VARIABLE", [variable := handle(main, "")], [y])
    main.operator("ASSIGN_VARIABLE", [variable, x], [])
    if fault == "runs its subgraph again":
        main.operator("CALL_ONCE", [], [], init_subgraph_index=1)
    main.outputs(y)
    model, inputs = builder.build("tflite"), [np.int16([5, 6, 7, 8])]
    interpreter, findings = circlet.Interpreter(model, "reference"), preflight(model, "reference").findings
    assert wheel_agrees(model, [(inputs, interpreter.run(*inputs)) for _ in range(2)]) == (fault is None)
    assert [fault in finding.message for finding in findings] == [True] * (fault is not None)
