"""The default model: counts of many contexts, weighed by a small network."""
