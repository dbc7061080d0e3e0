"""Written front ends compute what their peers do, on the host, in TFLite Micro and on a board."""

import math

import numpy as np
import pytest
import soundfile

from circlet import InputError, Interpreter, load
from circlet.workbench.front_ends.building import build_front_end
from circlet.workbench.front_ends.settings import settings_for
from circlet.workbench.inputs import ReadOptions, read_samples
from tests.support import corpus, peers
from tests.support.commands import call, identity
from tests.support.input_files import public, read, write_wav

WORDS = "down,go,left,no,off,on,right,stop,up,yes,silence,unknown"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def pcm():
    """Two words, silence, and noise both loud and faint."""
    rng = np.random.default_rng(0)
    words = [soundfile.read(public(f"speech/{word}.wav"), dtype="int16")[0] for word in ("yes", "no")]
    noise = [rng.integers(-level, level, 4000, np.int16) for level in (32767, 30)]
    return np.concatenate([*words, np.zeros(1600, np.int16), *noise])


def windows(pcm, settings):
    return [
        pcm[None, n : n + settings.window] for n in range(0, len(pcm) - settings.window + 1, settings.hop)
    ]


def features(pcm, settings, pal="native"):
    model = Interpreter(build_front_end(settings), pal=pal)
    return np.array([model.run(window)[0][0] for window in windows(pcm, settings)])


def as_tf_signal_documents(pcm, s):
    """stft, linear_to_mel_weight_matrix and mfccs_from_log_mel_spectrograms, in float64."""
    period = s.window if s.window % 2 == 0 else s.window - 1
    hann = [0.5 - 0.5 * math.cos(2 * math.pi * n / period) for n in range(s.window)]
    spectrum = np.abs(np.fft.rfft(np.concatenate(windows(pcm, s)) / 32768 * hann, s.fft)) ** s.power
    if s.kind == "spectrogram":
        return spectrum
    low, high, *bins = (
        1127 * math.log(1 + f / 700) for f in (s.low, s.high, *np.linspace(0, s.rate / 2, s.fft // 2 + 1))
    )
    edges = np.linspace(low, high, s.channels + 2)
    triangles = [np.interp(bins[1:], edges[c : c + 3], [0, 1, 0]) for c in range(s.channels)]
    logs = np.log(spectrum[:, 1:] @ np.transpose(triangles) + s.log_offset)
    if s.kind == "log-mel":
        return logs
    # The DCT-II, as the Fourier transform of the mirrored sequence.
    mirrored = np.fft.rfft(np.hstack([logs, logs[:, ::-1]]))[:, : s.coefficients]
    return (mirrored * np.exp(-0.5j * np.pi * np.arange(s.coefficients) / s.channels)).real / math.sqrt(
        2 * s.channels
    )


def from_pymicro_features(pcm):
    peers.require("pymicro_features")
    from pymicro_features import MicroFrontend

    peer = MicroFrontend()
    frames = [peer.process_samples(chunk.tobytes()).features for chunk in pcm.reshape(-1, 160)]
    return np.float32([frame for frame in frames if frame])


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("spectrogram", {"window": 255, "hop": 128}),
        ("spectrogram", {"window": 400, "fft": 400, "power": 2}),
        ("log-mel", {"window": 1024, "channels": 64, "low": 0, "high": 8000, "power": 2, "log_offset": 1e-3}),
        ("mfcc", {"rate": 8000, "window": 256, "high": 3800, "channels": 26}),
        ("mlperf-kws", {}),
    ],
)
def test_float_features_are_those_of_tf_signal(pcm, name, changes):
    settings = settings_for(name, **changes)
    # A float32 FFT errs by 1e-7 of its largest bin, which the logarithm of a faint one magnifies.
    np.testing.assert_allclose(
        features(pcm, settings), as_tf_signal_documents(pcm, settings), rtol=1e-5, atol=5e-4
    )


def test_the_microfrontend_is_pymicro_features_to_the_bit(pcm):
    np.testing.assert_array_equal(
        features(pcm, settings_for("microfrontend")), from_pymicro_features(pcm), strict=True
    )


