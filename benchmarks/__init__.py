"""Timings, side by side with peers. Run them with `python -m benchmarks`, on an otherwise idle machine."""
