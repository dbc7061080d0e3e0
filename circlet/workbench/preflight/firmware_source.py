"""Writes the C++ that puts a model into TFLite Micro firmware: its bytes, arena, resolver and self-test."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from itertools import product

from circlet.errors import InputError, quoted
from circlet.interpreter.interpreter import Interpreter
from circlet.limits import Limits
from circlet.schema import Model
from circlet.schema.source import split_key
from circlet.workbench.device.self_test import ModelCalls, self_test_text
from circlet.workbench.files import Path, write_folder
from circlet.workbench.golden.format import read_header
from circlet.workbench.preflight.report import Preflight
from circlet.workbench.running import entry_point
from circlet.workbench.tflite_micro.operators import micro_kernel
from circlet.workbench.tflite_micro.versions import LIBRARIES

_BYTES_PER_LINE = 16
_NOTICE = "// Written by `circlet preflight -o`. Write it again whenever the model changes.\n"

_HEADER = """//
{scope}
#pragma once

#include <cstddef>

#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

namespace {name} {{

extern const unsigned char kModel[];
constexpr std::size_t kModelSize = {model_size};

// Enough for: {builds}.
constexpr std::size_t kTensorArenaSize = {arena_size};
constexpr int kResourceVariables = {variables};

using OpResolver = tflite::MicroMutableOpResolver<{operators}>;
TfLiteStatus RegisterOps(OpResolver& resolver);

// The one interpreter, with its tensors allocated in a static arena; or nullptr if that failed.
tflite::MicroInterpreter* GetInterpreter();

// The same, built anew. Unlike its Reset(), this puts every kind of state back to its initial value.
tflite::MicroInterpreter* ResetInterpreter();

// Runs a golden's samples, and leaves the state reset. `circlet preflight --self-test` writes its source.
// Returns 0; or the number of the first sample that is wrong, from 1 up; or -1 if allocating failed.
int SelfTest();

}}  // namespace {name}
"""
_SOURCE = """#include "{stem}.h"

#include <cstdint>
#include <cstring>
#include <new>

#include "tensorflow/lite/micro/micro_allocator.h"
#include "tensorflow/lite/micro/micro_resource_variable.h"

