"""C source, built into a program of its own. A crash there, or a sanitizer's report, becomes an error."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from circlet.errors import UnsupportedError, printable
from circlet.pal.device.emulation.board import Board, Costs
from circlet.pal.device.objects import DeviceObject

_SHOWN_LINES = 12
_MAIN = """\
/* Reads the state and the arena, runs the model, and writes them back with its status; over and over. */
#include <stdint.h>
#include <stdio.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

int {name}_run(void *arena, void *state);

/* Apart, so that a sanitizer guards each. */
static uint64_t state[{state_words}], arena[{arena_words}];

int main(void)
{{
#ifdef _WIN32
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
#endif
    int32_t status;
    while (fread(&status, 1, 4, stdin) == 4 && fread(state, 1, sizeof state, stdin) == sizeof state
           && fread(arena, 1, sizeof arena, stdin) == sizeof arena) {{
        status = {name}_run(arena, state);
        fwrite(&status, 1, 4, stdout);
        fwrite(state, 1, sizeof state, stdout);
        fwrite(arena, 1, sizeof arena, stdout);
        fflush(stdout);
    }}
    return 0;
}}
"""


class Toolchain(NamedTuple):
    build: Sequence[str]
    """A C compiler and its options."""
    emulator: Sequence[str] = ()
    """The command that runs what it builds, if this machine cannot."""
    libraries: Sequence[str] = ("-lm",)


def host_toolchain() -> Toolchain:
    """The compiler that CC names, or else the usual one, with any CFLAGS."""
    usual = next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")
    compiler, flags = (
        shlex.split(os.environ.get(name, ""), posix=os.name != "nt") for name in ("CC", "CFLAGS")
    )
    return Toolchain([*(compiler or [usual]), "-O2", *flags])


class ProcessBoard(Board):
    """Its RAM is kept here. The state and the arena go to the program for each call, and come back."""

    def __init__(self, built: DeviceObject, toolchain: Toolchain) -> None:
        self._ram = bytearray(self.ram_bytes(built))
        super().__init__(built, len(self._ram))
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._log = Path(folder.name, "log")
        try:
            program = _build(built, toolchain, Path(folder.name))
            with self._log.open("wb") as log:
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(
                    [*toolchain.emulator, program], stdin=pipe, stdout=pipe, stderr=log
                )
        except BaseException:
            folder.cleanup()
            raise
        weakref.finalize(self, _end, self._process, folder)

    @property
    def log(self) -> str:
        """What the program and its emulator have written to standard error."""
        return self._log.read_text(errors="replace")

    def read(self, address: int, count: int) -> bytes:
        return bytes(self._ram[address : address + count])

    def write(self, address: int, data: bytes) -> None:
        self._ram[address : address + len(data)] = data

    def _execute(self, costs: Costs | None) -> int:
        sink, source = self._process.stdin, self._process.stdout
        assert sink is not None
        assert source is not None
        blocks = [(self.state, self.built.state_bytes), (self.arena, self.built.arena_bytes)]
        request = bytes(4) + b"".join(self.read(at, size).ljust(8 * _words(size)) for at, size in blocks)
        try:
            sink.write(request)
            sink.flush()
            reply = source.read(len(request))
        except OSError:
            reply = b""
        if len(reply) < len(request):
            status = self._process.wait()
            raise self.fault(_with_output(f"its program ended with status {status}", self.log.splitlines()))
        start = 4
        for address, size in blocks:
            self.write(address, reply[start : start + size])
            start += 8 * _words(size)
        return int.from_bytes(reply[:4], sys.byteorder)


def _words(size: int) -> int:
    """C has no empty array."""
    return max(size // 8, 1)


def _build(built: DeviceObject, toolchain: Toolchain, folder: Path) -> Path:
    main, model, program = folder / "main.c", folder / "model.c", folder / "model.exe"
    sizes = {"state_words": _words(built.state_bytes), "arena_words": _words(built.arena_bytes)}
    main.write_text(_MAIN.format(name=built.name, **sizes))
    model.write_bytes(built.code)
    compiler = toolchain.build[0]
    if shutil.which(compiler) is None:
        raise UnsupportedError(
            f"running code for {built.target.name} needs a C compiler, but there is no "
            f"{printable(compiler)}: install one, or name it in CC"
        )
    command = [*toolchain.build, str(main), str(model), *toolchain.libraries, "-o", str(program)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        failed = f"{printable(compiler)} failed to build the code for {built.target.name}"
        raise UnsupportedError(_with_output(failed, done.stderr.splitlines()))
    return program


def _with_output(message: str, lines: Sequence[str]) -> str:
    return "\n".join([message, *map(printable, lines[:_SHOWN_LINES])])


def _end(process: subprocess.Popen[bytes], folder: tempfile.TemporaryDirectory[str]) -> None:
    process.kill()
    process.communicate()
    folder.cleanup()
