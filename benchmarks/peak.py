"""The most multiply-adds a second that one core can do: independent dot products, on registers alone."""

import ctypes
from functools import cache

import llvmlite.binding as llvm
from llvmlite import ir

from benchmarks.timing import interleaved
from circlet.pal.compiler.cpu.host import choose_target
from circlet.pal.compiler.cpu.machine_code import target_machine
from circlet.pal.compiler.llvm.builder import F32, I32, I64, POINTER, VOID, Builder, vector
from circlet.pal.compiler.llvm.vectors import Vectors
from circlet.pal.compiler.routine import Multiply

CHAINS, ROUNDS = 12, 100_000


@cache
def peak_rate(dtype):
    """For activations of this type: "float32", "int16" or "int8"."""
    target = choose_target()
    multiply = Multiply.QUAD if dtype == "int8" and target.quad_input else Multiply.PAIR
    if dtype == "float32":
        multiply = Multiply.FLOAT
    module = ir.Module()
    builder = Builder(module, "spin", VOID, [POINTER, I64])
    kind = vector(F32 if multiply is Multiply.FLOAT else I32, target.lanes)
    places = [builder.advance(builder.args[0], kind, index) for index in range(CHAINS + 1)]
    weights, *totals = [builder.read(place, kind) for place in places]
    for _ in builder.loop(builder.args[1], carry=totals):
        totals[:] = [
            target.multiply_add(Vectors(builder), multiply, total, total, weights) for total in totals
        ]
    for place, total in zip(places, totals, strict=False):
        builder.effect("store", total, place, align=1)
    builder.effect("ret_void")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), target_machine(target))
    engine.finalize_object()
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(engine.get_function_address("spin"))
    memory = ctypes.create_string_buffer(64 * (CHAINS + 1))
    return CHAINS * ROUNDS * target.lanes * multiply.group / interleaved({0: lambda: spin(memory, ROUNDS)})[0]
