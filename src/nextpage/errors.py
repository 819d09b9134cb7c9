"""The one exception that nextpage raises on purpose."""


class NextpageError(Exception):
    """Something the caller can mend. The message names the input, the cause and the way out in a sentence."""


def installing(extra: str) -> str:
    """How to get an optional dependency, for the way out of a message."""
    return f"run `pip install '.[{extra}]'` in nextpage's clone"
