"""Every corpus case and published model on both PALs: within its tolerance, or refused for its fault.

The best CPU target runs every case. Between guard pages, each of the targets takes a share of them;
CORPUS_TARGETS=all gives every case to every target.
"""

import os
import re

import pytest

import circlet
from circlet.pal.compiler.cpu.host import host_targets
from tests.support import corpus
from tests.support.checks import assert_case_passes
from tests.support.guarded import GuardedPal

VALID = [case for case in corpus.cases() if not case.refuse]
PUBLIC = corpus.cases(root=corpus.PUBLIC_ROOT)
INVALID = [case for case in corpus.cases() if case.refuse]
TARGETS = list(host_targets())
SHARED_OUT = [
    pytest.param(case, target, number % 4 == 0, id=f"{case}-{target}")
    for number, case in enumerate(VALID)
    for turn, target in enumerate(TARGETS)
    if os.environ.get("CORPUS_TARGETS") == "all" or number % len(TARGETS) == turn
]

# What a case's `why` says, and what the message must then say.
FAULTS = {
    r"No form of this operator (takes) (.*)\.": r"no form \1 the types \2",
    r"zero points of 0": "is int16, so its zero point must be 0",
    r"types differ": "no form takes the types (int8, int16)",
    r"axis is int16": "no form takes the types (float32, int16)",
    r"do not broadcast|8 is no multiple of 3|24 elements do not divide by 5": r"\g<0>",
    r"axis is given twice": "give an axis twice",
    r"paired axes differ": r"\g<0>",
    r"[Aa]xis (\d+) .* rank-(\d)": r"axis \1 does not exist in a tensor of rank \2",
    r"more than one -1": "more than one size is -1",
    r"output has no scale": "'ofm' is int8 but has no scale",
    r"input and output have no scale": "has no scale",
    r"rank \d, not \d": r"has \g<0>",
    r"(five|two) elements, not one": "but must have one element",
    r"15 elements for 8 output": r"\g<0>",
    r"align_corners and half_pixel_centers are both set": r"\g<0>",
    r"one element, not two": "has shape [1], not [2]",
    r"three elements for a rank-6": "has shape [3], not [6]",
    r"squeezes a dimension of size 4": "squeezes axis 1 of [1, 4, 5, 1]",
    r"condition subgraph gives int32": "(LESS): no form takes the types (int32, int32) and gives (int32)",
    r"Ethos-U NPU": r"\g<0>",
}


@pytest.mark.parametrize("pal", ["reference", "native"])
@pytest.mark.parametrize("case", VALID + PUBLIC, ids=str)
def test_valid_case_gives_the_expected_outputs(case, pal):
    assert_case_passes(case, circlet.Interpreter(case.model_path, pal, case.numerics))


@pytest.mark.parametrize(("case", "target", "at_start"), SHARED_OUT)
def test_valid_case_stays_between_guard_pages(case, target, at_start):
    assert_case_passes(case, circlet.Interpreter(case.model_path, GuardedPal(target, at_start)))


@pytest.mark.parametrize("case", [case for case in VALID if case.atol and len(case.ops) > 2], ids=str)
def test_fusion_changes_no_bit_of_a_float(case):
    inputs = case.steps[0][0]
    fused = circlet.Interpreter(case.model_path).run(*inputs)
    apart = circlet.Interpreter(case.model_path).trace(*inputs).outputs
    assert [array.tobytes() for array in fused] == [array.tobytes() for array in apart]


def load_and_run(case, pal):
    interpreter = circlet.Interpreter(case.model_path, pal)
    for inputs, _ in case.steps:
        interpreter.run(*inputs)


@pytest.mark.parametrize("pal", ["reference", "native"])
@pytest.mark.parametrize("case", INVALID, ids=str)
def test_invalid_case_is_refused_for_its_fault(case, pal):
    with pytest.raises(circlet.CircletError, match=r"node \d+ \(") as refusal:
        load_and_run(case, pal)
    (fault,) = [match.expand(said) for why, said in FAULTS.items() if (match := re.search(why, case.why))]
    assert fault in str(refusal.value)
    if not isinstance(refusal.value, circlet.UnsupportedError):
        assert re.search(r"'[^']+'|tensor \d", str(refusal.value)), "it names no tensor"
