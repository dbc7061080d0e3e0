"""Speed and memory, beside the peers. Run each module with `python -m benchmarks.NAME`."""
