"""Benchmarks and simulation studies. Run them from the repository root with `python -m`."""
