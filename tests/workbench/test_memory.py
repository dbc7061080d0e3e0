"""Memory reports, and written plans as the tflite-micro wheel follows them."""

import numpy as np
import pytest
from hypothesis import given

import circlet
from circlet.workbench.inspection import inspect_model
from circlet.workbench.memory import State, plan_memory, with_offline_plan
from circlet.workbench.preflight import preflight
from circlet.workbench.tflite_micro import offline_plan
from tests.support import commands, corpus, peers
from tests.support.commands import MODELS, call
from tests.support.firmware_nets import random_firmware_net
from tests.support.models import OneOperator, assert_same, const, feed, random_feed, result, rngs
from tests.support.networks import random_network
from tests.support.tflm_arena import wheel_arenas

FRONT = MODELS / "mobilenet_front.tflite"
ON_THE_WHEEL = [
    case
    for case in corpus.cases()
    if case.model_path.suffix == ".tflite"
    and not case.refuse
    and case.oracle.startswith("tflite-micro")
    and "static" not in case.oracle
]


def int8_sum():
    inputs = [random_feed(np.random.default_rng(0), "int8", [32]) for _ in "ab"]
    return OneOperator("ADD", inputs, [result("int8", [32], scale=1)]).model


@pytest.mark.parametrize("case", ON_THE_WHEEL, ids=str)
def test_the_wheel_gives_the_same_outputs_with_a_written_plan(case):
    steps = [inputs for inputs, _ in case.steps]
    for planned in {with_offline_plan(case.model_path, kernels) for kernels in ("any", "cmsis-nn")}:
        assert not any("plan" in finding.message for finding in preflight(planned, "reference").findings)
        for found, (_, expected) in zip(peers.tflm(planned, steps), case.steps, strict=True):
            assert_same(found, expected, case.atol, case.rtol)


def test_the_wheel_needs_the_sizes_that_are_reported(tmp_path):
    cases = [case for case in ON_THE_WHEEL if not case.name.startswith("tflm-int16")]
    models = [m for case in cases for m in (case.model_path.read_bytes(), with_offline_plan(case.model_path))]
    heads = [arena.head for arena in wheel_arenas(models, tmp_path)]
    for case, default, planned in zip(cases, heads[::2], heads[1::2], strict=True):
        plan = plan_memory(case.model_path)
        assert plan.size <= planned <= default, case
        assert (default, planned) == (plan.tflite_micro.default_size, plan.tflite_micro.planned_size), case


def test_the_headline_is_what_the_file_gets_as_it_is(capsys):
    for command in ("plan", "inspect", "preflight"):
        report = call(capsys, command, FRONT, "--json").json
        assert (
            report["arena_bytes"]
            == report["arenas"][0]["size"]
            > report["arenas"][0]["activations"]
            == 73_728
        )
        assert f"{report['arena_bytes']:,}" in call(capsys, command, FRONT).out
    assert "55,296" not in call(capsys, "inspect", FRONT).out


def test_no_gain_is_promised_that_scratch_memory_takes_back(capsys, tmp_path):
    model = corpus.case("tinyml/audio_preprocessor_int8").model_path
    shown = call(capsys, "plan", model, "-o", tmp_path / "planned.tflite")
    assert "less" not in shown.out
    assert (tmp_path / "planned.tflite").read_bytes() == model.read_bytes()


@given(rng=rngs)
def test_a_written_plan_grows_no_builds_arena(rng):
    model, _ = random_firmware_net(rng)
    planned = with_offline_plan(model)
    assert preflight(planned).findings == preflight(model).findings
    for target in ("host", "cortex-m0", "cortex-m4", "cortex-m55", "esp32-s3"):
        assert (
            inspect_model(planned, target=target).arena_bytes
            <= inspect_model(model, target=target).arena_bytes
        )


def test_a_better_plan_in_the_file_is_kept_and_a_stale_one_replaced():
    shared = with_offline_plan(int8_sum(), "cmsis-nn")
    assert with_offline_plan(shared, "any") == shared
    stale = circlet.schema.with_metadata(circlet.load(shared), offline_plan.METADATA_NAME, bytes(12))
    assert not offline_plan.is_stale(circlet.load(with_offline_plan(stale)))


def test_a_plan_from_before_the_tensors_grew_is_found_and_replaced():
    def mixer(size):
        weights = const(np.random.default_rng(0).normal(size=(size, size)).astype(np.float32))
        x = feed(np.arange(size, dtype=np.float32)[None])
        return OneOperator("FULLY_CONNECTED", [x, weights], [result("float32", [1, size])])

    node, name = mixer(16), offline_plan.METADATA_NAME
    small = circlet.load(mixer(4).model)
    ends = [offline_plan.TensorId(0, i) for i in (*small.subgraphs[0].inputs, *small.subgraphs[0].outputs)]
    plan = circlet.load(offline_plan.encode(small, dict(zip(ends, (0, 16), strict=True))))
    assert preflight(plan).passed
    grown = circlet.schema.with_metadata(circlet.load(node.model), name, bytes(plan.metadata[name]))
    for model, is_right in ((grown, False), (with_offline_plan(grown), True)):
        ((theirs,),) = peers.tflm(model, [node.inputs])
        assert preflight(model).passed == np.allclose(theirs, node.run()[0], atol=1e-4) == is_right


