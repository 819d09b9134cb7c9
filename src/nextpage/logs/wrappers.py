"""What containers and syslog put around a server's lines. The time that counts is the inner line's."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from nextpage.logs.fields import Fields
from nextpage.logs.records import Records
from nextpage.logs.text import Lines

_STAMP = r"\d{4}-\d\d-\d\dT\S+"
ADDRESS = r"(?:\d+\.\d+\.\d+\.\d+|[\da-f]*:[\da-f]*:[\da-f:.]+)"
COLOUR = r"(?:\x1b\[[\d;]*m)"


@dataclass(frozen=True)
class Wrapper:
    """A prefix. `peel` is for recognising a few lines, and `unwrap` for reading many."""

    prefix: str

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self.prefix)

    def peel(self, line: str) -> str | None:
        return line[found.end() :] if (found := self.pattern.match(line)) else None

    def unwrap(self, lines: pl.Series) -> pl.Series:
        return lines.str.replace("^" + self.prefix, "")


class Kubernetes(Wrapper):
    def unwrap(self, lines: pl.Series) -> pl.Series:
        """A long line comes in parts, all but the last marked P. It is given whole in the last's place."""
        _, stream, mark, inner = lines.str.splitn(" ", 4).struct.unnest()
        if not (partial := mark.eq_missing("P")).any():
            return inner
        parts = pl.DataFrame({"inner": inner, "stream": stream, "partial": partial})
        parts = parts.with_columns(line=(~pl.col("partial")).cum_sum(reverse=True).over("stream"))
        whole = pl.col("inner").str.join().over("stream", "line")
        return parts.select(pl.when(~pl.col("partial")).then(whole)).to_series()


class Docker(Wrapper):
    def peel(self, line: str) -> str | None:
        with suppress(ValueError, RecursionError, KeyError):
            if line.startswith("{") and self.prefix in line:
                return str(json.loads(line)["log"]).rstrip()
        return None

    def unwrap(self, lines: pl.Series) -> pl.Series:
        inner = Records(Fields(()), ((("log",), pl.String()),)).split(Lines(lines))
        return inner.to_series().str.strip_chars_end()


class Labels(Wrapper):
    """Whatever a process manager or a logger puts before the client's address, which the prefix captures."""

    def peel(self, line: str) -> str | None:
        return line[found.start(1) :] if (found := self.pattern.match(line)) else None

    def unwrap(self, lines: pl.Series) -> pl.Series:
        return lines.str.replace("^" + self.prefix, "$1")


WRAPPERS = {
    "Docker's json-file": Docker('"log"'),
    "Kubernetes": Kubernetes(rf"{_STAMP} std(?:out|err) [FP] "),
    "Compose": Wrapper(rf"{COLOUR}*[\w.@-]+ +\| ?{COLOUR}* ?(?:{_STAMP} )?"),
    "syslog": Wrapper(rf"(?:<\d+>)?(?:\w{{3}} [ \d]\d \d\d:\d\d:\d\d|{_STAMP}) \S+ [^\s:]+: "),
    "syslog, RFC 5424": Wrapper(rf"<\d+>1 {_STAMP} \S+ \S+ \S+ \S+ (?:-|(?:\[[^\]]*\])+) "),
    "kubectl and docker logs": Wrapper(rf"(?:\[pod/\S+\] (?:{_STAMP} )?|{_STAMP} )"),
    # A single word is a virtual host.
    "labels": Labels(rf"(?:\S*[^\s,] +){{2,8}}?({ADDRESS} - \S+ \[)"),
    "none": Wrapper(""),
}
