"""The arena and state of every corpus model, beside the arena that `preflight` gives for TFLite Micro.

python -m benchmarks.device_memory [TARGET]

It lists the models that come nearest. Our stack, under 500 bytes, is less than the peer's.
"""

import sys

import circlet
from benchmarks.timing import geometric_mean, heading, row
from circlet.workbench.preflight.report import preflight
from tests.support import corpus

SHOWN = 5
LARGEST_FILE = 4 << 20


def compare(path, target):
    """Our bytes and the peer's least, or None if either cannot run the model."""
    try:
        if not (report := preflight(path)).passed:
            return None
        compiled = circlet.compile_model(path, target)
    except circlet.CircletError:
        return None
    return compiled.arena_bytes + compiled.state_bytes, min(arena.size for arena in report.arenas)


def main(target="cortex-m4"):
    cases = [case for case in corpus.cases() + corpus.cases(root=corpus.PUBLIC_ROOT) if not case.refuse]
    paths = {case.name: case.model_path for case in cases if case.model_path.stat().st_size <= LARGEST_FILE}
    paths["resize_first"] = corpus.ROOT.parent / "failing" / "models" / "resize_first.tflite"
    sizes = {name: pair for name, path in paths.items() if (pair := compare(path, target))}
    shares = {name: ours / theirs for name, (ours, theirs) in sizes.items()}
    heading(f"RAM on {target}", "Model", "Ours", "TFLite Micro", "Share")
    for name in dict.fromkeys([*sorted(shares, key=shares.get, reverse=True)[:SHOWN], "resize_first"]):
        row(f"`{name}`", *(f"{size:,}" for size in sizes[name]), f"{shares[name]:.2f}")
    row(
        f"Geometric mean of {len(shares)}",
        "",
        "",
        f"{geometric_mean(list(filter(None, shares.values()))):.2f}",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
