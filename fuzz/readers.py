"""Gives the commands damaged copies of a user's text files: python -m fuzz.readers

They are logs, tables, truth, labels, annotations and C arrays. A command must end with a status of its own.
"""

import contextlib
import io
import json
import re
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import circlet
from circlet.cli import main
from fuzz import campaign
from fuzz.mutation import pick
from tests.support.commands import MODELS, affine

DIGITS = "digits.circle"
_WORDS = [
    *"\0\r\n\t ,;:\"'\\{}[]()-+.=#|/*",
    *(
        "",
        "\r\n",
        "\ufeff",
        "\x1b[0m",
        "\N{ARABIC-INDIC DIGIT ONE}",
        "²",
        "nan",
        "-inf",
        "1e999",
        "0x",
        "9" * 30,
        "null",
        "true",
        "[]",
        "{}",
    ),
    *("sep=;\n", "#if 0\n", "#endif\n", "/*", "node3:", "node999:", "tensor0 =", "label", "file"),
]


def _listed(values, separator=", "):
    return separator.join(map(str, np.ravel(values)))


def _detector():
    """A FOMO of one class, on a grid of 4 by 4."""
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x, cells, y = (
        graph.input("x", "float32", [1, 8, 8, 1]),
        *(graph.tensor("float32", [1, 4, 4, 2]) for _ in "ab"),
    )
    weights = graph.constant(np.float32([-1, 1]).repeat(4).reshape(2, 2, 2, 1))
    graph.operator(
        "CONV_2D", [x, weights, graph.constant(np.float32([1, 0]))], [cells], stride_h=2, stride_w=2
    )
    graph.operator("SOFTMAX", [cells], [y], beta=1.0)
    graph.outputs(y)
    return builder.build("tflite")


@cache
def jobs():
    """Each is a command line, and its files. The first of those is the one to damage."""
    interpreter, picture = (
        circlet.Interpreter(MODELS / "digits_int8.circle", "reference"),
        (MODELS / "seven.png").read_bytes(),
    )
    x = np.random.default_rng(0).integers(-128, 128, interpreter.inputs[0].shape, np.int8)
    trace, nodes = interpreter.trace(x), interpreter.subgraph.operators
    log = "".join(
        f"I ({number}) net: node{number}: "
        + "\n".join(_listed(row, " ") for row in np.array_split(values, 3))
        + "\n"
        for number, node in enumerate(nodes)
        for values in [trace[node.outputs[0]].ravel()]
    )
    pictures, small = {"data/a.png": picture, "data/b.png": picture}, {"affine.tflite": affine()}
    box = {"image_id": 1, "category_id": 1, "bbox": [2, 2, 4, 4]}
    coco = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [box],
        "categories": [{"id": 1, "name": "a"}],
    }
    score = f"eval {DIGITS} data --truth"
    return [
        (f"diff {DIGITS} log.txt x.txt --values codes", {"log.txt": log, "x.txt": _listed(x)}),
        (f"{score} t.csv:label", {"t.csv": "Run 1\n\nno,file,label\n1,a.png,7\n2,b.png,1\n", **pictures}),
        (
            f"{score} t.jsonl:y",
            {"t.jsonl": '{"file": "a.png", "y": 7}\n{"file": "b.png", "y": 1}\n', **pictures},
        ),
        (f"{score} t.txt", {"t.txt": "7,\n1,\n", **pictures}),
        (f"run {DIGITS} data --top 1 --labels l.json", {"l.json": json.dumps([*"abcdefghij"]), **pictures}),
        (
            f"run {DIGITS} data --top 1 --labels l.txt",
            {"l.txt": "".join(f"{n} c{n}\n" for n in range(10)), **pictures},
        ),
        ("run affine.tflite x.csv --hop 1", {"x.csv": "sep=;\nx;y;z\n1,5;2;3\n4;5;6\n", **small}),
        (
            "run affine.tflite x.h",
            {"x.h": "#if 1\nconst float x[2][3] = {{1, 2.f, 3}, {4, 5, 6}};\n#endif\n", **small},
        ),
        (
            "eval affine.tflite x.csv --task regression --truth t.csv",
            {"t.csv": "a,b,c\n3,5,7\n1,1,2\n", "x.csv": "1,2,3\n0,0,0\n", **small},
        ),
        (
            "eval f.tflite data --pixel-range 0 1 --task fomo --truth t.json",
            {"t.json": json.dumps(coco), "f.tflite": _detector(), "data/a.png": picture},
        ),
        ("inspect m.cc", {"m.cc": f"alignas(8) const unsigned char m[] = {{{_listed(list(affine()))}}};\n"}),
    ]


def damage_text(rng, text):
    """A few words or lines are replaced, dropped, repeated or moved."""
    parts = re.findall(pick(rng, [r"\w+|\W", r".*\n|.+"]), text)
    for _ in range(rng.integers(1, 4)):
        at, other = rng.integers(len(parts), size=2)
        parts[at] = pick(
            rng, [pick(rng, _WORDS), parts[at] + pick(rng, _WORDS), parts[at] * 2, parts[other], ""]
        )
    return "".join(parts)


def trial(number, counts, damage=damage_text):
    rng = np.random.default_rng(number)
    command, files = jobs()[number % len(jobs())]
    files = files | {DIGITS: (MODELS / "digits_int8.circle").read_bytes()}
    with tempfile.TemporaryDirectory() as folder:
        for position, (name, content) in enumerate(files.items()):
            content = content if position else damage(rng, content)
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
        own = {name.split("/")[0] for name in files}
        words = [f"{folder}/{word}" if word.split(":")[0] in own else word for word in command.split()]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            counts[f"exit status {main(words)}"] += 1


if __name__ == "__main__":
    campaign.main(trial, campaign.parser(__doc__).parse_args())
