"""Sources in, batches of requests out."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from xopen import xopen

from nextpage.errors import NextpageError
from nextpage.logs.batch import Batch as Batch
from nextpage.logs.batch import Tally as Tally
from nextpage.logs.layout import Layout as Layout
from nextpage.logs.schema import SCHEMA

Sources = Any
_LINE = (
    r'^(?<address>\S+) .*?\[(?<time>[^\]]+)\] "(?<method>[A-Z]+) (?<url>[^ "]+)[^"]*" (?<status>\d+) (?<bytes>\S+)'
    r'(?: "(?<referrer>[^"]*)" "(?<agent>[^"]*)"(?: "(?<forwarded>[^"]*)")?)?'
)


def batches(sources: Sources, layout: Layout | None = None) -> Iterator[Batch]:
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if not Path(source).is_file():
            raise NextpageError(f"Cannot read {source}: there is no such file.")
        with xopen(source, "rb", threads=0) as file:
            lines = pl.DataFrame({"line": file.read().decode(errors="replace").splitlines()})
        tally = Tally(len(lines))
        found = lines.select(pl.col("line").str.extract_groups(_LINE)).unnest("line")
        if found["url"].is_null().all():
            found = lines.with_row_index("session").select("session", url=pl.col("line").str.split(" "))
            found = found.explode("url")
            tally.lines = len(found)
        else:
            tally.skip("unreadable", lines["line"].filter(found["url"].is_null()))
            found = found.drop_nulls("url").with_columns(
                pl.col("time").str.to_datetime("%d/%b/%Y:%H:%M:%S %z").dt.replace_time_zone(None),
                pl.col("referrer", "agent", "forwarded").replace("-", ""),
            )
        columns = [
            (pl.col(name) if name in found else pl.lit(None)).cast(kind, strict=False).alias(name)
            for name, kind in SCHEMA.items()
        ]
        yield Batch(found.select(columns), tally)
