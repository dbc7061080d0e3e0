"""Sound, in the length, channels and loudness that an input takes."""

import sys

import numpy as np
import pytest
import soundfile

from circlet import InputError
from tests.support import corpus
from tests.support.commands import identity
from tests.support.input_files import HALVES, read, samples, write_wav


def test_sound_suits_the_input_type():
    pcm = np.array([0, 16384, -32768, 32767])
    write_wav("a.wav", pcm)
    assert read(identity("int16", (1, 4)), "a.wav").tolist() == [[pcm.tolist()]]
    assert read(identity("float32", (1, 4, 1)), "a.wav").ravel().tolist() == (pcm / 32768).tolist()
    assert read(identity("int8", (4,), scale=1 / 128), "a.wav").tolist() == [[0, 64, -128, 127]]
    with pytest.raises(InputError, match="--values"):
        read(identity("int8", (4,), **HALVES), "a.wav")


def test_sound_is_cut_padded_or_mixed():
    model, stereo = identity("int16", (1, 3)), np.array([[0, 2], [4, 6], [8, 10]])
    write_wav("long.wav", np.arange(7))
    with pytest.raises(InputError, match=r"--stack.*--resize crop"):
        read(model, "long.wav")
    with pytest.raises(InputError, match="spectrogram"):
        read(identity(shape=(1, 2, 3)), "long.wav", resize="crop")
    assert read(model, "long.wav", stack=True).tolist() == [[[0, 1, 2]], [[3, 4, 5]]]
    assert read(model, "long.wav", write_wav("short.wav", np.array([5])), resize="crop").tolist() == [
        [[0, 1, 2]],
        [[5, 0, 0]],
    ]
    assert read(model, write_wav("two.wav", stereo)).tolist() == [[[1, 5, 9]]]
    assert read(identity("int16", (1, 3, 2)), "two.wav").tolist() == [[stereo.tolist()]]
    assert read(identity("int16", (1, 2, 3)), "two.wav").tolist() == [[stereo.T.tolist()]]


def test_sound_beyond_full_scale_is_counted():
    soundfile.write("a.wav", [0.5, 1.0, 1.5, -2], 16000, "FLOAT")
    found = samples(identity("int16", (4,)), "a.wav")
    assert [x.tolist() for (x,) in found] == [[16384, 32767, 32767, -32768]]
    assert "clipped 2 value" in found.notes()[-1]


@pytest.mark.parametrize(
    "options", [{}, {"stack": True, "values": "real"}, {"resize": "crop", "values": "codes"}]
)
def test_no_flag_feeds_a_waveform_to_a_model_of_spectrograms(options):
    model = corpus.case("tinyml/micro_speech_quantized").model_path
    with pytest.raises(InputError, match="spectrogram, not sound"):
        read(model, write_wav("a.wav", np.arange(16000)), **options)


def test_a_hop_slides_the_window():
    found = samples(identity("int16", (1, 3)), write_wav("a.wav", np.arange(8), rate=10), hop=2)
    assert [x.tolist() for (x,) in found] == [[[0, 1, 2]], [[2, 3, 4]], [[4, 5, 6]]]
    assert [found.origin(n).seconds for n in range(3)] == [0.3, 0.5, 0.7]
    assert any("left out the end" in note for note in found.notes())


def test_sound_is_resampled_and_a_note_gives_its_rate():
    pytest.importorskip("soxr")

    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate) / 2

    model = identity(shape=(32000,))
    found = samples(model, write_wav("a.wav", np.rint(tone(44100) * 32768), 44100), rate=16000)
    ((resampled,),) = found
    # The filter rings where the tone starts and stops.
    np.testing.assert_allclose(resampled[200:-200], tone(16000)[200:-200], atol=1e-4)
    assert "from 44,100 Hz to 16,000 Hz" in found.notes()[0]
    assert "at 44,100 Hz" in samples(model, "a.wav", stack=True).notes()[0]
    with pytest.raises(InputError, match=r"b\.wav.* at 16,000 Hz, but an earlier file is at 44,100 Hz"):
        read(model, "a.wav", write_wav("b.wav", np.zeros(32000)), stack=True)


def test_a_name_may_have_an_accent():
    assert read(identity("int16", (2,)), write_wav("café 音.wav", np.arange(2))).tolist() == [[0, 1]]


def test_without_soxr_only_resampling_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "soxr", None)
    model, sound = identity("int16", (2,)), write_wav("a.wav", np.arange(2), 8000)
    assert read(model, sound).tolist() == [[0, 1]]
    with pytest.raises(InputError, match=r"needs the package soxr.* at 16,000 Hz"):
        read(model, sound, rate=16000, stack=True)


def test_sound_that_would_mostly_clip_is_refused():
    soundfile.write("a.wav", [100.0, -3000, 0, 0.5], 16000, "FLOAT")
    with pytest.raises(InputError, match="beyond -1 to 1"):
        read(identity("int16", (4,)), "a.wav")


def test_each_recording_is_scaled_to_its_own_peak_on_request():
    files = write_wav("a.wav", np.array([100, -400])), write_wav("silent.wav", np.zeros(2))
    assert read(identity(shape=(2,)), *files, full_scale=True).tolist() == [[0.25, -1], [0, 0]]
