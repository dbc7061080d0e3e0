"""The emitters that every target shares, by the method that each writes."""

from __future__ import annotations

from circlet.pal.compiler.codegen.depthwise import DepthwiseEmitter
from circlet.pal.compiler.codegen.dot import DotEmitter
from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.map import MapEmitter
from circlet.pal.compiler.codegen.reduce import ReduceAlongEmitter, ReduceEmitter
from circlet.pal.compiler.routine import Method

EMITTERS: dict[Method, type[Emitter]] = {
    Method.MAP: MapEmitter,
    Method.REDUCE: ReduceEmitter,
    Method.REDUCE_ALONG: ReduceAlongEmitter,
    Method.DEPTHWISE: DepthwiseEmitter,
    Method.DOT: DotEmitter,
}
