"""Firmware that pushes sound gets the scores that `circlet run` gives for the same sound."""

import numpy as np
import pytest
import soundfile

import circlet
from tests.support import commands, corpus
from tests.support.commands import call
from tests.support.devices import EVERYTHING, run_on_host
from tests.support.toolchains import SANITIZERS

MAIN = """
    #include <stdio.h>
    #include <string.h>
    #include "net.h"
    static uint8_t arena[NET_ARENA_BYTES] __attribute__((aligned(16)));
    static uint8_t state[NET_STATE_BYTES] __attribute__((aligned(16)));
    static int16_t sound[1 << 16];
    int main(void) {
        const size_t length = fread(sound, 2, 1 << 16, stdin), sizes[] = {1, 0, 7, 4099, 160, 2};
        memset(state, 0x55, sizeof state);
        for (int pass = 0; pass < 2; pass++) { /* the first, cut short, must leave no trace */
            const int16_t *pcm = sound, *end = sound + (pass ? length : length / 2 + 1);
            net_reset(state);
            for (int turn = 0; pcm < end; turn++) {
                size_t count = sizes[turn % 6] < (size_t)(end - pcm) ? sizes[turn % 6] : (size_t)(end - pcm);
                int status;
                while ((status = net_push(arena, state, &pcm, &count)) > 0) {
                    for (int i = 0; i < NET_SCORES && pass; i++) {
                        printf("%d %a ", (int)(pcm - sound), net_score(arena, i));
                    }
                    memset(arena, 0x55, sizeof arena);
                }
                if (status < 0) return printf("%d", status) < 0;
                memset(arena, 0xAA, sizeof arena);
            }
        }
    }
"""
TARGETS = ["host", "portable"]


def on_device(folder, compiled, pcm):
    """When each score came, in samples, and its value."""
    words = run_on_host(
        folder, MAIN, compiled, options=SANITIZERS * (compiled.emit == "c"), given=pcm.tobytes()
    )
    return np.array(words[::2], int), np.array([float.fromhex(word) for word in words[1::2]], np.float32)


def on_host(capsys, folder, model, pcm, **settings):
    soundfile.write(folder / "sound.wav", pcm, 16000, "PCM_16")
    flags = [f"--{k.replace('_', '-')}" + f"={v}" * (v is not True) for k, v in settings.items()]
    words = ["run", model, folder / "sound.wav", "--pal", "reference", "-o", folder / "out.npy", *flags]
    assert (done := call(capsys, *words)).status == 0, done.err
    return circlet.Interpreter(model, "reference").outputs[0].dequantize(np.load(folder / "out.npy"))


def spoken():
    folder = corpus.case("public/vad").path.parent / "speech"
    return np.concatenate(
        [soundfile.read(folder / f"{word}.wav", dtype="int16")[0] for word in ("yes", "no")]
    )


def saved(path, model):
    path.write_bytes(model)
    return path


@pytest.mark.parametrize(
    ("case", "front_end", "settings", "target"),
    [
        (case, front_end, settings, target)
        for case, front_end, settings, targets in [
            ("tinyml/micro_speech_quantized", None, {"hop": 320}, ["portable"]),
            ("public/vad", "microwakeword", {}, TARGETS),
            ("tinyml/kws_ref_model", "mlperf-kws", {"stack": True}, ["host"]),
        ]
        for target in (TARGETS if EVERYTHING else targets)
    ],
)
def test_published_models_score_as_on_the_host(capsys, tmp_path, case, front_end, settings, target):
    model, pcm, path = corpus.case(case).model_path, spoken(), tmp_path / "front.tflite"
    if front_end:
        assert call(capsys, "front-end", front_end, "-o", path).status == 0
    else:
        path = corpus.case("tinyml/audio_preprocessor_int8").model_path
    _, found = on_device(tmp_path, circlet.compile_model(model, target, front_end=path, **settings), pcm)
    expected = on_host(capsys, tmp_path, model, pcm, front_end=path, **settings)
    assert expected.max() > 0.5
    np.testing.assert_array_equal(found, expected.ravel())


@pytest.mark.parametrize(
    ("sound", "features", "hop", "stack", "target"),
    [
        ({"type": "float32"}, {"type": "float32"}, 1, False, "host"),
        ({"type": "float32"}, {"type": "int8", "scale": 0.006, "zero_point": 3}, 5, False, "portable"),
        ({"type": "int8", "scale": 0.008}, {"type": "int16", "scale": 0.001}, 2, True, "portable"),
        ({"type": "int16"}, {"type": "int16", "scale": 0.5}, 3, False, "host"),
    ],
)
def test_windows_frames_and_types_are_the_hosts(capsys, tmp_path, sound, features, hop, stack, target):
    """Both models are identities, and a hop may be longer than a window."""
    front_end = saved(tmp_path / "front.circle", commands.identity(shape=(3,), **sound))
    model = saved(tmp_path / "model.circle", commands.identity(shape=(1, 9), **features))
    pcm = np.random.default_rng(0).integers(-(2**15), 2**15, 101).astype(np.int16)
    settings = {"front_end": front_end, "hop": hop} | ({"stack": True} if stack else {})
    times, found = on_device(tmp_path, circlet.compile_model(model, target, scores="0", **settings), pcm)
    np.testing.assert_array_equal(found, on_host(capsys, tmp_path, model, pcm, **settings).ravel())
    assert list(times[::9]) == list(range(3 + 2 * hop, 102, hop * (3 if stack else 1)))


