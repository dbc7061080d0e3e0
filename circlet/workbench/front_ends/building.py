"""Writes a front end as a model file."""

from __future__ import annotations

from circlet.schema.builder import ModelBuilder
from circlet.schema.model import Format
from circlet.workbench.front_ends.chain import Chain
from circlet.workbench.front_ends.microfrontend import add_microfrontend
from circlet.workbench.front_ends.settings import Settings
from circlet.workbench.front_ends.spectral import add_spectral_features
from circlet.workbench.inputs.framing import ENTRY, stated_entry


def build_front_end(settings: Settings, format: Format = "tflite") -> bytes:
    """A model from int16 [1, window] to [1, features]. It states its rate and hop, for `--front-end`."""
    builder = ModelBuilder(f"circlet front-end {settings.kind}")
    chain = Chain(builder.subgraph(), "sound", "int16", (1, settings.window))
    (add_microfrontend if settings.kind == "microfrontend" else add_spectral_features)(chain, settings)
    chain.reshape("features", 1, settings.features)
    chain.graph.outputs(chain.last)
    builder.metadata(ENTRY, stated_entry(settings.rate, settings.hop))
    return builder.build(format)
