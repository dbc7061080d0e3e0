"""Writes LLVM IR. Imported only when the code cache misses."""
