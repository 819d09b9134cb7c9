"""A model in, what is safe and worth loading early out. Knows nothing of serving HTTP."""
