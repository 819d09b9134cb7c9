"""Step 1, on any batch: drop what each request shows by itself to be no page view, and keep the rest small."""

from collections import Counter
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextpage.logs.batch import EXAMPLE_LENGTH, Batch
from nextpage.logs.schema import ATTRIBUTE_PREFIX
from nextpage.sessions import names, signals
from nextpage.sessions.audit import EXAMPLES, REASONS, Audit
from nextpage.sessions.codes import Coded, encode
from nextpage.sessions.evidence import Evidence
from nextpage.sessions.settings import Settings

RULE = {name: number for number, name in enumerate(REASONS, 1)}
"""A verdict is the number of the rule that drops a request, or 0."""

Verdicts = NDArray[np.uint8]


class Role(IntEnum):
    """Why a row is kept. All but views only bear witness, to their client or their URL."""

    VIEW = 0
    MISS = 1  # A page that redirected or failed.
    FETCH = 2  # A page that the browser said it was prefetching.
    SIGNAL = 3  # One of nextpage's own requests, which may yet prove a view.
    PROBE = 4
    ROBOTS = 5
    ASSET = 6
    ICON = 7
    NONE = 8


class Reduced(NamedTuple):
    rows: pl.DataFrame
    """With addresses, agents and ids as hashes, and `time` in microseconds."""
    evidence: Evidence
    audit: Audit


def reduce(batch: Batch, settings: Settings, number: int = 0) -> Reduced:
    """Reduce the batch with this number. Numbers rise through the input, and order requests of equal time."""
    requests, tally = batch.requests, batch.tally
    audit = Audit(tally.lines, dropped=Counter(tally.skipped), examples=dict(tally.examples))
    urls = encode(requests["url"])
    # An analytics event or a ready-made session holds page views by definition.
    given = pl.col("time").is_null() | (pl.col("method", "status").is_null().pipe(pl.all_horizontal))
    given &= pl.any_horizontal(pl.col("visitor", "session").is_not_null(), pl.col("address").is_null())
    requests = requests.with_columns(given=given)
    verdict, role = _judge(requests, urls, settings)
    role[_repeated_assets(requests, role)] = Role.NONE

    at = np.flatnonzero(role != Role.NONE)
    agents = encode(requests["agent"].gather(at))
    if settings.applies("crawler"):
        named = agents.spread(names.crawler()).to_numpy()
        verdict[at[named & (verdict[at] == 0)]] = RULE["crawler"]
        at, agents = at[~named], Coded(agents.codes[~named], agents.values)
    record(audit, verdict, requests["url"], crawler=requests["agent"])

    def text(name: str) -> pl.Series:  # Copied, or the rows would keep the whole batch in memory.
        return encode(requests[name].gather(at)).spread(pl.first())

    def hashed(name: str) -> NDArray[np.uint64]:
        return encode(requests[name].gather(at)).hashes()

    rows = requests.select(pl.col("time").dt.epoch("us"), "given", "status", "bytes", "seconds")[at]
    rows = rows.with_columns(
        *(text(name).alias(name) for name in requests.columns if name.startswith(ATTRIBUTE_PREFIX)),
        order=(number << 32) + at,
        role=role[at],
        address=hashed("address"),
        agent=agents.hashes(),
        id=hashed("visitor"),
        session=hashed("session"),
        forwarded=text("forwarded"),
        host=encode(requests["host"].gather(at)).spread(pl.first().str.strip_prefix("www.")),
        url=urls.values.gather(np.where(role[at] <= Role.SIGNAL, urls.codes[at], len(urls.values) - 1)),
        referrer=text("referrer"),
        purpose=text("purpose"),
        browser=agents.spread(pl.first().str.extract(r"Chrome/\d+", 0)),
        device=agents.spread(names.device()),
    )
    views = rows.filter(pl.col("role") == Role.VIEW)
    return Reduced(rows, Evidence.of_requests(views, requests["time"].dt.epoch("us")), audit)


def active_rules(settings: Settings) -> dict[str, int]:
    return {name: number for name, number in RULE.items() if settings.applies(name)}