namespace {name} {{

TfLiteStatus RegisterOps(OpResolver& resolver) {{
{registrations}  return kTfLiteOk;
}}

static tflite::MicroInterpreter* interpreter = nullptr;
static bool is_allocated = false;

tflite::MicroInterpreter* ResetInterpreter() {{
  alignas(16) static std::uint8_t arena[kTensorArenaSize];
  alignas(tflite::MicroInterpreter) static std::uint8_t place[sizeof(tflite::MicroInterpreter)];
  static OpResolver resolver;
  static const TfLiteStatus registered = RegisterOps(resolver);
  if (registered != kTfLiteOk) return nullptr;
  if (is_allocated) interpreter->~MicroInterpreter();
  std::memset(arena, 0, kTensorArenaSize);
  auto* allocator = tflite::MicroAllocator::Create(arena, kTensorArenaSize);
  auto* variables = {create_variables};
  const tflite::Model* model = tflite::GetModel(kModel);
  interpreter = new (place) tflite::MicroInterpreter(model, resolver, allocator, variables);
  is_allocated = interpreter->AllocateTensors() == kTfLiteOk;
  return is_allocated ? interpreter : nullptr;
}}

tflite::MicroInterpreter* GetInterpreter() {{ return is_allocated ? interpreter : ResetInterpreter(); }}

}}  // namespace {name}
"""
_DATA = """namespace {name} {{

extern const unsigned char kModel[];
alignas(16) const unsigned char kModel[] = {{
{rows}
}};

}}  // namespace {name}
"""
_SELF_TEST = """
int {name}::SelfTest() {{
  tflite::MicroInterpreter* interpreter = ResetInterpreter();
  return interpreter ? run_samples(interpreter) : -1;
}}
"""


def write_sources(
    model: Model,
    report: Preflight,
    model_path: Path,
    folder: Path,
    self_test: Path | None = None,
    limits: Limits = Limits(),  # noqa: B008 - immutable
) -> list[str]:
    """Write a header and source files, named after the model's file, and give their paths.

    `self_test` is a golden, for a function that checks its samples on the board.
    """
    stem, suffix = _identifier(model_path), LIBRARIES[report.library].source_suffix
    name = "the_model" if stem == "model" else stem  # sketches and examples have a variable `model`
    header, source, data = _sources(model, report, stem, name)
    texts = {f"{stem}.h": header, f"{stem}{suffix}": source, f"{stem}_data{suffix}": data}
    if self_test is not None:
        texts[f"{stem}_self_test{suffix}"] = _self_test(model, self_test, stem, name, limits)
    for path in (os.path.join(folder, file) for file in texts):
        if os.path.isfile(path) and not _is_generated(path):
            raise InputError(
                f"circlet did not write {quoted(path)}, and will not replace it; choose another folder"
            )
    # Builds compile all that they find, so what was written for an earlier model must not stay.
    for part, library in product(("", "_data", "_self_test"), LIBRARIES.values()):
        if _is_generated(os.path.join(folder, file := stem + part + library.source_suffix)):
            texts.setdefault(file, "// This file is no longer in use.\n")
    files = {file: (_NOTICE + text).encode() for file, text in texts.items()}
    return write_folder(folder, files, protect=[model_path])


def _is_generated(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return _NOTICE.strip().encode() in file.read(4096)
    return False


def _identifier(model_path: Path) -> str:
    """A C++ name from that of the file or its array. It ends in "model", so it is no keyword."""
    path, array = split_key(os.fspath(model_path))
    stem = array or os.path.splitext(os.path.basename(os.path.abspath(path)))[0]
    words = re.findall("[a-z0-9]+", stem.lower())
    name = "_".join(words if words[-1:] == ["model"] else [*words, "model"])
    return f"the_{name}" if name[0].isdigit() else name


def _self_test(model: Model, golden: Path, stem: str, name: str, limits: Limits) -> str:
    recorded = read_header(golden)
    if recorded.numerics != "tflm":
        raise InputError(f"the golden has {recorded.numerics} numerics, but TFLite Micro's are tflm")
    runner = entry_point(Interpreter(model, "reference", limits=limits), recorded.signature)
    inputs, outputs = model.subgraphs[0].inputs, model.subgraphs[0].outputs
    if runner.graph.index or not (
        {info.index for info in runner.inputs} == set(inputs)
        and {info.index for info in runner.outputs} <= set(outputs)
    ):
        raise InputError("TFLite Micro cannot call the golden's signature; record one without --signature")
    calls = ModelCalls(
        "static int run_samples(tflite::MicroInterpreter* interpreter)",
        f"{name}::ResetInterpreter()",
        "interpreter->Invoke() != kTfLiteOk",
        [f"interpreter->input({inputs.index(info.index)})->data.raw" for info in runner.inputs],
        [f"interpreter->output({outputs.index(info.index)})->data.raw" for info in runner.outputs],
    )
    text = self_test_text(stem, runner, runner.inputs, runner.outputs, golden, calls)
    return text + _SELF_TEST.format(name=name)


def _sources(model: Model, report: Preflight, stem: str, name: str) -> list[str]:
    """The header, its source and the model's bytes. No text of the model's goes into them."""
    operators = {(op.name, op.is_custom) for graph in model.subgraphs for op in graph.operators}
    own = sum(is_custom and micro_kernel(operator, True) is None for operator, is_custom in operators)
    registrations = [f"  TF_LITE_ENSURE_STATUS(resolver.{method}());\n" for method in report.resolver]
    if own:
        registrations.append(f"  // Register the model's {own} custom operator(s) here, with AddCustom().\n")
    rows = (model.source[at : at + _BYTES_PER_LINE] for at in range(0, len(model.source), _BYTES_PER_LINE))
    fields = {
        "name": name,
        "stem": stem,
        "scope": "\n".join(f"// {line}" for line in report.scope),
        "model_size": len(model.source),
        "builds": "; ".join(f"{arena.kernels} kernels on {arena.target}" for arena in report.arenas),
        "arena_size": report.arena_bytes,
        "variables": report.resource_variables,
        "operators": max(len(report.resolver) + own, 1),
        "registrations": "".join(registrations),
        "create_variables": "tflite::MicroResourceVariables::Create(allocator, kResourceVariables)"
        if report.resource_variables
        else "static_cast<tflite::MicroResourceVariables*>(nullptr)",
        "rows": "\n".join(f"    0x{row.hex(',').replace(',', ', 0x')}," for row in rows),
    }
    return [template.format_map(fields) for template in (_HEADER, _SOURCE, _DATA)]