def test_a_voice_detector_gets_the_codes_that_esphome_gives_it(pcm):
    units = np.rint(from_pymicro_features(pcm) * 25.6).astype(int)
    codes = np.clip((units * 256 + 333) // 666 - 128, -128, 127)
    options = ReadOptions(front_end=build_front_end(settings_for("microwakeword")))
    found = np.reshape(
        list(read_samples(Interpreter(public("vad")), write_wav("a.wav", pcm), options)), (-1, 40)
    )
    np.testing.assert_array_equal(found, codes[: len(codes) // 3 * 3])


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("mlperf-kws", {}),
        ("microwakeword", {}),
        ("microfrontend", {"window": 200, "channels": 70, "no_pcan": True}),
    ],
)
def test_tflite_micro_runs_them_alike(pcm, name, changes):
    peers.require("tflite_micro")
    from tflite_micro.python.tflite_micro import runtime

    settings, expected = settings_for(name, **changes), []
    peer = runtime.Interpreter.from_bytes(build_front_end(settings), arena_size=2**16)
    for window in windows(pcm, settings):
        peer.set_input(window, 0)
        peer.invoke()
        expected.append(peer.get_output(0)[0].copy())
    # Only float sums, which the two take in different orders, may differ.
    np.testing.assert_allclose(features(pcm, settings), expected, atol=1e-4 * (settings.kind == "mfcc"))


@pytest.mark.parametrize("name", ["mlperf-kws", "microwakeword"])
def test_they_run_on_an_emulated_board(pcm, name):
    pytest.importorskip("unicorn")
    settings, word = settings_for(name), pcm[7000:9000]
    np.testing.assert_allclose(features(word, settings, "cortex-m4"), features(word, settings), atol=1e-4)


def test_mlperfs_keyword_spotter_scores_words_as_with_its_training_features(capsys):
    path = corpus.case("tinyml/kws_ref_model").model_path
    assert call(capsys, "front-end", "mlperf-kws", "-o", "mfcc.tflite").status == 0
    model, training = Interpreter(path), {"hop": 320, "low": 20, "high": 4000, "coefficients": 10}
    for word in ("yes", "no"):
        sound = public(f"speech/{word}.wav")
        mfccs = as_tf_signal_documents(
            soundfile.read(sound, dtype="int16")[0], settings_for("mfcc", **training)
        )
        scores = model.run(model.inputs[0].quantize(mfccs.reshape(1, 49, 10, 1)))[0]
        ran = call(
            capsys,
            "run",
            path,
            sound,
            "--front-end",
            "mfcc.tflite",
            "--top",
            2,
            "--labels",
            WORDS,
            "-o",
            "y.npy",
        )
        np.testing.assert_array_equal(np.load("y.npy"), scores)
        assert word in ran.out.split()  # with its training features, the model itself ranks "no" after "go"


def test_a_front_end_states_its_rate_and_hop():
    pytest.importorskip("soxr")
    front_end = build_front_end(settings_for("spectrogram", rate=8000, window=8, hop=4))
    model, sound = identity(shape=(1, 5)), write_wav("a.wav", np.arange(80), 16000)
    assert len(read(model, sound, front_end=front_end)) == 9
    assert len(read(model, sound, front_end=front_end, hop=8)) == 5
    with pytest.raises(InputError, match="written for 8,000 Hz"):
        read(model, sound, front_end=front_end, rate=16000)


def test_the_command_writes_either_format_and_says_what_it_chose(capsys):
    written = call(
        capsys, "front-end", "log-mel", "--window", 400, "--channels", 32, "-o", "a.circle", "--json"
    ).json
    assert (written["fft"], written["features"], load("a.circle").format) == (512, 32, "circle")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mel", "there are: spectrogram"),
        ("spectrogram --channels 3", "--channels would have no effect"),
        ("microwakeword --fft 1024", "--fft would have no effect"),
        ("log-mel --rate 8000", "--high must be at most half"),
        ("log-mel --low 100 --high 101", "no bin"),
        ("log-mel --log-offset 0", "--log-offset must be above 0"),
        ("mfcc --coefficients 41", "from 1 to --channels"),
        ("mfcc --fft 256", "from --window"),
        ("mfcc --fft 490", "prime factor"),
        ("microfrontend --high 8000", "below half"),
        ("microfrontend --window 16", "from 33"),
    ],
)
def test_settings_that_cannot_hold_are_refused(capsys, words, message):
    refused = call(capsys, "front-end", *words.split(), "-o", "a.tflite")
    assert (refused.status, message in refused.err) == (2, True), refused.err
