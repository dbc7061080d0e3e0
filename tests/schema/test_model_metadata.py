"""Metadata as published models carry it, and what the commands make of it."""

import dataclasses
import zipfile

import numpy as np
import pytest
from PIL import Image

import circlet
from circlet.schema.model_metadata import ENTRY, read_metadata
from tests.support.commands import call
from tests.support.input_files import PIXELS, photograph, public, read, samples, write_wav

MOBILENET, YAMNET = "mobilenet_v1_0.25_224_1_metadata_1", "yamnet_audio_classifier_with_metadata"


def test_published_models_give_their_normalization_rate_and_labels():
    image, sound = (read_metadata(circlet.load(public(name))) for name in (MOBILENET, YAMNET))
    assert (image.inputs[0].mean, image.inputs[0].std) == ((127.5,), (127.5,))
    assert sound.inputs[0].sample_rate == 16000
    for metadata, name in ((image, MOBILENET), (sound, YAMNET)):
        with zipfile.ZipFile(public(name)) as archive:
            assert (
                list(metadata.outputs[0].labels) == archive.read(archive.namelist()[0]).decode().splitlines()
            )


def test_pixels_are_normalized_by_it_unless_a_flag_says_otherwise(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    for source in (path, pixels):
        found = samples(public(MOBILENET), source)
        np.testing.assert_allclose(next(iter(found))[0][0], pixels / 127.5 - 1, atol=1e-7)
        assert "mean 127.5 and std 127.5, from the model's metadata" in found.notes()[0]
    np.testing.assert_allclose(
        read(public(MOBILENET), path, pixel_range=(0, 1))[0, 0], pixels / 255, atol=1e-7
    )
    np.testing.assert_allclose(read(public(MOBILENET), path, mean=[0])[0, 0], pixels / 127.5, atol=1e-7)
    with pytest.raises(circlet.InputError, match="need --pixel-range"):
        read(public(MOBILENET), path, mean=[0.485], std=[0.229])
    Image.fromarray(pixels[:128, :128]).save(path)
    np.testing.assert_array_equal(read(public("mobilenet_v1_0.25_128_quant"), path)[0, 0], pixels[:128, :128])


def test_sound_is_resampled_to_its_rate(tmp_path):
    found = samples(public(YAMNET), write_wav(str(tmp_path / "a.wav"), np.zeros(7800), 8000))
    assert "from 8,000 Hz to 16,000 Hz, as the model's metadata asks" in found.notes()[0]
    assert len(list(found)) == 1


def test_run_names_the_best_class(capsys):
    assert "calls 'Speech'" in call(capsys, "run", public(YAMNET), public("speech"), "--resize", "crop").out


def test_inspect_shows_it(capsys):
    assert "input 0: mean 127.5, std 127.5" in call(capsys, "inspect", public(MOBILENET)).out
    assert (
        call(capsys, "inspect", public(YAMNET), "--json").json["model_metadata"]["outputs"][0]["labels"][0]
        == "Speech"
    )


def test_damage_is_reported_and_never_raised():
    model, rng = circlet.load(public(YAMNET)), np.random.default_rng(0)
    assert "missing or damaged" in read_metadata(dataclasses.replace(model, source=model.source[:-30])).fault
    faults = set()
    for _ in range(300):
        data = bytearray(model.metadata[ENTRY])
        for place in rng.integers(len(data), size=5):
            data[place] = rng.integers(256)
        faults.add(read_metadata(dataclasses.replace(model, metadata={ENTRY: bytes(data)})).fault)
    assert len(faults) > 3


def test_a_normalization_that_would_clip_most_pixels_is_not_used(tmp_path):
    def model(type, **coding):  # its metadata says that pixels run from -1 to 1
        builder = circlet.ModelBuilder()
        graph = builder.subgraph()
        graph.outputs(*[graph.input("x", type, (1, 2, 4, 3), **coding)] * 2)
        builder.metadata(ENTRY, circlet.load(public("face_detection_short_range")).metadata[ENTRY])
        return builder.build()

    Image.fromarray(PIXELS).save(path := tmp_path / "a.png")
    np.testing.assert_array_equal(read(model("uint8", scale=0.001, zero_point=9), path)[0, 0], PIXELS)
    with pytest.raises(circlet.InputError, match=r"would clip most pixels.*--pixel-range"):
        read(model("int8", scale=0.001), path)
    np.testing.assert_array_equal(read(model("int8", scale=1 / 85), path)[0, 0], np.rint(PIXELS / 1.5 - 85))


def test_a_published_uint8_model_gets_pixels_as_codes(tmp_path):
    Image.fromarray(pixels := np.asarray(photograph().resize((224, 224)))).save(path := tmp_path / "a.png")
    found = samples(public("../failing/models/automl_labeler_model.tflite"), path)
    np.testing.assert_array_equal(next(iter(found))[0][0], pixels)
    assert "ignored the metadata's mean 0 and std 1" in found.notes()[0]
