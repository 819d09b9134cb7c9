"""Keeping a model up to date from logs that grow: nightly, or line by line. Knows nothing of HTTP."""
