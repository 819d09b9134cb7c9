"""`Sessions` in, next-page probabilities out. `catalog.MODELS` lists the models; each is one module."""
