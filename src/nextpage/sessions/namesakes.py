"""Pages that are named like files, such as `/tags/node.js`.

A stock log shows them by what they are the referrer of. A script leads only to scripts, and a style to
styles, pictures and fonts; a page leads to all of these, and to pages.
"""

import numpy as np
import polars as pl

from nextpage.arrays import Mask
from nextpage.sessions import names
from nextpage.sessions.codes import Coded, encode, mix
from nextpage.sessions.evidence import Evidence, bucket

_PATH = pl.first().str.extract("^[^?#]*", 0)
_CODE = names.URL_BITS["script"] | names.URL_BITS["style"]


def witness(requests: pl.DataFrame, urls: Coded, referrers: Coded, asked: Mask, views: Mask) -> Evidence:
    """How often, and by whom, each was `asked` for and was cited as only a page is."""
    sources = referrers.each(names.source())
    theirs = names.url_bits(sources.values)
    at = np.flatnonzero(names.may_be_page(theirs).take(sources.codes))
    other_code = names.url_bits(urls.values).take(urls.codes[at]) & _CODE & ~theirs.take(sources.codes[at])
    cited = at[(views[at] & ~asked[at]) | (other_code != 0)]

    def tally(rows: np.ndarray, subjects: Coded, count: str, mask: str) -> pl.DataFrame:
        clients = [encode(requests[name], rows).hashes() for name in ("address", "forwarded", "agent")]
        bits = np.uint64(1) << (mix(np.sum(clients, axis=0)) & 63)
        return pl.DataFrame({"bucket": _buckets(subjects.at(rows)), count: np.ones_like(rows), mask: bits})

    if not (len(cited) or asked.any()):
        return Evidence()
    tallies = tally(np.flatnonzero(asked), urls, "asked", "askers"), tally(cited, sources, "cited", "citers")
    return Evidence.of(namesakes=pl.concat(tallies, how="diagonal").fill_null(0))


def are_pages(urls: Coded, evidence: Evidence) -> Mask:
    """Robots that make up referrers are too few beside all who load a real script."""
    askers, citers = (pl.col(mask).bitwise_count_ones() for mask in ("askers", "citers"))
    proven = (pl.col("cited") * 10 >= pl.col("asked")) & (citers * 4 >= askers)
    return evidence.lookup("namesakes", proven, _buckets(urls)) > 0


def _buckets(urls: Coded) -> np.ndarray:
    paths = encode(urls.values, urls.codes.astype(np.int64)).each(_PATH)
    return bucket(paths.values).take(paths.codes)
