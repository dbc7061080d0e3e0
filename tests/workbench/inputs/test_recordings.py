"""Sound in an array is the same as in a WAV file."""

import numpy as np
import pytest
import soundfile

from circlet import InputError
from circlet.workbench.front_ends.building import build_front_end
from circlet.workbench.front_ends.settings import settings_for
from tests.support import corpus
from tests.support.commands import identity
from tests.support.input_files import public, read, samples, write


@pytest.fixture
def pcm():
    return soundfile.read(public("speech/yes.wav"), dtype="int16")[0]


def c_array(pcm, type="int16_t"):
    return write("yes.cc", f"alignas(16) const {type} g_yes[] = {{{','.join(map(str, pcm))}}};")


def test_an_array_goes_through_a_front_end(pcm):
    model = corpus.case("tinyml/micro_speech_quantized").model_path
    options = {"front_end": corpus.case("tinyml/audio_preprocessor_int8").model_path, "hop": 320}
    expected = read(model, public("speech/yes.wav"), **options)
    pcm.tofile("yes.raw")
    for source, more in ((c_array(pcm), {}), (pcm / 32768, {}), ("yes.raw", {"raw_type": "int16"})):
        np.testing.assert_array_equal(read(model, source, **options, **more), expected)
    assert "as sound at 16,000 Hz" in samples(model, "yes.cc", **options).notes()[0]
    with pytest.raises(InputError, match="beyond -1 to 1"):
        read(model, np.float32(pcm), **options)
    with pytest.raises(InputError, match=r"--front-end.* no effect"):
        read(model, c_array(pcm, "int"), **options)


def test_16_bit_samples_are_scaled_for_a_model_that_takes_sound(pcm):
    found = read(public("yamnet_audio_classifier_with_metadata"), c_array(pcm), resize="crop")
    np.testing.assert_array_equal(found[0], pcm[:15600] / 32768)


def test_a_rate_says_that_an_array_is_sound():
    model, source = identity(shape=(2,)), c_array([0, 16384, -8192])
    assert read(model, source, hop=1).tolist() == [[0, 16384], [16384, -8192]]
    found = samples(model, source, hop=1, rate=10)
    assert [x.tolist() for (x,) in found] == [[0, 0.5], [0.5, -0.25]]
    assert found.origin(1).seconds == 0.3


def test_padding_a_short_clip_cuts_no_stream(pcm):
    options = {"front_end": build_front_end(settings_for("microwakeword")), "resize": "crop"}
    # Windows of 480 samples, 160 apart, and three of them in each input.
    assert len(read(public("vad"), pcm, **options)) == (1 + (16000 - 480) // 160) // 3
    assert len(read(public("vad"), pcm[:100], **options)) == 1


def test_cropping_says_what_it_cuts_and_makes_no_silence_of_nothing(pcm):
    model = identity(shape=(1, 4000))
    assert "end of a recording (0.75 s)" in " ".join(samples(model, pcm, rate=16000, resize="crop").notes())
    soundfile.write("empty.wav", pcm[:0], 16000)
    with pytest.raises(InputError, match="holds no sound"):
        read(model, "empty.wav", resize="crop")


def test_features_that_mostly_clip_are_refused(pcm):
    front_end = build_front_end(settings_for("log-mel"))  # mostly below 0, where the model takes 0 to 26
    with pytest.raises(InputError, match=r"would clip.*--front-end"):
        read(public("vad"), pcm, front_end=front_end)
    assert read(public("vad"), pcm, front_end=front_end, values="real").min() == -128
