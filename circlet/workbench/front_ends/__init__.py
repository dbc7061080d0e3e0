"""Writes front ends: ordinary models that turn one window of 16-bit sound into one frame of features.

`settings` says what to compute, and `building` writes it. `spectral` has the float features of `tf.signal`,
and `microfrontend` the integer ones of TFLite Micro. Both use only operators that TFLite Micro has.
"""
