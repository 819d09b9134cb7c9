"""A disk that fills up, as far as this process can tell."""

import resource
from contextlib import contextmanager


@contextmanager
def full_disk(room):
    """No file can grow past so many bytes while the block runs."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
