"""The inner loops: formulas, the primitives that kernels record, and the PALs that run them."""
