"""Sources that are not read line by line: DataFrames, Parquet, JSON arrays and MSWeb."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import IO, Any

import polars as pl

from nextpage.errors import NextpageError
from nextpage.logs import sequences
from nextpage.logs.batch import Batch
from nextpage.logs.formats import naming, sift
from nextpage.logs.layout import Layout
from nextpage.logs.records import Records, first_of_array, matomo_actions, records
from nextpage.logs.requests import insist_on_times, requests_of
from nextpage.logs.text import MAX_DOCUMENT, Lines, decode, tidy

ROWS = 200_000


def kind_of(sample: bytes) -> str | None:
    if sample.startswith(b"PAR1"):
        return "Parquet"
    if re.match(rb"\s*\[\s*\{", sample):
        return "JSON"
    return "MSWeb" if sequences.looks_like_msweb(decode(sample[:8192]).splitlines()) else None


def document(kind: str, stream: IO[bytes], layout: Layout, source: str, origin: str) -> Iterator[Batch]:
    try:
        if kind == "Parquet":
            yield from table(pl.scan_parquet(stream), layout, source)
        elif len(data := stream.read(MAX_DOCUMENT + 1)) > MAX_DOCUMENT:
            raise NextpageError(
                f"Cannot read {source}: one {kind} document may hold {MAX_DOCUMENT >> 20} MiB, "
                "so export shorter periods, or JSON Lines."
            )
        elif kind == "MSWeb":
            yield sequences.msweb(Lines(tidy(data)).column, origin)
        else:
            yield from _array(data[data.index(b"[") :], layout, source)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise NextpageError(f"Cannot read {source}: it is not sound {kind}, so export it again.") from error


def table(rows: pl.LazyFrame, layout: Layout, source: str) -> Iterator[Batch]:
    if not (sample := rows.head(100).collect().with_columns(pl.col(pl.Datetime).cast(pl.Int64)).to_dicts()):
        raise NextpageError(f"Cannot read {source}: it is empty, so give a table that has page views in it.")
    parser = records(sample, layout.columns, source, logged=False)
    rows = rows.select(pl.selectors.by_name(parser.schema.names()))
    for start in range(0, rows.select(pl.len()).collect().item(), ROWS):
        yield _batch(rows.slice(start, ROWS).collect(), parser, layout, source)


def from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, since Polars' own conversion needs PyArrow for text."""
    if any(frame.index.names):
        frame = frame.reset_index()
    columns = []
    for name, values in frame.items():
        if values.dtype.kind == "M":
            columns.append(pl.Series(str(name), values.to_numpy("datetime64[us]")))
        else:
            columns.append(
                pl.Series(str(name), values.to_numpy(object, na_value=None).tolist(), strict=False)
            )
    return pl.DataFrame(columns)


def _array(data: bytes, layout: Layout, source: str) -> Iterator[Batch]:
    sample = first_of_array(decode(data[: 2**22]))
    if not sample:
        raise pl.exceptions.ComputeError
    if "actionDetails" in sample[0]:
        yield from table(matomo_actions(data).lazy(), layout, source)
    else:
        parser = records(sample, layout.columns, source, logged=True)
        yield _batch(pl.read_json(BytesIO(data), schema=parser.schema), parser, layout, source)


def _batch(rows: pl.DataFrame, parser: Records, layout: Layout, source: str) -> Batch:
    with naming(source):
        requests = requests_of(raw := parser.flatten(rows), parser.fields, layout.dates)
        insist_on_times(requests, raw, parser.fields)
    return sift(requests, requests["url"])