def test_the_lower_bound_is_not_above_the_plan_of_an_npus_compiler():
    plan = plan_memory(corpus.case("tinyml/person_detect_vela").model_path)
    assert plan.lower_bound <= plan.size == plan.carried_size == plan.arenas[0].activations


@given(rng=rngs)
def test_written_plans_keep_the_outputs_of_random_networks(rng):
    model, steps = random_network(rng), [[rng.uniform(-1, 1, (2, 12)).astype(np.float32)] for _ in range(2)]
    for found, expected in zip(
        *(peers.tflm(m, steps) for m in (with_offline_plan(model), model)), strict=True
    ):
        assert_same(found, expected)


BINARY = {
    "ADD",
    "ADD_N",
    "DIV",
    "FLOOR_DIV",
    "FLOOR_MOD",
    "LOGICAL_AND",
    "LOGICAL_OR",
    "MAXIMUM",
    "MINIMUM",
    "MUL",
}
BINARY |= {"PRELU", "SQUARED_DIFFERENCE", "SUB"}


@pytest.mark.parametrize("name", sorted(offline_plan._SHARING - {"RESHAPE", "EXPAND_DIMS"}))
def test_each_operator_that_may_share_does_work_in_place_on_the_wheel(name):
    rng, shape = np.random.default_rng(0), (3, 37)
    type = "bool" if name.startswith("LOGICAL") else "int8" if name == "QUANTIZE" else "float32"
    inputs = [random_feed(rng, type, shape, low=1) for _ in range(1 + (name in BINARY))]
    node = OneOperator(name, inputs, [result(type, shape, **({"scale": 0.1} if type == "int8" else {}))])
    planned = with_offline_plan(node.model, "cmsis-nn")
    assert plan_memory(planned).carried_size == len(inputs) * (448 if type == "float32" else 112)
    assert_same(peers.tflm(planned, [node.inputs])[0], node.peer_outputs("tflm"))


def test_a_node_that_may_reach_a_vendors_library_shares_only_on_request():
    model = int8_sum()
    assert [plan_memory(model, kernels).tflite_micro.planned_size for kernels in ("any", "cmsis-nn")] == [
        96,
        64,
    ]
    assert plan_memory(with_offline_plan(model)).carried_size is None


def test_state_is_listed_apart_and_survives_a_plan():
    plan = plan_memory(commands.accumulator())
    assert (plan.state, plan.size) == ((State("total", 4),), 32)
    steps = [[np.float32([[value]])] for value in (1, 2, 3)]
    assert np.ravel(peers.tflm(with_offline_plan(commands.accumulator()), steps)).tolist() == [0, 1, 3]
    assert plan_memory(corpus.case("tinyml/trained_lstm").model_path).state_size == 2 * 20 * 4


def test_a_plan_is_refused_where_it_would_be_ignored_or_do_harm():
    with pytest.raises(circlet.UnsupportedError, match="Vela"):
        with_offline_plan(corpus.case("tinyml/person_detect_vela").model_path)


def test_the_command_writes_a_plan_and_a_picture(capsys, tmp_path):
    planned, picture = tmp_path / "planned.tflite", tmp_path / "arena.png"
    report = call(capsys, "plan", FRONT, "-o", planned, "--plot", picture, "--json").json
    arenas = wheel_arenas([FRONT.read_bytes(), planned.read_bytes()], tmp_path)
    assert [arena.head for arena in arenas] == [73_728, 55_296]
    assert (report["size"], report["lower_bound"], report["peak"]["node"]) == (55_296, 55_296, 2)
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert "carries a plan of 55,296 bytes" in call(capsys, "plan", planned, "--all").out


def test_the_command_leaves_its_input_alone_and_writes_nothing_when_it_fails(capsys, tmp_path):
    model = tmp_path / "model.tflite"
    model.write_bytes(FRONT.read_bytes())
    assert call(capsys, "plan", model, "-o", model).status == 2
    assert (
        call(capsys, "plan", model, "-o", tmp_path / "out.tflite", "--plot", tmp_path / "a.doc").status == 2
    )
    assert (list(tmp_path.iterdir()), model.read_bytes()) == ([model], FRONT.read_bytes())


def test_hostile_names_stay_text_in_tables_and_pictures(capsys, tmp_path):
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    out = graph.tensor("float32", [4], name="\x1b[2J\nname")
    graph.custom("$\\frac{$ \u6f22\x1b", [graph.input("x", "float32", [4])], [out])
    graph.outputs(out)
    (model := tmp_path / "model.tflite").write_bytes(builder.build())
    for words in (["plan", model, "--plot", tmp_path / "arena.svg"], ["inspect", model]):
        shown = call(capsys, *words)
        assert shown.status == 0
        assert "\x1b" not in shown.out + shown.err


def test_a_binary_model_never_replaces_firmwares_source(capsys, tmp_path):
    (source := tmp_path / "model_data.cc").write_text("// mine")
    assert (call(capsys, "plan", FRONT, "-o", source).status, source.read_text()) == (2, "// mine")
