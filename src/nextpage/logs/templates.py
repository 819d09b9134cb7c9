"""Servers' text formats, written as nginx's `log_format`. Those we know and those pasted work alike."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import takewhile

import polars as pl

from nextpage.errors import NextpageError
from nextpage.logs.fields import choose
from nextpage.logs.parser import Parser
from nextpage.logs.text import mend

_COMMON = '[$time_local] "$request" $status $body_bytes_sent'
_COMBINED = f'{_COMMON} "$http_referer" "$http_user_agent"'
_OPEN_ENDED = f'{_COMBINED} "$extra_1" "$extra_2"'

KNOWN = {
    # The first that fits is taken. Lines may go on past the end, and those `_OPEN_ENDED` may stop early.
    "ingress-nginx": f"$remote_addr - $remote_user {_COMBINED} $request_length $request_time [$upstream] [",
    "Traefik": f'$remote_addr - $remote_user {_COMBINED} $count "$router" "$service" ${{request_time_ms}}ms',
    "Common or Combined": f"$remote_addr - $remote_user {_OPEN_ENDED}",
    "with virtual host": f"$host $remote_addr - $remote_user {_OPEN_ENDED}",
    "with identity": f"$remote_addr $identity $remote_user {_OPEN_ENDED}",
    "AWS load balancer": "$type $time_iso8601 $balancer $client_and_port $target $waiting "
    '$target_processing_time $answering $status $target_status $received $sent_bytes "$request" "$user_agent"',
}

APACHE = {
    "h": "$remote_addr", "a": "$remote_addr", "u": "$remote_user", "t": "[$time_local]", "r": "$request",
    "s": "$status", "b": "$body_bytes_sent", "B": "$body_bytes_sent", "O": "$bytes_sent", "m": "$request_method",
    "U": "$uri", "q": "$query_string", "v": "$server_name", "V": "$host", "D": "$request_time_us",
    "T": "$request_time", "{ms}T": "$request_time_ms", "{us}T": "$request_time_us", "{s}T": "$request_time",
    "{c}a": "$remote_addr", "{sec}t": "$msec", "{msec}t": "$msec", "{usec}t": "$msec", "%": "%",
}  # fmt: skip
_APACHE_FAMILIES = {"i": "http_", "o": "sent_http_", "C": "cookie_"}

_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_SHAPES = {
    "remote_addr": r"[^\s,]+(?:, ?[^\s,]+){0,20}",
    "remote_user": r'[^"]{0,200}?',
    "time_local": r"\d\d/\w{3}/\d{4}:\d\d:\d\d:\d\d [-+]\d{4}",
    "time_iso8601": r"\d{4}-\d\d-\d\dT[\d:.+Z-]+",
    "status": r"(?:\d{1,3}|-)",
}
_TIME_WIDTH = len("10/Mar/2026:10:00:00 +0000")


@dataclass(frozen=True)
class Template(Parser):
    """Lines are cut at quotes and then at the text between fields: many times quicker than a regex."""

    text: str

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """For telling formats apart."""
        parts = _VARIABLE.split(self.text.replace(_OPEN_ENDED, _COMMON))
        pattern = re.escape(parts[0])
        for name, after in zip(parts[1::2], parts[2::2], strict=True):
            up_to = rf"(?:[^\\{re.escape(after[0])}]|\\.)*+" if after else ""
            pattern += _SHAPES.get(name, up_to) + re.escape(after)
        return re.compile(pattern)

    def split(self, lines: pl.Series) -> pl.DataFrame:
        escaped = lines.str.contains("\\", literal=True)
        pieces = mend(lines, escaped, _percent_encode).str.split('"')
        found: dict[str, pl.Series] = {}
        for number, piece in enumerate(self.text.split('"')):
            if not set(_VARIABLE.findall(piece)).isdisjoint(self.fields.names):
                found |= self._cut(pieces.list.get(number, null_on_oob=True), _VARIABLE.split(piece))
        if "remote_addr" in found and (spaced := found["remote_addr"].str.contains(" ", literal=True)).any():
            alien = spaced & ~found["remote_addr"].str.contains(f"^{_SHAPES['remote_addr']}$")
            found = {name: values.set(alien, None) for name, values in found.items()}
        return pl.DataFrame({name: found[name] for name in self.fields.names})

    def _cut(self, text: pl.Series, parts: list[str]) -> dict[str, pl.Series]:
        """`parts` is literal text and names by turns."""
        names, afters, found = parts[1::2], parts[2::2], {}
        if names[-1] == "time_local" and afters[-1].startswith("]") and names[-2:-1] == ["remote_user"]:
            # Counted from the end, since a user name can hold anything.
            found[names.pop()] = text.str.slice(-_TIME_WIDTH - len(afters.pop()), _TIME_WIDTH)
        if parts[0]:
            text = text.str.strip_prefix(parts[0])
        while not set(names).isdisjoint(self.fields.names):
            if names[0] == "time_local":
                values = [text.str.head(_TIME_WIDTH), text.str.slice(_TIME_WIDTH + len(afters[0]))]
            elif not afters[0]:
                values = [text, text.clear(len(text))]
            else:
                alike = takewhile(lambda pair: pair[0] != "time_local" and pair[1] == afters[0], zip(names, afters, strict=True))  # fmt: skip
                values = text.str.splitn(afters[0], len(list(alike)) + 1).struct.unnest().get_columns()
            *cut, text = values
            found |= dict(zip(names, cut, strict=False))
            del names[: len(cut)], afters[: len(cut)]
        return found


def _percent_encode(lines: pl.Series) -> pl.Series:
    """Turn a server's escapes into those of URLs, which hold no quote and which a browser can fetch."""
    plain = lines.str.replace_many(["\\\\", '\\"', "\\/"], ["%5C", "%22", "/"])
    return plain.str.replace_all(r"\\x([[:xdigit:]]{2})", "%$1")


