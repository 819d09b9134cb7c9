"""The model file: NumPy's zip of arrays, with a JSON header. No pickle; the zip's checksums catch damage."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextpage.errors import NextpageError
from nextpage.files import PathLike, replacing
from nextpage.sessions.identity import Identity
from nextpage.sessions.pages import Pages

VERSION = 1

Arrays = dict[str, NDArray[Any]]


def write(path: PathLike, header: dict[str, Any], pages: Pages, state: Arrays) -> None:
    table = {"keys": pages.keys, "urls": pages.urls, "identity": pages.identity.to_json()}
    text = json.dumps({"version": VERSION, **header, "pages": table, "arrays": list(state)})
    arrays = {"nextpage": np.frombuffer(text.encode(), np.uint8), "facts": pages.facts, **state}
    with replacing(path, private=True) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read(path: PathLike) -> tuple[dict[str, Any], Pages, Arrays]:
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise NextpageError(f"Cannot read the model {path}: {error.strerror}.") from error
    try:
        with file, np.lib.npyio.NpzFile(file) as arrays:
            header = json.loads(arrays["nextpage"].tobytes())
            if header["version"] > VERSION:
                raise NextpageError(
                    f"{path} was saved by a newer nextpage (format {header['version']}): upgrade to open it."
                )
            state = {name: arrays[name] for name in ["facts", *header["arrays"]]}
        table = header.pop("pages")
        pages = Pages(table["keys"], table["urls"], state.pop("facts"), Identity.from_json(table["identity"]))
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise NextpageError(
            f"{path} is not a nextpage model, or is cut short or damaged: make one with `nextpage learn`."
        ) from error
    return header, pages, state
