"""Bytes to blocks of whole lines, and blocks to columns of text."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import IO

import polars as pl

MAX_LINE = 2**20
"""Bytes. Servers refuse requests of a hundredth of this."""


def blocks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """Whole lines that end in a line feed. Of a line over the limit, only enough to show that is held."""
    rest = b""
    while chunk := stream.read(size):
        if chunk.endswith(b"\r"):
            chunk += stream.read(1)
        chunk = tidy(chunk)
        if end := chunk.rfind(b"\n") + 1:
            yield b"".join((rest, memoryview(chunk)[:end])).removeprefix(BOM_UTF8)
            rest = b""
        rest = (rest + chunk[end:])[: MAX_LINE + 1 + len(BOM_UTF8)]
    if rest:
        yield rest.removeprefix(BOM_UTF8) + b"\n"


def tidy(data: bytes) -> bytes:
    """One kind of line end, and none of the zeros that truncating a live log leaves behind."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.translate(None, b"\0") if b"\0" in data else data


def decode(data: bytes) -> str:
    """Bytes that are not UTF-8 are spelled `\\xhh`, as servers themselves spell them."""
    return data.decode(errors="backslashreplace")


def lines_of(data: bytes) -> pl.Series:
    if not data:
        return pl.Series("line", [], pl.String)
    # Polars would take a block that begins like a compressed file for one.
    text = data if data.isascii() and data[:1] != b"x" else b"\n" + decode(data).encode()
    return pl.read_lines(text).to_series()[text is not data :]


def mend(values: pl.Series, odd: pl.Series, repair: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Repair only the odd values, so that a rare case costs the usual one nothing."""
    if not odd.any():
        return values
    rows = odd.arg_true()
    return repair(values) if len(rows) == len(values) else values.clone().scatter(rows, repair(values[rows]))


def by_distinct(values: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Convert each distinct value once."""
    distinct = values.unique()
    converted = convert(distinct)
    return values.replace_strict(distinct, converted, return_dtype=converted.dtype)
