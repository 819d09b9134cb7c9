"""The files of an export, for those who write them and those who read them."""

import json
from pathlib import Path
from typing import Any

from nextpage.files import PathLike

SCRIPT = "nextpage.js"
SIGNAL = "nextpage-signal"
"""It has no extension, so that rules which cache assets or keep them out of the log pass it by."""
STATE = "nextpage.json"
"""`shards`, which is 0 while prefetching is off, and `signed_in`, the regex for session cookies."""
NGINX = "nextpage-nginx.conf"

ANY, ENTRY = "*", ""
"""A shard maps page -> the page before it -> [[URL, percent], ...]. These stand for any page and for none."""


def shard(page: str, shards: int) -> str:
    """The file that holds a page's hints. The script computes the same."""
    digest = 0
    for byte in page.encode():
        digest = (digest * 31 + byte) % 1_000_003
    return shard_file(digest % shards, shards)


def shard_file(number: int, shards: int) -> str:
    return f"nextpage-hints/{shards}/{number}.json"


def read(folder: PathLike, name: str) -> dict[str, Any]:
    """One of an export's JSON files, or nothing if it is absent or damaged."""
    try:
        content = json.loads(Path(folder, name).read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def is_off(folder: PathLike) -> bool:
    """Whether the owner has run `export --off` here."""
    return read(folder, STATE).get("shards") == 0
