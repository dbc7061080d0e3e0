"""Runs the examples in README.md, CONTRIBUTING.md and docs/*.md. A code fence's info string decides how:

    ```console            Each "$ " line is run by the shell. The lines under it must be its output (errors
                          and notes included), where "..." stands for anything and spacing is ignored. With no
                          lines under it, any output will do. It must exit with 0, or end in "# exits N".
    ```python             Executed. A page's blocks share their variables.
    ```LANG file=NAME     Written to that file, for later blocks to use.
    ```python fragment    Not run, like `sh` and every other language.

A page runs from top to bottom, in an empty folder with a copy of models/, of what the walk-throughs'
fragments write, and of the published files that it names. Without the corpus, it stops at the first block
that needs one.
"""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support import corpus, peers

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")])
PUBLISHED = {
    "audio_preprocessor_int8.tflite": "corpus/tinyml/audio_preprocessor_int8/model.tflite",
    "face.tflite": "public/face_detection_short_range/model.tflite",
    "micro_speech_quantized.tflite": "corpus/tinyml/micro_speech_quantized/model.tflite",
    "no.wav": "public/speech/no.wav",
    "okay_nabu.tflite": "public/okay_nabu/model.tflite",
    "sine.tflite": "corpus/tinyml/hello_world_int8/model.tflite",
    "vad.tflite": "public/vad/model.tflite",
    "yes.wav": "public/speech/yes.wav",
}
FENCE = re.compile(r"^( *)```(?P<info>.*)\n(?P<body>(?s:.*?))^\1```$", re.MULTILINE)
COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ ).*\n)*)", re.MULTILINE)


def examples(page):
    """The line, info string and text of each block that is run or written."""
    text = page.read_text(encoding="utf-8")
    return [
        (text.count("\n", 0, block.start("body")), block["info"], textwrap.dedent(block["body"]))
        for block in FENCE.finditer(text)
        if block["info"] in ("console", "python") or " file=" in block["info"]
    ]


def shows(documented, printed):
    pieces = ("".join(piece.split()) for piece in documented.split("..."))
    return re.fullmatch(".*".join(map(re.escape, pieces)), "".join(printed.split())) is not None


def run_console(body, place):
    if os.name != "posix":
        pytest.skip("the examples are for a POSIX shell")
    for step in COMMAND.finditer(body):
        done = subprocess.run(
            step["command"],
            shell=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=300,
        )
        report = f"{place}: $ {step['command']}\n{done.stdout}"
        status = re.search(r"# exits (\d+)$", step["command"])
        assert done.returncode == (int(status[1]) if status else 0), report
        assert not step["output"].strip() or shows(step["output"], done.stdout), report


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda p: str(p.relative_to(ROOT)))
def test_examples_work_as_written(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    shutil.copytree(ROOT / "models" / "exported", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")  # keeps notes and results in the order that a terminal shows
    variables = {"__name__": "__main__"}
    for line, info, body in examples(page):
        for name in PUBLISHED.keys() & body.split():
            if not corpus.cases():
                pytest.skip("the corpus is absent")
            shutil.copyfile(corpus.ROOT.parent / PUBLISHED[name], name)
        if info == "console":
            run_console(body, f"{page.name}:{line}")
        elif info == "python":
            for peer in re.findall(r"^(?:from|import) (tflite_micro|ai_edge_litert)", body, re.MULTILINE):
                peers.require(peer)
            exec(compile("\n" * line + body, str(page), "exec"), variables)
        else:
            file = Path(info.partition(" file=")[2])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(body, encoding="utf-8")


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """Those that GitHub gives its headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda p: str(p.relative_to(ROOT)))
def test_links_lead_to_a_file_and_its_heading(page):
    assert not broken_links(page)


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# It's `here`\n[a](#its-here) [b](page.md#gone) [c](gone.md)\n```sh\n# gone\n```\n")
    assert broken_links(page) == ["page.md#gone", "gone.md"]


def test_documented_output_is_compared():
    assert shows("top  7\n...\ndone\n", "top 7\nanything\nat all\ndone\n")
    assert not shows("top 7\n", "top 1\n")
    assert not shows("top 7\n", "top 7\nand more\n")
