"""What a URL, a content type or a user agent says about itself. Each expression takes distinct values."""

import re
from functools import cache

import numpy as np
import polars as pl
from crawlerdetect.providers import crawlers, exclusions
from numpy.typing import NDArray


def _ending(extensions: str) -> str:
    return rf"^[^?]*\.({'|'.join(extensions.split())})(;[^/?]*)?(\?|$)"


URLS = {
    "asset": _ending(
        "css js mjs cjs map wasm png jpe?g jpe gif svgz? webp avif ico cur bmp xbm tiff? heic"
        " woff2? ttf otf eot swf class htc xslt? dtd webmanifest vtt"
    )
    + r"|^/(robots|ads|app-ads|humans|llms|security)\.txt(\?|$)|^/\.well-known/|^/_next/(image|static)"
    + r"|^/cdn-cgi/|/(web|script)resource\.axd|/load\.php\?|^/apple-app-site-association",
    "download": _ending(
        "pdf e?ps docx? xlsx? pptx? od[tsp] rtf epub mobi csv tsv zip t?gz t?bz2? xz zst z 7z rar tar"
        " exe msi dmg pkg deb rpm apk jar war gem whl iso bin img patch diff conf cfg sh asc sig torrent ics"
        " mp[234] mpe?g m4[avs] mov qt avi wmv flv mkv webm og[gav] wav au aiff? flac aac ram? m3u8 mpd"
    )
    + r"|[?&](download|attachment)(=|&|$)",
    "feed": _ending("rss atom rdf xml opml")
    + r"|^[^?]*/(feeds?|rss2?|atom)(/(rss2?|atom|rdf))?(\.\w+)?/?(\?|$)"
    + r"|[?&](feed=|\w+=(feed|rss\d*|atom)(&|$))",
    "admin": r"/wp-(admin|login|config|signup|cron|includes|content|trackback)\b|/xmlrpc\.php|/phpinfo\.php"
    + r"|^/+(admin|administrator|phpmyadmin|pma|server-status|actuator|vendor/phpunit)(\.php|/|\?|$)"
    + r"|/\.(env|git|svn|aws|ssh|ht|ds_store|\./)|/etc/passwd|\?author=\d+$"
    + r"|<script|%3cscript|union(%20|\+| )+select",
    "background": _ending("json")
    + r"|^/(wp-json|graphql|api/v\d+|socket\.io|sockjs|_next|_nuxt|__\w+|_nextpage)(/|\?|$)"
    + r"|^/(healthz|readyz|livez|healthcheck|nginx_status)/?$|/(ajax|xhr)(\.php|/\w+(\?|$))"
    + r"|/imagemap/|\?\d+,\d+$|[?&](format=json|doing_wp_cron)"
    + r"|[?&](_rsc|_data|ajax|[a-z]+[-_]ajax|ajax[-_]\w+|callback|jsonp|relatedposts|rest_route)=",
}
"""By rule. Matched against the URL in lower case."""

CONTENT_TYPES = {
    "asset": r"^(image|font)/|css|script|font|wasm",
    "feed": r"rss|atom|/xml",
    "background": r"json|event-stream|x-component|turbo-stream",
    "download": r"^(audio|video)/|^application/([^x]|x[^h])|csv|calendar",
}
DESTINATIONS = {
    "asset": r"^(image|style|script|font|manifest|track|.*worker)$",
    "download": r"^(audio|video|object|embed)$",
    "background": r"^(empty|i?frame|fencedframe|json|report|speculationrules)$",
}
PURPOSES = {"prefetch": r"prefetch|prerender|preview"}

ICON = r"favicon|apple-|\.txt|well-known|manifest|/cdn-cgi/"
"""Assets that a site serves itself even when a CDN serves the rest, or that robots fetch as well."""
SIGN_IN = r"log-?[io]n|sign[-_]?in|register|comments-post"

_ORIGIN = r"^[a-zA-Z][a-zA-Z0-9+.-]*://(?:[^/?#@]*@)?(\[[^\]]*\]|[^/?#:]*)[^/?#]*"
_LONGEST_AGENT = 500
_REMEMBERED = 20_000
_judged: dict[str, bool] = {}  # Batch after batch brings the same agents.


def first_match(patterns: dict[str, str], numbers: dict[str, int]) -> pl.Expr:
    """The number of the first pattern that matches, among those that have one, or else 0."""
    text = pl.first().str.to_lowercase()
    found = [
        pl.when(text.str.contains(pattern)).then(numbers[name])
        for name, pattern in patterns.items()
        if name in numbers
    ]
    return pl.coalesce(*found, pl.repeat(0, pl.len())).cast(pl.UInt8)


def origin() -> pl.Expr:
    """A referrer's host: empty if it names none, and null if the log has no referrers."""
    host = pl.first().str.extract(_ORIGIN).str.to_lowercase().str.strip_prefix("www.")
    return pl.when(pl.first().is_not_null()).then(host.fill_null(""))


def source() -> pl.Expr:
    """A referrer's path and query, or null."""
    rest = pl.first().str.replace(_ORIGIN + "/?", "/")
    return pl.when(rest.str.starts_with("/")).then(rest)


def listed_as_crawlers(agents: pl.Series) -> NDArray[np.bool_]:
    """Which agents are on CrawlerDetect's list, once what every browser says is taken out of them."""
    global _judged
    judged, listed = _judged, agents.fill_null("").str.head(_LONGEST_AGENT).to_list()
    if new := list({agent for agent in listed if agent not in judged}):
        words, patterns, ordinary = _crawler_list()
        telling = pl.Series(new).str.to_lowercase().str.replace_all(ordinary, "")
        judged.update(zip(new, telling.str.contains_any(words) | telling.str.contains(patterns), strict=True))
        _judged = judged if len(judged) < _REMEMBERED else {}
    return np.fromiter(map(judged.__getitem__, listed), np.bool_, len(listed))


def device() -> pl.Expr:
    agent = pl.first()
    return (
        pl.when(agent.str.contains("iPad|Tablet"))
        .then(pl.lit("tablet"))
        .when(agent.str.contains("Mobi|iPhone"))
        .then(pl.lit("phone"))
        .when(agent.str.contains("Android", literal=True))
        .then(pl.lit("tablet"))
        .when(agent != "")
        .then(pl.lit("desktop"))
    )


@cache
def _crawler_list() -> tuple[list[str], str, str]:
    """Plain words are searched for apart from true patterns, which is some fifty times faster."""
    words, patterns = [], []
    for entry in map(str.lower, crawlers.data):
        if not re.search(r"[][^$*+?|(){}]|\\\w", entry):
            words.append(re.sub(r"\\(.)", r"\1", entry))
        elif "(?!" not in entry:  # Polars has no look-ahead.
            patterns.append(entry.removeprefix(r"[a-z0-9\-_]*"))
    return words, "|".join(patterns), "|".join(exclusions.data).lower().replace(r"\d", "[0-9]")
