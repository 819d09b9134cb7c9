"""Serving: the HTTP API, and middleware that loads neither Polars nor Numba."""
