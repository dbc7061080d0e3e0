"""The C compilers that printed C is tested with, and a PAL that uses one of them."""

from pathlib import Path

from circlet import DevicePal
from circlet.pal.device.emulation.process_board import ProcessBoard, Toolchain

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
_BARE = [*STRICT, "-static", str(Path(__file__).with_name("bare_metal.c"))]
_PICOLIBC = "/usr/lib/picolibc/riscv64-unknown-elf"
_LIBGCC = Path("/usr/lib/gcc/riscv64-unknown-elf")
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def _riscv(compiler, architecture, abi, multilib):
    """picolibc's own specs would lay the program out for a board."""
    options = [f"-march={architecture}", f"-mabi={abi}", "-nostdlib", "-Wl,--no-relax"]
    where = [f"-isystem{_PICOLIBC}/include", f"-L{_PICOLIBC}/lib/{multilib}/{abi}"]
    where += [f"-L{path}" for path in _LIBGCC.glob(f"*/{multilib}/{abi}")]
    return Toolchain([*compiler, *options, *where, *_BARE], ["qemu-riscv32"], ["-lc", "-lgcc"])


_CLANG_FOR_RISCV = ["clang", "--target=riscv32-unknown-elf", "-mno-relax", "-fuse-ld=lld"]
TOOLCHAINS = {
    "sanitizers": Toolchain(["gcc", *STRICT, *SANITIZERS]),
    "clang": Toolchain(["clang", *STRICT]),
    "riscv": _riscv(["riscv64-unknown-elf-gcc"], "rv32imc", "ilp32", "rv32im"),
    "riscv-fpu": _riscv(["riscv64-unknown-elf-gcc"], "rv32imafc", "ilp32f", "rv32imafc"),
    "clang-riscv": _riscv(_CLANG_FOR_RISCV, "rv32imc", "ilp32", "rv32im"),
    "xtensa": Toolchain(["xtensa-lx106-elf-gcc", "-nostartfiles", *_BARE], ["qemu-xtensa", "-cpu", "de212"]),
}


class BuiltBy(DevicePal):
    """Prints C for `target`, and has one of the toolchains build it with further `options`."""

    def __init__(self, target, toolchain, *options, emulator_options=()):
        super().__init__(target, emit="c")
        build, emulator, libraries = TOOLCHAINS[toolchain]
        self.toolchain = Toolchain([*build, *options], [*emulator, *emulator_options], libraries)
        self.boards = []

    def new_board(self, built):
        self.boards.append(ProcessBoard(built, self.toolchain))
        return self.boards[-1]
