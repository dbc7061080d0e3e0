"""Models whose outputs a test dictates through the pixels of a picture, and COCO files for them."""

import json
import math

import numpy as np
from PIL import Image

from circlet import ModelBuilder
from tests.support.input_files import write

SIDE = 32
PIXELS = ["--pixel-range", 0, 1]


def first_values(graph, picture, shape):
    flat = graph.tensor("float32", [SIDE * SIDE])
    part, shaped = graph.tensor("float32", [math.prod(shape)]), graph.tensor("float32", shape)
    graph.operator("RESHAPE", [picture, graph.constant(np.int32([-1]))], [flat])
    graph.operator("SLICE", [flat, *(graph.constant(np.int32([n])) for n in (0, math.prod(shape)))], [part])
    graph.operator("RESHAPE", [part, graph.constant(np.int32(shape))], [shaped])
    return shaped


def relay(*shape):
    """A model whose output is the first pixels of a grey picture, in that shape."""
    builder = ModelBuilder()
    graph = builder.subgraph()
    graph.outputs(first_values(graph, graph.input("picture", "float32", [1, SIDE, SIDE, 1]), shape))
    return builder.build()


def dictate(name, values):
    """Writes the picture that makes `relay` give these values from 0 to 1, to within 1/510."""
    pixels = np.zeros(SIDE * SIDE, np.uint8)
    pixels[: np.size(values)] = np.rint(255 * np.ravel(values))
    Image.fromarray(pixels.reshape(SIDE, SIDE)).save(write(name, ""))
    return name


def coco(objects, categories):
    """From each file's pairs of a category's id and a box of x, y, width and height."""
    pairs = [(n, *pair) for n, pairs in enumerate(objects.values()) for pair in pairs]
    return {
        "info": {},
        "images": [{"id": n, "file_name": name} for n, name in enumerate(objects)],
        "categories": [{"id": number, "name": name} for number, name in categories.items()],
        "annotations": [
            {"id": k, "image_id": n, "category_id": c, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            for k, (n, c, box) in enumerate(pairs, 1)
        ],
    }


def write_json(name, document):
    return write(name, json.dumps(document))
