"""Which URLs are the same page."""

from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Identity:
    """A site's rules for naming pages. They travel with its page table, into the model file."""

    def key(self, url: str) -> str | None:
        """The name that all spellings of this page share, or None if the page is excluded."""
        return url

    def merge(self, newer: Self) -> Self:
        """The rules of a table that has absorbed a newer one."""
        return newer

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(**saved)
