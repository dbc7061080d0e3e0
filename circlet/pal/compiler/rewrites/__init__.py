"""Optional passes that both pipelines use. They run in any order, and change no result."""
