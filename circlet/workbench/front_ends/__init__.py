"""Writes front ends: ordinary models that turn one window of 16-bit sound into one frame of features.

`settings` says what to compute. `spectral` has the float features of `tf.signal`, and `microfrontend` the
integer ones of TFLite Micro. Both use only operators that TFLite Micro has.
"""

from circlet.workbench.front_ends.building import build_front_end
from circlet.workbench.front_ends.settings import Settings, settings_for

__all__ = ["Settings", "build_front_end", "settings_for"]