@pytest.mark.parametrize(
    "features", [{"type": "float32"}, {"type": "int8", "scale": 2**-7, "zero_point": -9}]
)
def test_the_average_is_the_hosts(capsys, tmp_path, features):
    front_end = saved(tmp_path / "front.circle", commands.identity(shape=(3,)))
    model = saved(tmp_path / "model.circle", commands.identity(**features))
    pcm = np.random.default_rng(0).integers(-(2**15), 2**15, 60).astype(np.int16)
    compiled = circlet.compile_model(model, "host", front_end=front_end, hop=3, scores="0", average=5)
    _, found = on_device(tmp_path, compiled, pcm)
    soundfile.write(tmp_path / "sound.wav", pcm, 16000, "PCM_16")
    flags = ["--front-end", front_end, "--hop", 3, "--scores", 0, "--average", 5, "--top", 3, "--json"]
    samples = call(capsys, "run", model, tmp_path / "sound.wav", *flags).json["samples"]
    expected = [
        score
        for s in samples
        for _, score in sorted(zip(s["top"]["classes"], s["top"]["scores"], strict=True))
    ]
    # Sums of floats round on the device, while those of codes are exact.
    np.testing.assert_allclose(
        found, np.float32(expected), rtol=0, atol=2e-7 * (features["type"] == "float32")
    )


def test_whole_numbers_may_be_declared_real(capsys, tmp_path):
    front_end = saved(tmp_path / "front.circle", commands.identity("int16", (3,)))
    model, pcm = saved(tmp_path / "model.circle", commands.identity()), np.int16([-32768, 5, 32767] * 2)
    settings = {"front_end": front_end, "hop": 3, "values": "real"}
    _, found = on_device(tmp_path, circlet.compile_model(model, "host", scores="0", **settings), pcm)
    np.testing.assert_array_equal(found, on_host(capsys, tmp_path, model, pcm, **settings).ravel())


def test_the_arena_budget_holds_for_the_front_end_too():
    settings = {"front_end": commands.dense_chain([400, 3]), "hop": 400}
    with pytest.raises(circlet.LimitError, match="over its budget of 1,600 bytes"):
        circlet.compile_model(commands.affine(), "portable", arena_budget=1600, **settings)
    assert (
        circlet.compile_model(commands.affine(), "portable", arena_budget=4000, **settings).arena_bytes > 1600
    )


def test_a_flash_budget_shortens_the_front_end_too():
    settings = {"front_end": commands.dense_chain([64, 3]), "hop": 64}
    usual = circlet.compile_model(commands.identity(), "cortex-m4", **settings).flash_bytes
    alone = commands.dense_chain([64, 3])
    with pytest.raises(circlet.LimitError) as least:
        circlet.compile_model(alone, "cortex-m4", flash_budget=0)
    saved_bytes = circlet.compile_model(alone, "cortex-m4").flash_bytes - least.value.smallest.flash_bytes
    assert saved_bytes > 0
    circlet.compile_model(commands.identity(), "cortex-m4", flash_budget=usual - saved_bytes, **settings)


@pytest.mark.parametrize(
    ("sound", "features", "message"),
    [
        ({}, {}, "--values codes would have no effect"),
        ({"type": "int8", "scale": 2**-7}, {"type": "int8", "scale": 2**-6}, "no sure meaning"),
    ],
)
def test_codes_are_refused_where_the_host_refuses_them(capsys, tmp_path, sound, features, message):
    front_end = saved(tmp_path / "front.circle", commands.identity(shape=(3,), **sound))
    model = saved(tmp_path / "model.circle", commands.identity(**features))
    soundfile.write(tmp_path / "sound.wav", np.int16([9000, -300, 5]), 16000, "PCM_16")
    flags = ["--front-end", front_end, "--hop", 3, "--values", "codes"]
    assert call(capsys, "run", model, tmp_path / "sound.wav", *flags).status == 2
    assert message in call(capsys, "compile", model, "--target", "host", "-o", tmp_path, *flags).err


def test_a_failure_in_the_front_end_comes_back_as_its_code(tmp_path):
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    picked, table = graph.tensor("float32", [3]), graph.constant(np.ones(4, np.float32))
    graph.operator("GATHER", [table, graph.input("pcm", "int16", [3])], [picked])
    graph.outputs(picked)
    compiled = circlet.compile_model(commands.affine(), "host", front_end=builder.build(), hop=3, scores="0")
    assert run_on_host(tmp_path, MAIN, compiled, given=np.int16([0, 9, 0] * 4).tobytes()) == ["-1"]
    assert b"1: the front end's node 0 (GATHER)" in compiled.files["net.h"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hop": 3}, "need --front-end"),
        ({"front_end": commands.identity(shape=(3,))}, "needs --hop"),
        ({"front_end": commands.identity(shape=(2,)), "hop": 1}, "do not stack"),
        ({"front_end": commands.identity("int16", (3,)), "hop": 1}, "int16 with no scale"),
        ({"front_end": commands.nonzero(), "hop": 1, "values": "real"}, r"the front end: node 0 \(WHERE\)"),
        ({"front_end": commands.identity(shape=(3,)), "hop": 2**40}, "can address"),
        ({"front_end": commands.identity(shape=(3,)), "hop": 1, "shapes": {0: (2, 3)}}, "stored shape"),
        ({"average": 0}, "from 1 to"),
        ({"average": 2, "scores": "0", "shapes": {0: (2, 3)}}, "one row of scores"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(circlet.CircletError, match=message):
        circlet.compile_model(commands.affine(signature=[-1, 3]), "cortex-m4", **settings)
