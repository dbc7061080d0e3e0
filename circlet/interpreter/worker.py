"""What the child process of `pal.runtime.background` does: load the model, and compile one exact image."""

from __future__ import annotations

import json

from circlet.interpreter.images import Entries, Recipe, Settings
from circlet.interpreter.runtime import Runtime
from circlet.interpreter.state import adopt
from circlet.limits import Limits
from circlet.pal import cache
from circlet.pal.image import file
from circlet.pal.runtime.executable import Variant
from circlet.schema.reader import parse


def answer(request: bytes, model: bytes) -> file.Pieces:
    """The key is this process's own, so a parent with other source or another processor refuses the image."""
    is_on_disk, settings, recipe, (shapes, block) = json.loads(request)
    settings, recipe = Settings(*settings), Recipe(*recipe)
    variant = Variant(tuple(map(tuple, shapes)), block)
    entries, limits = Entries(model, is_on_disk, settings), Limits(**settings.limits)
    parsed = parse(model, limits, is_on_disk)
    runtime = Runtime(parsed, "native", settings.numerics, settings.threads, limits, entries=entries)
    adopt(runtime.state, recipe.state)
    assert runtime.images is not None
    key = entries.key(recipe, variant)
    pieces = file.dump(key, runtime.images.document(*runtime.compile_exact(recipe, variant)), model)
    if is_on_disk:
        cache.write(key, pieces)
    return pieces
