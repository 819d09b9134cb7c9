"""A model and `Sessions` in, scores out. Knows nothing of any one model."""
