"""Step 5: apply the rules to some whole visitors, in the light of the evidence about the whole site."""

from dataclasses import replace

import numpy as np
import polars as pl

from nextpage.arrays import changes
from nextpage.logs.schema import ATTRIBUTE_PREFIX
from nextpage.sessions import private, signals
from nextpage.sessions.audit import OPTIONAL, Audit
from nextpage.sessions.behaviour import judge
from nextpage.sessions.codes import Coded, encode
from nextpage.sessions.cutting import cut, idle_limits, returns
from nextpage.sessions.evidence import Evidence
from nextpage.sessions.facts import gather_facts
from nextpage.sessions.identity import VALUE
from nextpage.sessions.pages import MIN_VISITORS
from nextpage.sessions.parts import Part
from nextpage.sessions.settings import Settings
from nextpage.sessions.trails import Trails, chosen_site, keys_of
from nextpage.sessions.verdicts import RULE, record

_MASKED = (
    f"Addresses, ids and tokens in URLs are shown as {private.ID}, unless {MIN_VISITORS} visitors share "
    "them. If none is private, --keep private-id shows them all."
)


def clean(trails: Trails, evidence: Evidence, settings: Settings) -> Part:
    audit = _preamble(trails, evidence, settings)
    identity = settings.identity
    identity = replace(identity, drop_parameters=(*identity.drop_parameters, *_one_off(evidence, settings)))
    named = trails.urls["key"] if identity == settings.plain_identity else keys_of(trails.urls, identity)
    shown = _without_ids(named, trails, evidence) if settings.applies("private-id") else named
    keys = encode(shown)
    page_of = np.where(keys.codes == len(keys.values) - 1, -1, keys.codes.astype(np.int32))
    urls = trails.urls.with_columns(page=page_of, key=keys.values.gather(keys.codes))

    verdict = judge(trails, evidence, settings, audit)
    url = trails.column("url")
    verdict[(verdict == 0) & (page_of[url] < 0)] = RULE["excluded"]
    people = np.flatnonzero(verdict == 0)
    limits = idle_limits(trails.urls["key"], evidence, settings)
    views = trails.views.with_columns(page=page_of[url], limit=limits[url]).filter(verdict == 0)
    sessions = cut(views, evidence.end, settings)
    verdict[people[sessions.reload]] = RULE["reload"]
    record(audit, verdict, Coded(url, trails.urls["url"]))
    if audit.dropped[signals.AMBIGUOUS]:
        audit.notes.append(signals.MISSING)
    audit.masked = int(np.count_nonzero(shown.ne_missing(named).to_numpy()[url[people]]))
    if audit.masked:
        audit.notes.append(_MASKED)
    audit.kept = int(np.count_nonzero(verdict == 0))

    own = [*evidence.own_hosts, *filter(None, [chosen_site(evidence, settings)])]
    kept, session = views.filter(~sessions.reload), sessions.session[~sessions.reload]
    inside = trails.cites([*own, ""])[people[~sessions.reload]] & evidence.full_referrers
    referrer, page = kept["source"].to_numpy(), kept["page"].to_numpy()
    source = np.where(inside, page_of[referrer], -1)
    known = evidence.lookup("subjects", pl.col("views"), trails.subjects[0]) > 0
    returned = returns(session, page, source, known[referrer] & settings.applies("not-a-page"))
    view = np.repeat(np.arange(len(kept)), 1 + returned)
    inferred = ~np.roll(changes(view), -1)

    starts = changes(session)
    return Part(
        views=kept.select("time", "order")[view].with_columns(
            page=np.where(inferred, source[view], page[view]), context_only=inferred
        ),
        sessions=_describe(kept.filter(starts), trails.origins, own).with_columns(
            length=np.bincount(session[view]), ended=sessions.ended
        ),
        keys=keys.values.head(-1),
        facts=gather_facts(views, trails.others, urls, np.unique(referrer[returned]), identity),
        identity=replace(identity, tidy=bool(trails.views["timed"].any())),
        audit=audit,
        taken=views.select(
            "order", session_number=sessions.session, deadline=sessions.deadline[sessions.session]
        ),
    )


def _one_off(evidence: Evidence, settings: Settings) -> list[str]:
    """The parameters to drop, besides those that the settings or an earlier update have decided on."""
    decided = {name.removesuffix("=") for name in (*settings.keep_parameters, *settings.drop_parameters)}
    found = evidence.one_off if settings.applies("one-off") else []
    return [name for name in found if name.removesuffix("=") not in decided]


def _without_ids(keys: pl.Series, trails: Trails, evidence: Evidence) -> pl.Series:
    """The keys, with all that may be one visitor's own masked."""
    cleared = evidence.cleared(trails.suspects["suspect"].unique())
    rows = trails.suspects.filter(~pl.col("suspect").is_in(cleared.implode()))["row"].unique()
    shown = set(cleared)
    masked = pl.Series([key and private.masked(key, shown) for key in keys[rows]], dtype=pl.String)
    return keys.clone().scatter(rows, masked)


def _preamble(trails: Trails, evidence: Evidence, settings: Settings) -> Audit:
    """What was decided about the site as a whole."""
    audit = Audit(stood_down={rule: "switched off" for rule in OPTIONAL if not settings.applies(rule)})
    audit += trails.audit
    site = chosen_site(evidence, settings)
    audit.host = site or next(iter(evidence.own_hosts), None)
    if site and (others := [host for host in evidence.hosts if host != site]):
        audit.examples["other-site"] = others[:10]
    if evidence.proxies and settings.proxies is None:
        audit.notes.append("The site is behind a proxy, so forwarded-for tells visitors apart.")
    if ignored := [f"?{name}" + VALUE * name.endswith("=") for name in _one_off(evidence, settings)]:
        audit.notes.append(
            f"Ignored in URLs, as their values hardly recur: {', '.join(ignored)}. "
            "If one chooses the page, list it as keep_parameters in nextpage.toml."
        )
    if not evidence.full_referrers and evidence.own_hosts:
        audit.notes.append("Referrers name only the home page, so no returns are inferred from them.")
    return audit


def _describe(entries: pl.DataFrame, origins: pl.Series, own: list[str]) -> pl.DataFrame:
    """Sessions' attributes, from the first view of each."""
    host = pl.first()
    referrer = (
        pl.when(host == "")
        .then(pl.lit("(direct)"))
        .when(host.is_in(own))
        .then(pl.lit("(this site)"))
        .when(host.str.contains(r"^[\d.]+$|^\["))
        .then(pl.lit("(an address)"))
        .otherwise(host)
    )
    attributes = {
        "@referrer": Coded(entries["origin"].to_numpy(), origins).each(referrer).column(),
        "@device": entries["device"],
    }
    brought = {name: entries[name] for name in entries.columns if name.startswith(ATTRIBUTE_PREFIX)}
    return entries.select("time", "order", "bit", **attributes | brought)
