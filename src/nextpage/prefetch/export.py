"""A model's hints as static files, for the script, nginx and the middleware."""

import json
import os
import re
from collections import defaultdict
from importlib.resources import files as resources
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

import numpy as np

from nextpage.counting.store import NONE
from nextpage.errors import NextpageError
from nextpage.files import PathLike
from nextpage.models.base import Model
from nextpage.prefetch import layout, speculation
from nextpage.prefetch.folder import ours, publish
from nextpage.prefetch.options import Options
from nextpage.prefetch.planner import Hints, Planner
from nextpage.prefetch.safety import spelled

_PAGES_PER_SHARD = 4
_RULES = "nextpage-rules"
_LONGEST_NAME = 240  # Bytes. File systems allow 255.

Row = list[tuple[str, int]]
Table = dict[str, dict[str, Row]]


class Exported(NamedTuple):
    pages: int
    """How many have hints."""
    used: float
    """Fetches per page view that the model expects to be used."""
    waste: float
    """And to be wasted."""
    held: dict[str, list[str]]
    """The URLs held back for each reason, busiest first. Some are private, so this is for the owner alone."""
    nginx: Path | None
    """The file to include, if there is one."""
    example: str
    """A busy page that has hints for whoever opens it directly, to try the set-up on."""


def export(
    model: Model, folder: PathLike, options: Options | None = None, *, nginx: bool = False
) -> Exported:
    """Write the hints. A folder that has the files for nginx keeps them, as nginx would miss its include."""
    planner, folder = Planner(model, options), Path(folder)
    table = _table(planner)
    # The number never falls, so that copies of the script in caches stay right.
    shards = max(1 << (len(table) // _PAGES_PER_SHARD).bit_length(), _shards_in(folder))
    content: dict[str, Table] = {layout.shard_file(number, shards): {} for number in range(shards)}
    for page, rows in table.items():
        content[layout.shard(page, shards)][page] = rows
    files = {name: _json(shard) for name, shard in content.items()}
    if nginx := nginx or layout.NGINX in ours(folder):
        files |= _nginx_rules(table) | {layout.NGINX: _nginx_include(folder, planner.options)}
    publish(folder, files | _fixed_files(shards, planner.options))

    held, example = defaultdict(list), ""
    for busy in np.argsort(-planner.views, kind="stable").tolist():
        if reason := planner.held[busy]:
            held[reason].append(model.pages.urls[busy])
        elif not example:
            rows = table.get(page := spelled(model.pages.urls[busy]), {})
            example = page if rows and all(rows.get(key) != [] for key in (layout.ANY, layout.ENTRY)) else ""
    include = folder.absolute() / layout.NGINX if nginx else None
    return Exported(len(table), *planner.expected(), dict(held), include, example or "/")


def switch_off(folder: PathLike) -> None:
    """Withdraw all hints, and leave in place the files that pages and nginx refer to."""
    folder = Path(folder)
    if not (names := ours(folder)):
        raise NextpageError(f"{folder} holds no export to switch off: name the folder that you exported to.")
    include = folder / layout.NGINX
    kept = {layout.NGINX: include.read_bytes()} if layout.NGINX in names and include.exists() else {}
    publish(folder, kept | _fixed_files(0, Options()))


def _table(planner: Planner) -> Table:
    def row(hints: Hints, number: int) -> Row:
        return [(url, round(100 * chance)) for url, chance in planner.named(hints, number)]

    urls, table = planner.model.pages.urls, dict[str, dict[str, Row]]()
    for page in np.flatnonzero(planner.hinted).tolist():
        table[spelled(urls[page])] = {layout.ANY: row(planner.usual, page)}
    for number, (before, page) in enumerate(zip(planner.before.tolist(), planner.page.tolist(), strict=True)):
        rows = table[spelled(urls[page])]
        if (own := row(planner.paired, number)) != rows[layout.ANY]:
            rows[layout.ENTRY if before == NONE else spelled(urls[before])] = own
    return {page: rows for page, rows in table.items() if any(rows.values())}


def _shards_in(folder: Path) -> int:
    shards = layout.read(folder, layout.STATE).get("shards")
    return shards if isinstance(shards, int) and layout.shard_file(0, shards) in ours(folder) else 0


def _fixed_files(shards: int, options: Options) -> dict[str, bytes]:
    signed_in = speculation.signed_in(options.cookies)
    settings = {
        "shards": shards,
        "holdout": options.holdout,
        "prerender": options.prerender,
        "signedIn": signed_in,
        "unwanted": speculation.UNWANTED_LINKS,
    }
    script = re.sub(rb"\s*([^\w\s])\s*", rb"\1", re.sub(rb"(?m)^ *//.*", b"", _template("nextpage.js")))
    return {
        layout.SIGNAL: b"",
        layout.SCRIPT: script.replace(b"SETTINGS", _json(settings)),
        layout.STATE: _json({"shards": shards, "signed_in": signed_in}),
    }


def _nginx_rules(table: Table) -> dict[str, bytes]:
    """A file for each page, at its decoded path, where nginx finds it with no table to reload."""
    files = {f"{_RULES}/none.json": b"{}"}
    for page, rows in table.items():
        path = unquote_to_bytes(page)
        if rows[layout.ANY] and b"_.json" not in path and max(map(len, path.split(b"/"))) < _LONGEST_NAME:
            rules = speculation.rules([url for url, _ in rows[layout.ANY]])
            files[f"{_RULES}/pages{os.fsdecode(path)}_.json"] = _json(rules)
    return files


def _nginx_include(folder: Path, options: Options) -> bytes:
    if re.search(r'["$\\\x00-\x1f]', rules := str(folder.absolute() / _RULES)):
        raise NextpageError(
            f'nginx cannot name the folder {folder.absolute()}: choose one without " $ or \\.'
        )
    values = {
        "RULES": rules,
        "SIGNED_IN": speculation.signed_in(options.cookies),
        "SHOWN": speculation.SHOWN,
        "FORGET": speculation.FORGET,
        "MEDIA_TYPE": speculation.MEDIA_TYPE,
    }
    return re.sub(rb"@(\w+)@", lambda name: os.fsencode(values[name[1].decode()]), _template("nginx.conf"))


def _template(name: str) -> bytes:
    return (resources("nextpage.prefetch") / name).read_bytes()


def _json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
