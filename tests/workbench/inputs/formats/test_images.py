"""Images, in the size, colours and range that an input takes."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from circlet import InputError
from circlet.schema.builder import ModelBuilder
from circlet.workbench.inputs.formats.images import open_picture
from tests.support import peers
from tests.support.commands import identity
from tests.support.input_files import HALVES, PIXELS, UNIT, photograph, read, samples


@pytest.mark.parametrize(
    ("type", "coding", "black"),
    [
        ("uint8", {}, 0),
        ("int8", UNIT, -128),
        ("int8", {"scale": 2 / 255, "zero_point": -1}, -128),
        ("uint8", {"scale": 1 / 128, "zero_point": 128}, 0),
    ],
)
def test_pixels_are_codes_where_the_scale_shows_their_range(type, coding, black):
    Image.fromarray(PIXELS).save("a.png")
    np.testing.assert_array_equal(
        read(identity(type, (1, 2, 4, 3), **coding), "a.png")[0, 0], PIXELS.astype(int) + black
    )


@pytest.mark.parametrize(
    ("type", "coding"), [("float32", {}), ("int8", {"scale": 0.0187, "zero_point": -14})]
)
def test_other_inputs_need_the_pixel_range(type, coding):
    Image.fromarray(PIXELS).save("a.png")
    with pytest.raises(InputError, match="--pixel-range"):
        read(identity(type, (1, 2, 4, 3), **coding), "a.png")


def test_images_are_normalized_and_laid_out_as_the_model_needs():
    Image.fromarray(PIXELS).save("a.png")
    mean, std = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
    planar = read(identity(shape=(1, 3, 2, 4)), "a.png", pixel_range=(0, 1), mean=mean, std=std, bgr=True)
    np.testing.assert_allclose(
        planar[0, 0], ((PIXELS[..., ::-1] / 255 - mean) / std).transpose(2, 0, 1), 1e-6
    )
    np.testing.assert_allclose(
        read(identity(shape=(1, 24)), "a.png", pixel_range=(-1, 1))[0, 0], PIXELS.ravel() / 127.5 - 1, 1e-6
    )
    assert read(identity("uint8", (1, 1, 1, 3), signature=(1, -1, -1, 3)), "a.png").shape == (1, 1, 2, 4, 3)


def test_images_are_turned_resized_and_recoloured_with_a_note():
    gray, exif = identity("uint8", (1, 2, 2, 1)), Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(np.uint8([[1, 2], [3, 4]])).save("turned.png", exif=exif)
    Image.fromarray(np.uint16([[0, 257], [514, 65535]])).save("deep.png")
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save("clear.png")
    Image.fromarray(np.uint8([[9, 9, 1, 2, 9, 9], [9, 9, 3, 4, 9, 9]])).save("wide.png")
    assert read(gray, "turned.png", "deep.png", "clear.png", "wide.png", resize="crop").reshape(
        4, 4
    ).tolist() == [
        [4, 3, 2, 1],
        [0, 1, 2, 255],
        [255] * 4,
        [1, 2, 3, 4],
    ]
    assert "resized 6x2 pixels to 2x2; --resize crop" in samples(gray, "wide.png").notes()[0]


@pytest.mark.parametrize("options", [{"values": "codes"}, {"raw_type": "int8"}], ids=str)
def test_an_image_may_hold_signed_bytes(options):
    codes = np.int8([[-128, -1], [0, 127]])
    Image.fromarray(codes.view(np.uint8)).save("person.bmp")
    np.testing.assert_array_equal(read(identity("int8", (2, 2), **UNIT), "person.bmp", **options)[0], codes)
    Image.fromarray(np.int8([[-10, 10], [-10, 10]]).view(np.uint8)).save("edge.bmp")
    assert read(identity("int8", (1, 1, 1, 1), **UNIT), "edge.bmp", **options).item() == 0


def test_pixels_may_be_called_real_values():
    Image.fromarray(np.uint8([[1, 2], [3, 4]])).save("a.png")
    assert read(identity("int8", (2, 2), **HALVES), "a.png", values="real").tolist() == [[[12, 14], [16, 18]]]


def test_deep_pixels_are_not_read_as_black():
    model, levels = identity("uint8", (2, 2)), np.array([[0, 100], [200, 255]])
    for dtype in (np.int32, np.float32):
        Image.fromarray(levels.astype(dtype)).save("a.tif")
        np.testing.assert_array_equal(read(model, "a.tif")[0], levels)
    Image.fromarray((levels * 257).astype(np.uint16)).save("a.pgm")
    np.testing.assert_array_equal(read(model, "a.pgm")[0], levels)
    Image.fromarray(levels.astype(np.uint16)).save("a.png")
    assert "only 255 of 65,535" in samples(model, "a.png").notes()[0]
    Image.fromarray(levels.astype(np.int32) * 4).save("a.tif")
    with pytest.raises(InputError, match="no set range"):
        read(model, "a.tif")


@pytest.mark.parametrize("name", ["a.tif", "a.gif"])
def test_each_frame_is_a_sample(name):
    first, *rest = (Image.new("L", (2, 2), level) for level in (10, 20, 30))
    first.save(name, save_all=True, append_images=rest)
    assert read(identity("uint8", (2, 2)), name)[:, 0, 0].tolist() == [10, 20, 30]


@pytest.mark.parametrize("size", [(24, 40), (97, 61), (700, 530)])
def test_tensorflows_resize_is_that_of_litert(size):
    peers.require("ai_edge_litert")
    from ai_edge_litert.interpreter import Interpreter

    photograph().save("a.bmp")
    pixels, builder = np.float32(photograph())[None], ModelBuilder()
    graph = builder.subgraph()
    inputs = [graph.input("x", "float32", pixels.shape), graph.constant(np.int32(size))]
    resized = graph.tensor("float32", [1, *size, 3])
    graph.operator("RESIZE_BILINEAR", inputs, [resized], half_pixel_centers=True)
    graph.outputs(resized)
    peer = Interpreter(model_content=builder.build("tflite"))
    peer.allocate_tensors()
    peer.set_tensor(peer.get_input_details()[0]["index"], pixels)
    peer.invoke()
    expected = peer.get_tensor(peer.get_output_details()[0]["index"])
    found = read(identity(shape=(1, *size, 3)), "a.bmp", pixel_range=(0, 255), interpolation="tensorflow")
    # The peer's positions are float32, so up to 6e-5 of a pixel off, between levels up to 255 apart.
    np.testing.assert_allclose(found[0], expected, atol=0.02)
    codes = read(identity("uint8", (1, *size, 3)), "a.bmp", interpolation="tensorflow")
    np.testing.assert_array_equal(codes, np.rint(found))


@pytest.mark.parametrize(
    ("resize", "peer"), [(None, Image.Image.resize), ("crop", ImageOps.fit), ("letterbox", ImageOps.pad)]
)
def test_the_default_resize_is_pillows_and_the_note_says_so(resize, peer):
    photograph().save("a.bmp")
    found = samples(identity("uint8", (1, 48, 65, 3)), "a.bmp", resize=resize)
    np.testing.assert_array_equal(next(iter(found))[0][0], peer(photograph(), (65, 48), Image.BILINEAR))
    assert "Pillow's, and --interpolation tensorflow" in found.notes()[0]


@pytest.mark.parametrize("interpolation", ["pillow", "tensorflow"])
@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
def test_a_placement_leads_back_to_each_samples_own_picture(resize, interpolation):
    boxes, exif = {"wide.png": (120, 30, 180, 70), "tall.png": (20, 110, 70, 170)}, Image.Exif()
    exif[0x0112] = 6  # the camera was on its side
    for (name, box), size in zip(boxes.items(), [(301, 100), (120, 260)], strict=True):
        picture = Image.new("L", size)
        picture.paste(255, box)
        picture.transpose(Image.Transpose.ROTATE_90).save(name, exif=exif)
    found = samples(identity("uint8", (1, 200, 240, 1)), *boxes, resize=resize, interpolation=interpolation)
    for number, (sample,) in enumerate(found):
        seen = np.divide(Image.fromarray(sample[0, ..., 0] > 127).getbbox(), [240, 200] * 2)
        path, _, placement, _ = found.origin(number)
        np.testing.assert_allclose(placement.to_picture(seen), boxes[path], atol=1)
        picture = open_picture(path, placement.frame)
        assert (picture.size, picture.getbbox()) == (placement.size, boxes[path])
