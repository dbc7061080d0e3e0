"""Compiles LLVM IR to an object file, as a script in a process of its own.

LLVM's options are global, it reports the sizes of stack frames only on its standard error, and it ends
the process if it meets what it cannot compile. None of that should touch the caller.

    python backend.py TRIPLE CPU FEATURES < module.ll > module.o
"""

import sys

import llvmlite.binding as llvm

_OPTIONS = (
    # The emitters order their instructions for few registers and for loads that follow each other.
    "-enable-misched=false",
    "-pre-RA-sched=source",
    "-enable-post-misched=false",
    "-post-RA-scheduler=false",
    "-disable-lsr",  # see MicrocontrollerBuilder
    "-disable-arm-loloops",  # their counter's register is wanted for a sum
)


def main(triple: str, cpu: str, features: str) -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for option in _OPTIONS:
        llvm.set_option("circlet", option)
    module = llvm.parse_assembly(sys.stdin.read())
    module.verify()
    is_bare_metal = triple.startswith(("thumb", "riscv32"))
    abi = ("ilp32f" if triple.endswith("hf") else "ilp32") if triple.startswith("riscv32") else ""
    machine = llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=2, reloc="static" if is_bare_metal else "pic", codemodel="small", abiname=abi
    )
    module.data_layout = str(machine.target_data)
    sys.stdout.buffer.write(machine.emit_object(module))


if __name__ == "__main__":
    main(*sys.argv[1:])
