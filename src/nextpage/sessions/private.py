"""The parts of a URL that may name or admit one visitor: addresses, ids and tokens.

No look can tell a reset token from a commit's hash, or an address from a version. So this only finds
suspects, and the evidence clears those that many visitors asked for. Plain Python, as is `identity`.
"""

import re
from collections.abc import Container

ID = ":id"
"""Stands for a suspect that was not cleared."""

_OWNED = (  # What follows these is someone's own, however short.
    r"(?i:(?:reset|recover|verify|verification|confirm(?:ation)?|activat(?:e|ion)|unsubscribe|magic-?link"
    r"|invit(?:e|ation)s?|token|session)(?:[-_]?(?:password|e-?mail|account|code))?[/=]"
    r"|(?:user|account|customer|member|profile|order)s?(?:/|_?id=)|\b(?:uid|user|otp)=)"
)
_IPV4 = r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_IPV6 = r"(?i:[\da-f]{1,4}(?:(?::|%3A)[\da-f]{0,4}){2,7})"
ADDRESS = f"{_IPV4}|{_IPV6}"
VERSION = r"^\d(\.1?\d){3}$"
"""Far more often a version than an address."""
HINT = rf"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]|@|%2540|{ADDRESS}|{_OWNED}"
"""Every URL with a suspect matches this, which Polars can search for."""

_SUSPECT = re.compile(
    r"(?<![\w@.+'-])(?P<email>[\w.+'-]{1,64}(?:@|%2540)(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24})\b"
    rf"|(?:(?<![\w.-])|(?<=%2F))(?P<address>{_IPV4}(?!\.?\d)|{_IPV6}(?![\w:]))"
    r"|(?<=[/=,;:.~+])(?P<word>eyJ[\w.-]{20,}|(?:[\w-]|%2B|%3D|\+)++(?:=+(?![^/?&]))?)",
    re.ASCII,
)
_AFTER_OWNED = re.compile(rf"(?<![a-z]){_OWNED}$").search
_HEX = re.compile(r"(?i)(?!\d{16}|[a-f]{16})[\da-f]{16}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}").search
_SWITCH = re.compile(
    r"\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z](?![a-z]{2}))|(?<=[A-Z]{2})[a-z](?![a-z]{2})"
)
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{3,}").fullmatch
_CAMEL_WORD = re.compile(r"[A-Z][a-z]{5,}")
_SHORTEST_TOKEN = 16


def suspects(url: str) -> list[str]:
    return [found[0] for found in _SUSPECT.finditer(url) if _is_suspect(found)]


def masked(url: str, cleared: Container[str] = ()) -> str:
    return _SUSPECT.sub(lambda found: ID if found[0] not in cleared and _is_suspect(found) else found[0], url)


def _is_suspect(found: re.Match[str]) -> bool:
    text = found[0]
    if found["email"]:
        return True
    if found["address"]:  # But not a time of day, or a name such as a::b.
        parts = re.split("(?i):|%3A", text)
        return len(parts) in (1, 8) or ("" in parts[:-1] and len(parts[0]) == 4)
    if text.isalpha() and text.islower():  # As most words are, which spares them the searches below.
        return False
    owned = _AFTER_OWNED(found.string, max(0, found.start() - 40), found.start())
    if len(text) < _SHORTEST_TOKEN and not owned:
        return False
    parts = [part for part in re.split("[-_+]", _CAMEL_WORD.sub("", text)) if not _PLAIN_WORD(part)]
    length = sum(map(len, parts))
    # Random text switches between digits, small letters and capitals far more often than names do.
    switches = len(_SWITCH.findall(text))
    random = length >= _SHORTEST_TOKEN - 2 and switches >= max(2 + len(parts), length / 10)
    if random and (text.islower() or text.isupper()):  # Only base64 has hyphens, and it has both cases.
        random = max(map(len, parts)) >= _SHORTEST_TOKEN
    code = owned and length * 2 > len(text) and (switches or text.isdigit())
    return bool(random or code or _HEX(text))
