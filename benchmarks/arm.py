"""Instructions in one Python call on AArch64, counted under QEMU, beside LiteRT's wheel with XNNPACK.

    python -m benchmarks.arm [GROUP...] [--cpus CPU...] [--only TEXT] [--seed N]

The groups are those of `benchmarks.latency`, and `tiny`: MLPerf Tiny's four int8 and two float networks.
It needs Linux, qemu-user, apt and a C compiler. Counts stand in for time, which an emulator cannot tell.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import circlet
from benchmarks import latency, peers
from benchmarks.esp32 import build_counter
from benchmarks.timing import geometric_mean, heading, row

ROOT = Path(__file__).resolve().parents[1]
SYSROOT = ROOT / "build" / "aarch64"
GETPPID = 173
"""The system call at which the plugin prints its count."""
TINY = [*latency.MLPERF_TINY, "pretrainedresnet", "vww_96_float"]
GROUPS = {"tiny": lambda seed: latency.from_corpus("tinyml", TINY), **latency.GROUPS}


class Cpu(NamedTuple):
    qemu: str
    part: int
    """Arm's number for the core. XNNPACK picks its kernels by this, and by the features that QEMU reports."""


CPUS = {
    "cortex-a72": Cpu("cortex-a72", 0xD08),
    "cortex-a76": Cpu("cortex-a76", 0xD0B),
    "i8mm": Cpu("max,sve=off,sme=off,pauth=off", 0xD47),  # a Cortex-A710
}


def mark_calls(group, seed, only):
    """Runs under QEMU. For each model it brackets an empty call, circlet's and the peer's with marks."""
    for work in (work for work in GROUPS[group](seed) if only in work.name):
        try:
            theirs = peers.xnnpack(work.model, work.inputs)
            theirs()
        except (RuntimeError, ValueError):
            continue
        interpreter = circlet.Interpreter(work.model)
        interpreter.wait_for_exact_code()
        print(f"MODEL {work.name}", file=sys.stderr, flush=True)
        for call, inputs in ((tuple, ()), (interpreter.run, work.inputs), (theirs, ())):
            for _ in range(2):
                call(*inputs)
            os.getppid()
            call(*inputs)
            os.getppid()


def set_up():
    """An AArch64 Python with circlet's dependencies and LiteRT."""
    if not SYSROOT.exists():
        subprocess.run([ROOT / "scripts" / "test-emulated", "aarch64"], check=True)
    if not (SYSROOT / "peer").exists():
        (python,) = SYSROOT.glob("usr/lib/python3.*")
        wheel = [
            "--python-version",
            python.name.removeprefix("python"),
            "--platform",
            "manylinux_2_27_aarch64",
        ]
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", SYSROOT / "peer"]
        subprocess.run([*pip, *wheel, f"ai-edge-litert=={version('ai-edge-litert')}"], check=True)


def counts(cpu, group, seed, only):
    """Each model's name, and the instructions of circlet and of the peer."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(
            folder
        )  # QEMU looks for each file here first, which gives the guest its own /proc/cpuinfo
        for name in ("lib", "usr"):
            (root / name).symlink_to(SYSROOT / name)
        (root / "proc").mkdir()
        core = f"CPU implementer: 0x41\nCPU architecture: 8\nCPU part: {cpu.part:#x}\n\n"
        (root / "proc/cpuinfo").write_text("".join(f"processor: {n}\n{core}" for n in range(os.cpu_count())))
        qemu = [
            "qemu-aarch64",
            "-cpu",
            cpu.qemu,
            "-L",
            root,
            "-plugin",
            f"{build_counter(root)},mark={GETPPID}",
        ]
        paths = ["-E", f"PYTHONPATH={SYSROOT}/wheels:{SYSROOT}/peer", "-E", "OPENBLAS_NUM_THREADS=1"]
        code = f"from benchmarks.arm import mark_calls; mark_calls({group!r}, {seed}, {only!r})"
        command = [*qemu, *paths, SYSROOT / "usr/bin/python3", "-c", code]
        guest = subprocess.run(command, cwd=ROOT, stderr=subprocess.PIPE, text=True)
    if guest.returncode:
        sys.exit(guest.stderr)
    for name, *lines in (part.splitlines() for part in guest.stderr.split("MODEL ")[1:]):
        empty, ours, theirs = [int(line.split()[1]) for line in lines if line.startswith("COUNT")][1::2]
        yield name, ours - empty, theirs - empty


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", default=["tiny"], metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--cpus", nargs="+", choices=CPUS, default=CPUS)
    parser.add_argument("--only", default="", help="models whose names contain this")
    parser.add_argument("--seed", type=int, default=0, help="the first of the twelve random networks")
    options = parser.parse_args()
    set_up()
    for cpu in options.cpus:
        for group in options.groups:
            heading(f"{group} on {cpu}", "model", "circlet", "XNNPACK", "ratio")
            ratios = []
            for name, ours, theirs in counts(CPUS[cpu], group, options.seed, options.only):
                ratios.append(theirs / ours)
                row(name, f"{ours:,}", f"{theirs:,}", f"{ratios[-1]:.2f}")
            if ratios:
                print(f"\n{group}: geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