@cache
def template(text: str) -> Template:
    return Template(choose(_VARIABLE.findall(text), {}), text)


def pasted(setting: str) -> Template:
    """Take an nginx `log_format` or Apache `LogFormat`: the whole directive, or only the format in it."""
    text = setting.strip()
    if directive := re.match(r"log_format\s+\S+\s+(?:escape=\w+\s+)?|LogFormat\s+", text):
        text = text[directive.end() :]
    if directive or text.startswith("'") or re.fullmatch(r'"(?:[^"\\]|\\.)*"(\s+\w+)?;?', text):
        strings = re.findall(r"""(["'])((?:(?!\1)[^\\]|\\.)*)\1""", text, re.DOTALL)
        text = "".join(string for _, string in strings)
    text = text.replace("\\\n", "").replace('\\"', '"').replace("\\t", "\t")
    if not _VARIABLE.search(text):
        text = re.sub(r"%[<>!\d,]*(\{[^}]*\})?[<>]?([a-zA-Z%])", _from_apache, text)
    text = re.sub(r"\$\{?uri\}?(\$is_args\$args|\$\{?query_string\}?)", "$request_uri", text)
    text = re.sub(r"\$scheme://\$(http_host|host|server_name)\$request_uri", "$request_uri", text)
    text = re.sub(r'(?<!")\$(request\b|\{request\})', "$request_method $request_uri $protocol", text)
    if not (parser := template(text)).fields.usable:
        raise NextpageError(
            f"The log format {setting!r} lacks the client, the time or the request, "
            "so paste the server's whole log_format or LogFormat line."
        )
    return parser


def _from_apache(directive: re.Match[str]) -> str:
    argument, letter = directive[1] or "", directive[2]
    if letter == "t" and "%" in argument:  # A strftime pattern, whose spaces part the date from the time.
        names = ("${date}", "${time}", "${zone}") if " " in argument else ("${time}",)
        return " ".join(names[: argument.count(" ") + 1])
    if letter in _APACHE_FAMILIES:
        return "${" + _APACHE_FAMILIES[letter] + re.sub(r"\W", "_", argument[1:-1].lower()) + "}"
    return _VARIABLE.sub(r"${\1}", APACHE.get(argument + letter, "$other"))
