"""Fuzzers. CONTRIBUTING.md gives their commands and results."""