def record(audit: Audit, verdict: Verdicts, urls: pl.Series, **instead: pl.Series) -> None:
    """Count what each rule dropped, with the commonest of the first URLs, or of another column, as examples."""
    for name, count in zip(RULE, np.bincount(verdict)[1:].tolist(), strict=False):
        if count:
            shown = instead.get(name, urls).gather(np.flatnonzero(verdict == RULE[name])[:200])
            common = Counter(shown.drop_nulls().str.head(EXAMPLE_LENGTH).to_list()).most_common(EXAMPLES)
            audit += Audit(dropped=Counter({name: count}), examples={name: [text for text, _ in common]})


def _judge(requests: pl.DataFrame, urls: Coded, settings: Settings) -> tuple[Verdicts, NDArray[np.uint8]]:
    def says(column: Coded, patterns: dict[str, str]) -> Verdicts:
        return column.spread(names.first_match(patterns, active_rules(settings))).to_numpy()

    def url_has(pattern: str) -> NDArray[np.bool_]:
        return urls.spread(pl.first().str.to_lowercase().str.contains(pattern).fill_null(False)).to_numpy()

    status = requests["status"].fill_null(200).to_numpy()
    get = (requests["method"] == "GET").fill_null(True).to_numpy()
    served = (status == 200) | (status == 304) | (status == 203)
    kind = says(urls, names.URLS)
    if requests["destination"].count() and requests["content_type"].count():
        # What was opened as a page and served as one is a page, whatever its name: /tags/node.js.
        page = (requests["destination"] == "document") & requests["content_type"].str.contains("html")
        kind = np.where(page.fill_null(False).to_numpy() & served & (kind != RULE["admin"]), 0, kind)
    for column, patterns in (("content_type", names.CONTENT_TYPES), ("destination", names.DESTINATIONS)):
        if requests[column].count():
            kind = np.where(kind == 0, says(encode(requests[column]), patterns) * served, kind)

    verdict = kind.copy()  # Later lines overrule earlier ones.
    verdict[~served] = RULE["failed"]
    verdict[(status == 206) & (kind == RULE["download"])] = RULE["download"]
    verdict[~served & (status // 100 == 3)] = RULE["redirect"]
    if requests["purpose"].count():
        verdict[says(encode(requests["purpose"]), names.PURPOSES) > 0] = RULE["prefetch"]
    verdict[~get] = RULE["method"]
    verdict[kind == RULE["asset"]] = RULE["asset"]
    verdict[requests["given"].to_numpy()] = 0
    verdict[(requests["url"] == "").fill_null(True).to_numpy()] = RULE["failed"]

    role = np.full(len(verdict), Role.NONE, np.uint8)
    role[(kind == 0) & ((verdict == RULE["failed"]) | (verdict == RULE["redirect"]))] = Role.MISS
    role[(kind == RULE["admin"]) | (~get & url_has(names.SIGN_IN))] = Role.PROBE
    assets = np.flatnonzero((kind == RULE["asset"]) & served & get)
    role[assets] = Role.ASSET + url_has(names.ICON)[assets]
    role[url_has(r"^/robots\.txt$")] = Role.ROBOTS
    role[(kind == 0) & served & (verdict == RULE["prefetch"])] = Role.FETCH
    role[verdict == 0] = Role.VIEW
    ours = url_has(signals.OURS) & get & ~requests["given"].to_numpy()
    verdict[ours], role[ours] = 0, Role.SIGNAL
    return verdict, role


def _repeated_assets(requests: pl.DataFrame, role: NDArray[np.uint8]) -> NDArray[np.int64]:
    """All that an asset can prove is that its client loads assets, and that its referrer is a page."""
    at = np.flatnonzero(role == Role.ASSET)
    client = pl.col("address").hash() ^ pl.col("agent").hash(1)
    for seed, name in enumerate(("forwarded", "visitor"), 2):
        if requests[name].count():
            client ^= pl.col(name).hash(seed)
    hashes = requests.select(client=client, referrer=pl.col("referrer").hash())[at]
    new = hashes.select(pl.any_horizontal(pl.all().is_first_distinct())).to_series()
    return at[~new.to_numpy()]
