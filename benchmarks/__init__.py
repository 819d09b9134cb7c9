"""Benchmarks, one module a topic: `python -m benchmarks DATA [TOPIC...]`."""
