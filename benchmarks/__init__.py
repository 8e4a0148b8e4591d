"""Benchmarks, run by `make bench`. Timings belong here and never in tests."""
