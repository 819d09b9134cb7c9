"""Step 1, on any batch: drop each request that is plainly no page view, and keep the rest small."""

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
from nextpage.sessions.codes import Coded, Mask, combine, encode
from nextpage.sessions.evidence import Evidence
from nextpage.sessions.settings import Settings

RULE = {name: number for number, name in enumerate(REASONS, 1)}
"""A verdict is the number of the rule that drops a request, or 0."""

Verdicts = NDArray[np.uint8]

# An analytics event or a ready-made session holds page views by definition. A table of addresses is a log.
_GIVEN = pl.col("time").is_null() | pl.all_horizontal(pl.col("method", "status").is_null())
_GIVEN &= pl.any_horizontal(pl.col("visitor", "session").is_not_null(), pl.col("address").is_null())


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
    """With addresses, agents and ids as hashes, and `time` in microseconds. Join them with `codes.concat`."""
    evidence: Evidence
    audit: Audit


def reduce(batch: Batch, settings: Settings, number: int = 0) -> Reduced:
    """Reduce the batch with this number. Numbers rise through the input, and order requests of equal time."""
    requests, tally = batch.requests, batch.tally
    audit = Audit(tally.lines, dropped=Counter(tally.skipped), examples=dict(tally.examples))
    urls, referrers = encode(requests["url"]), encode(requests["referrer"])
    requests = requests.with_columns(pl.col("time").dt.epoch("us"), given=_GIVEN)
    verdict, role = _judge(requests, urls, settings)
    role[_repeated_assets(requests, referrers, role)] = Role.NONE

    at = np.flatnonzero(role != Role.NONE)
    agents = encode(requests["agent"].gather(at))
    if settings.applies("crawler"):
        named = names.listed_as_crawlers(agents.values)[agents.codes]
        verdict[at[named & (verdict[at] == 0)]] = RULE["crawler"]
        at, agents = at[~named], agents.at(~named)
    record(audit, verdict, requests["url"], crawler=requests["agent"])

    def coded(name: str) -> Coded:
        column = requests[name]
        return encode(column.gather(at) if column.count() else pl.repeat(None, len(at), eager=True))

    rows = requests.select("time", "given", "status", "bytes", "seconds")[at].with_columns(
        *(coded(name).column().alias(name) for name in requests.columns if name.startswith(ATTRIBUTE_PREFIX)),
        order=(number << 32) + at,
        role=role[at],
        address=coded("address").hashes(),
        agent=agents.hashes(),
        id=coded("visitor").hashes(),
        session=coded("session").hashes(),
        forwarded=coded("forwarded").column(),
        host=coded("host").each(pl.first().str.strip_prefix("www.")).column(),
        url=urls.at(at).column(),
        referrer=referrers.at(at).column(),
        purpose=coded("purpose").column(),
        browser=agents.each(pl.first().str.extract(r"Chrome/\d+", 0)).column(),
        device=agents.each(names.device()).column(),
    )
    views = rows.select("address", "agent", "forwarded", "host").filter(role[at] == Role.VIEW)
    return Reduced(rows, Evidence.of_requests(views, requests["time"]), audit)


def active_rules(settings: Settings) -> dict[str, int]:
    return {name: number for name, number in RULE.items() if settings.applies(name)}


def record(audit: Audit, verdict: Verdicts, urls: pl.Series, **instead: pl.Series) -> None:
    """Count what each rule dropped, with some of its URLs, or of another column, as examples."""
    for name, count in zip(RULE, np.bincount(verdict)[1:].tolist(), strict=False):
        if count:
            shown = instead.get(name, urls).gather(np.flatnonzero(verdict == RULE[name])[:200])
            common = Counter(
                shown.drop_nulls().cast(pl.String).str.head(EXAMPLE_LENGTH).to_list()
            ).most_common(EXAMPLES)
            audit += Audit(dropped=Counter({name: count}), examples={name: [text for text, _ in common]})


def _judge(requests: pl.DataFrame, urls: Coded, settings: Settings) -> tuple[Verdicts, NDArray[np.uint8]]:
    def says(column: Coded, patterns: dict[str, str]) -> Verdicts:
        return column.each(names.first_match(patterns, active_rules(settings))).numbers()

    def url_has(pattern: str) -> Mask:
        return urls.each(pl.first().str.to_lowercase().str.contains(pattern).fill_null(False)).numbers()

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
    verdict[~url_has(".")] = RULE["failed"]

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


def _repeated_assets(requests: pl.DataFrame, referrers: Coded, role: NDArray[np.uint8]) -> NDArray[np.int64]:
    """An asset proves only that its referrer is a page, and that its client loads that site's assets."""
    at = np.flatnonzero(role == Role.ASSET)
    referrers = referrers.at(at)
    client = referrers.each(names.origin().hash()).numbers()
    for name in ("address", "agent", "forwarded", "visitor"):
        if requests[name].count():
            client = combine(client, requests[name].gather(at).hash().to_numpy())
    repeated = ~pl.Series(client).is_first_distinct().to_numpy()
    return at[repeated & ~pl.Series(referrers.codes).is_first_distinct().to_numpy()]
