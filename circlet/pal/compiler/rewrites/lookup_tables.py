"""Replaces long chains of operations that depend on one 8-bit value by a table.

Fusion makes such chains: x times its logistic, or DEQUANTIZE, a float function and QUANTIZE. The table
is filled by the chain itself, so results cannot change.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.target import Target
from circlet.pal.formula import Kind, Value, apply, look_up, rebuilt, rewrite, value_of, walk
from circlet.pal.ir.extents import hint
from circlet.pal.ir.operations import C_LIBRARY, Op
from circlet.pal.ir.program import Compute, Program
from circlet.pal.ir.views import Array, View

_ENTRIES = 256
_LEAST_ELEMENTS = 2 * _ENTRIES
"""A smaller step does less work than filling the table would."""
_LIBRARY_CALL_INSTRUCTIONS, _RESCALE_INSTRUCTIONS = 20, 6


def use_lookup_tables(program: Program, options: Options) -> Program:
    def change(step: Compute) -> list[Compute]:
        value = _tabulated(step.value, hint(step.out.size), options.target)
        return [step if value is step.value else replace(step, value=value)]

    return program.transformed(change)


def _tabulated(root: Value, elements: int, target: Target) -> Value:
    """`root` for a step that computes so many `elements`."""
    if elements < _LEAST_ELEMENTS or not root.args:
        return root
    loads: dict[View, Value] = {}
    root = rewrite(root, lambda node: node if node.args else loads.setdefault(node.detail, node), Op.LOAD)
    nodes = walk([root])
    sources: dict[Value, Value] = {}
    """For each node that depends on one narrow value alone, that value."""
    for node in nodes:
        found = {sources.get(arg) for arg in node.args if arg.op is not Op.LITERAL}
        if len(found) == 1 and (source := found.pop()) is not None and _is_pure(node):
            sources[node] = source
        elif node.kind is Kind.INT and not node.is_known and node.high - node.low < _ENTRIES:
            sources[node] = node
    ends = {
        arg for node in nodes for arg in node.args if arg in sources and sources.get(node) is not sources[arg]
    }
    tables = {end: _chain(end, sources[end]) for end in (*ends, root) if end in sources}
    tables = {end: chain for end, chain in tables.items() if _is_worth_a_table(chain, target)}
    if not tables:
        return root
    done: dict[Value, Value] = {}
    for node in nodes:
        if node in tables:
            source = sources[node]
            done[node] = look_up(_entries(tables[node], source), done[source] - source.low)
        else:
            done[node] = rebuilt(node, tuple(done[arg] for arg in node.args))
    return done[root]


def _is_pure(node: Value) -> bool:
    """Whether the node's arguments alone decide it."""
    if node.op is Op.LOAD:
        return bool(node.detail.is_constant and node.detail.unbroadcast().size == 1)
    return node.op is not Op.CHECK


def _chain(end: Value, source: Value) -> list[Value]:
    """The operations from `source` to `end`, in order."""
    before = set(walk([source]))
    return [node for node in walk([end]) if node.args and node not in before]


def _is_worth_a_table(chain: list[Value], target: Target) -> bool:
    if not chain or chain[-1].kind not in (Kind.INT, Kind.FLOAT32):
        return False
    # In instructions: a permute for each two registers of the table, or else a load for each lane.
    is_bytes = chain[-1].kind is Kind.INT and chain[-1].high - chain[-1].low < _ENTRIES
    cost = (8 if is_bytes else 20) if target.table_types else 3 * target.lanes
    costs = {Op.LOAD: cost, Op.RESCALE: _RESCALE_INSTRUCTIONS}
    costs |= dict.fromkeys(C_LIBRARY, _LIBRARY_CALL_INSTRUCTIONS)
    return sum(costs.get(node.op, 1) for node in chain) > cost + 2


def _entries(chain: list[Value], source: Value) -> Array:
    known = {source: value_of(np.arange(source.low, source.high + 1))}
    for node in chain:
        args = [known.get(arg, arg) for arg in node.args]
        if node.op is Op.LOAD:
            view = node.detail
            elements = view.buffer.data.view(view.dtype)
            known[node] = value_of(np.asarray(elements[view.offset + args[0].known]))
        else:
            known[node] = apply(node.op, *args, detail=node.detail)
    return np.broadcast_to(known[chain[-1]].known, source.high - source.low + 1)
