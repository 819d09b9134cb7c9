"""Step 3: lay out each visitor's page views in order, with URLs and referrers as rows of one small table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextpage.sessions import names, signals
from nextpage.sessions.audit import Audit
from nextpage.sessions.codes import encode, stable_hash
from nextpage.sessions.evidence import BUCKETS, Evidence
from nextpage.sessions.identity import Identity
from nextpage.sessions.reduction import RULE, Role, active_rules, record
from nextpage.sessions.settings import Settings

SECOND = 1_000_000
_REFERRER = (
    r"^(?:[a-zA-Z][\w+.-]*://(?:[^/?#@]*@)?(?:www\.)?(?<host>\[[^\]]*\]|[^/?#:]*)[^/?#]*)?(?<url>[/?#].*)?"
)


@dataclass(frozen=True, eq=False)
class Trails:
    urls: pl.DataFrame
    """For each URL that was requested or referred to: `url`, `exact` if its name is to be left alone,
    its `key` before the site's patterns apply, and `page`, which numbers the keys. The last row is null."""
    views: pl.DataFrame
    """By visitor and time. `url` and `source`, the referrer's, are rows of `urls`; `origin` is its host."""
    others: pl.DataFrame
    """The rows that are not views."""
    audit: Audit
    """What was dropped on the way here."""

    def column(self, name: str) -> NDArray[np.int64]:
        return self.views[name].to_numpy()

    @cached_property
    def first(self) -> NDArray[np.bool_]:
        """Per view: it is its visitor's first."""
        return changes(self.column("visitor"))

    @cached_property
    def visitor(self) -> NDArray[np.int64]:
        """Per view: its visitor, numbered from 0."""
        return np.cumsum(self.first) - 1

    @cached_property
    def page(self) -> NDArray[np.int64]:
        return self.urls["page"].to_numpy()[self.column("url")]

    @cached_property
    def source(self) -> NDArray[np.int64]:
        return self.urls["page"].to_numpy()[self.column("source")]

    @cached_property
    def gap(self) -> NDArray[np.int64]:
        """Per view: microseconds since the visitor's last one, or endless."""
        time = self.column("time")
        return np.where(self.first, np.iinfo(np.int64).max // 4, time - np.roll(time, 1))

    @cached_property
    def step(self) -> NDArray[np.bool_]:
        """Per view: it comes within an hour of the visitor's view of another page."""
        return (self.gap < 3600 * SECOND) & changes(self.page)

    @cached_property
    def followed(self) -> NDArray[np.bool_]:
        """Per view: its referrer is the page before it."""
        return self.step & (self.source == np.roll(self.page, 1))

    @cached_property
    def new_page(self) -> NDArray[np.bool_]:
        """Per view: the visitor had not seen this page."""
        return pl.Series(self.visitor * len(self.urls) + self.page).is_first_distinct().to_numpy()

    @cached_property
    def subjects(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Per URL, two buckets of evidence: for its path with its parameters' names, and for the names alone."""
        shape = self.urls["key"].str.replace_all(r"=[^&]*", "")
        return bucket(shape), bucket(shape.str.extract(r"(\?.*)"))

    def count(self, which: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Per visitor: how many of these views are theirs."""
        return np.bincount(self.visitor[which], minlength=np.count_nonzero(self.first))

    def count_others(self, which: pl.Expr) -> NDArray[np.int64]:
        """Per visitor: how many such rows they have besides views."""
        theirs = np.sort(self.others.select(pl.col("visitor").filter(which)).to_series().to_numpy())
        visitors = self.column("visitor")[self.first]
        return np.searchsorted(theirs, visitors, "right") - np.searchsorted(theirs, visitors, "left")


def arrange(rows: pl.DataFrame, evidence: Evidence, settings: Settings) -> Trails:
    """Take the rows of whole visitors, in any order. It needs only the evidence of `reduce`."""
    audit = Audit()
    if site := chosen_site(evidence, settings):
        other = ((rows["host"] != site) & (rows["role"] <= Role.SIGNAL)).fill_null(False)
        uncounted = rows["role"].is_in([Role.VIEW, Role.SIGNAL])
        record(audit, (other & uncounted).to_numpy() * np.uint8(RULE["other-site"]), rows["url"])
        rows = rows.filter(~other) if other.any() else rows
    rows = _see_through_prefetching(rows[_in_order(rows)], settings, audit)

    requested, referrers = encode(rows["url"]), encode(rows["referrer"])
    referred = referrers.values.str.extract_groups(_REFERRER).struct.unnest()
    sources = referred.select(pl.coalesce("url", pl.when(pl.col("host") != "").then(pl.lit("/")))).to_series()
    urls = encode(pl.concat([requested.values, sources]))
    url = urls.codes[requested.codes]
    exact = np.zeros(len(urls.values), np.bool_)
    exact[url[rows["time"].is_null().to_numpy()]] = True
    table = pl.DataFrame({"url": urls.values, "exact": exact})
    keys = keys_of(table, Identity(True, settings.keep_parameters, settings.drop_parameters))

    origin = pl.coalesce(
        pl.col("host").str.to_lowercase(), pl.when(referrers.values.is_not_null()).then(pl.lit(""))
    )
    rows = rows.drop("referrer", "host", "browser", "purpose").with_columns(
        pl.col("time").fill_null(0),
        timed=pl.col("time").is_not_null(),
        url=url,
        source=urls.codes[len(requested.values) + referrers.codes],
        origin=referred.select(origin).to_series().gather(referrers.codes),
    )
    viewed = rows["role"] == Role.VIEW
    return Trails(
        table.with_columns(key=keys, page=encode(keys).codes),
        rows.filter(viewed),
        rows.filter(~viewed),
        audit,
    )


def chosen_site(evidence: Evidence, settings: Settings) -> str | None:
    if settings.host:
        return settings.host.lower().removeprefix("www.")
    return evidence.hosts[0] if evidence.hosts and settings.applies("other-site") else None


def keys_of(urls: pl.DataFrame, identity: Identity) -> pl.Series:
    rules = (identity, Identity(**{**identity.to_json(), "tidy": False}))
    pairs = zip(urls["url"].to_list(), urls["exact"].to_list(), strict=True)
    return pl.Series([url and rules[exact].key(url) for url, exact in pairs], dtype=pl.String)


def bucket(texts: pl.Series) -> NDArray[np.int64]:
    """A bucket of evidence for each text, and one beyond them for null."""
    return np.where(texts.is_null().to_numpy(), BUCKETS, (stable_hash(texts) % BUCKETS).astype(np.int64))


def changes(values: np.ndarray) -> NDArray[np.bool_]:
    """Where a run of equal values starts."""
    starts = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def _see_through_prefetching(rows: pl.DataFrame, settings: Settings, audit: Audit) -> pl.DataFrame:
    """Turn signals into views and fetches into none, and mark the views that are `doubtful`. Rows are in order."""
    role, visitor = rows["role"].to_numpy(writable=True), rows["visitor"].to_numpy()
    doubtful = np.zeros(len(rows), np.bool_)
    # Only these visitors can be affected, and most logs have few of them.
    linked = np.flatnonzero(
        (role == Role.VIEW) & ~rows["given"].to_numpy() & rows["browser"].is_not_null().to_numpy()
    )
    time = rows["time"].gather(linked).to_numpy()
    burst = (visitor[linked[2:]] == visitor[linked[:-2]]) & (time[2:] - time[:-2] <= SECOND)
    burst &= (rows["referrer"].gather(linked[2:]) != "").fill_null(False).to_numpy()
    suspects = pl.Series(np.concatenate([visitor[linked[2:][burst]], visitor[role == Role.SIGNAL]])).unique()
    if suspects.is_empty():
        return rows.with_columns(doubtful=doubtful)

    at = np.flatnonzero(rows["visitor"].is_in(suspects.implode()).to_numpy() & (role <= Role.SIGNAL))
    theirs = rows[at].with_columns(
        pl.col("time").cast(pl.Datetime("us")), method=pl.lit("GET"), agent="browser"
    )
    theirs, audit.prefetch, _ = signals.recover(theirs, "visitor")
    verdict = (
        theirs["prefetch"].replace_strict(RULE, default=0, return_dtype=pl.UInt8).to_numpy(writable=True)
    )
    doubtful[at] = verdict == RULE[signals.AMBIGUOUS]
    proven = (role[at] == Role.SIGNAL) & (verdict == 0)
    verdict[proven] = encode(theirs["url"].filter(proven)).spread(
        names.first_match(names.URLS, active_rules(settings))
    )
    verdict[doubtful[at] | (role[at] == Role.MISS) | (role[at] == Role.FETCH)] = 0
    record(audit, verdict, theirs["url"])
    # A signal shows a browser at work, as an icon does.
    role[at[verdict > 0]] = np.where(role[at[verdict > 0]] == Role.SIGNAL, Role.ICON, Role.FETCH)
    role[at[proven & (verdict == 0)]] = Role.VIEW
    changed = [
        rows[name].clone().scatter(at, theirs[name])
        for name in ("url", "referrer", "status", "bytes", "seconds")
    ]
    return rows.with_columns(*changed, role=role, doubtful=doubtful)


def _in_order(rows: pl.DataFrame) -> NDArray[np.int64]:
    return rows.select(pl.arg_sort_by("visitor", "session", "time", "order")).to_series().to_numpy()
