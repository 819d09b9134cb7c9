"""Columns under a header: CSV as spreadsheets save it, and the W3C logs of IIS and CloudFront."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import polars as pl

from nextpage.logs.fields import choose, require
from nextpage.logs.parser import Parser
from nextpage.logs.requests import SKIP, unquoted
from nextpage.logs.text import Lines, decode

SEPARATORS = ",;\t|"
TITLE_ROWS = 30
CELL_LINES = 50
"""How many lines a quoted cell may span. Past that, its opening quote is taken for a stray one."""


@dataclass(frozen=True)
class Delimited(Parser):
    columns: tuple[str, ...]
    separator: str
    top: frozenset[str]
    """The header, and any title above it."""

    def split(self, lines: Lines) -> pl.DataFrame:
        lines, continued = self._one_row_a_line(lines) if b'"' in lines.data else (lines, [])
        cells = _pick(lines, self.separator, self.columns, self.fields.names, quote='"')
        cells = cells.select(pl.all().str.strip_chars())
        skip = pl.Series(SKIP, dtype=pl.String).clear(len(cells)).scatter(continued, "continued row")
        if len(titles := lines.column.is_in(list(self.top)).arg_true()):
            cells = cells.select(pl.when(~pl.int_range(pl.len()).is_in(titles.implode())).then(pl.all()))
        return cells.with_columns(skip)

    def fits(self, line: str) -> bool:
        return super().fits(line) and line not in self.top

    def is_header(self, lines: pl.Series) -> pl.Series:
        return lines.is_in(list(self.top))

    def _one_row_a_line(self, block: Lines) -> tuple[Lines, list[int]]:
        """Join cells that span lines, and quote stray quotes, so that neither swallows the rows after it."""
        mark = re.escape(self.separator) if self.separator == "|" else self.separator
        cell = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        row = f"^{cell}(?:{mark}{cell})*$"
        lines = block.column
        odd = (~lines.str.contains(row)).arg_true().to_list()
        mended: dict[int, str] = {}
        continued: list[int] = []
        for first, last in pairwise([*odd, len(lines) + CELL_LINES]):
            if first not in mended:
                text = " ".join(lines[first : last + 1]) if last - first < CELL_LINES else '"'
                closed = re.match(row.replace("*", "*+"), text)
                if closed and len(_cells(text, self.separator)) == len(self.columns):
                    continued += range(first + 1, last + 1)
                    mended |= dict.fromkeys(range(first + 1, last + 1), "")
                else:
                    text = lines[first]
                cells = _cells(text, self.separator)
                mended[first] = self.separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)
        if mended:
            block = Lines(lines.clone().scatter(list(mended), list(mended.values())))
        return block, continued


@dataclass(frozen=True)
class W3C(Parser):
    columns: tuple[str, ...]

    @classmethod
    def under(cls, header: str) -> Self:
        columns = tuple(header.split()[1:])
        return cls(choose(columns, {}), columns)

    def split(self, lines: Lines) -> pl.DataFrame:
        end = lines.data[-4096:]
        if b"\t" not in end and b' "' in end:  # IIS's Advanced Logging quotes its values.
            cells = Delimited(self.fields, self.columns, " ", frozenset()).split(lines)
        else:
            cells = _pick(lines, "\t" if b"\t" in lines.data else " ", self.columns, self.fields.names)
        return cells.with_columns(
            unquoted(cells[name]) for role, name in self.fields.pairs if role == "agent"
        )

    def sections(self, data: bytes) -> list[tuple[Self, bytes]]:
        found, parser, start = [], self, 0
        for header in re.compile(rb"#Fields:[^\n]*").finditer(data, 0, data.find(b"\n", data.rfind(b"#"))):
            if data[header.start() - 1 : header.start()] not in (b"", b"\n"):
                continue
            if (other := self.under(decode(header[0]))) != parser and other.fields.usable:
                found.append((parser, data[start : header.start()]))
                parser, start = other, header.start()
        return [*found, (parser, data[start:])]


def delimited(lines: list[str], given: Mapping[str, str], source: str) -> Delimited | None:
    """Find the header among the first lines, and the separator with which it makes most sense."""
    rows = [line for line in lines[: TITLE_ROWS * 10] if line.strip(SEPARATORS + ' "')][:TITLE_ROWS]
    numbered = bool(given) and all(name.isdigit() for name in given.values())
    best, best_score = None, (False, 0)
    for number, line in enumerate(rows):
        for separator in filter(line.__contains__, SEPARATORS):
            names = [cell.strip() for cell in _cells(line, separator)]
            if numbered:
                names = [str(place + 1) for place in range(len(names))]
            fields = choose(names, given)
            below = rows[number + 1 : number + 4]
            even = (
                len(names) > 1 and below and all(len(_cells(row, separator)) == len(names) for row in below)
            )
            wordy = all(re.fullmatch(r"([^\W\d][\w ()./$%-]{0,60})?", name) for name in names)
            if (score := (fields.usable, len(fields.pairs) + bool(even and wordy))) > best_score:
                top = frozenset(() if numbered else rows[: number + 1])
                best, best_score = Delimited(fields, tuple(names), separator, top), score
        if best_score[0]:
            break
    return best and replace(best, fields=require(list(best.columns), given, source))


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])


def _pick(
    lines: Lines, separator: str, columns: tuple[str, ...], names: list[str], quote: str | None = None
) -> pl.DataFrame:
    cells = lines.cut(separator, map(columns.index, names), quote)
    return pl.DataFrame({name: cells[columns.index(name)] for name in names})
