"""Prints as C99 the LLVM module that would otherwise become an object file. It knows no operator."""
