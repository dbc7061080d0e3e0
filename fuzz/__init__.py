"""Fuzzers. docs/reliability.md gives their commands and results."""
