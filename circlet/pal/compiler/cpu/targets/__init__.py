"""A module for each architecture, named as LLVM's triples begin. Its `TARGETS` go quickest first."""
