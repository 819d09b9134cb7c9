"""Requests in, people's page views out, cut into `Sessions`. Knows nothing of file formats or models."""
