"""The one exception that nextpage raises on purpose."""


class NextpageError(Exception):
    """Something the caller can mend. The message names the input, the cause and the way out in a sentence."""
