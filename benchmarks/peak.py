"""The most multiply-adds a second that one core can do: independent dot products, on registers alone."""

import ctypes
from functools import cache

import llvmlite.binding as llvm
from llvmlite import ir

from benchmarks.timing import interleaved
from circlet.pal.native.emit.code import F32, I32, I64, POINTER, VOID, Code, vector
from circlet.pal.native.emit.vectors import Vectors
from circlet.pal.native.jit import target_machine
from circlet.pal.native.targets import choose_target

CHAINS, ROUNDS = 12, 100_000


@cache
def peak_rate(dtype):
    """For activations of this type: "float32", "int16" or "int8"."""
    target = choose_target()
    how, group = ("quad", 4) if dtype == "int8" and target.quad_dot else ("pair", 2)
    if dtype == "float32":
        how, group = "float", 1
    module = ir.Module()
    code = Code(module, "spin", VOID, [POINTER, I64])
    kind = vector(F32 if how == "float" else I32, target.lanes)
    places = [code.advance(code.args[0], kind, index) for index in range(CHAINS + 1)]
    weights, *totals = [code.read(place, kind) for place in places]
    for _ in code.loop(code.args[1], carry=totals):
        totals[:] = [Vectors(code, target).multiply_add(how, total, total, weights) for total in totals]
    for place, total in zip(places, totals, strict=False):
        code.effect("store", total, place, align=1)
    code.effect("ret_void")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), target_machine(target))
    engine.finalize_object()
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(engine.get_function_address("spin"))
    memory = ctypes.create_string_buffer(64 * (CHAINS + 1))
    return CHAINS * ROUNDS * target.lanes * group / interleaved({0: lambda: spin(memory, ROUNDS)})[0]
