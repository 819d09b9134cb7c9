"""Sessions in; frequent paths, rules and differences between segments out. Knows nothing of models."""
