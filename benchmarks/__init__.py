"""Measurements of edgekiln. Run them from the repository root: `python -m benchmarks.peers`."""
