"""Tensors that a device has dumped: in a serial log, a .npz archive, or a folder of files.

`streams` finds each layer's numbers, with the help of `log`, `names` and `numbers`; `unread` points out
whatever else may be values. `dump` cuts the streams into samples of the model's own types.

Everything is accounted for: a dump passes only if each tensor in it is whole and nothing is left over. How
numbers are read depends on their form and count alone, never on the values that the model computes.
"""
