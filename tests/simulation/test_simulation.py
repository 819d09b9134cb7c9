import ipaddress
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from nextpage import NextpageError
from nextpage.simulation import ROBOTS, Site, requests, sessions, write_log, write_logs

COMBINED = re.compile(r'(\S+) - - \[(.+?) \+0000\] "(\w+) (\S+) HTTP/1.1" (\d+) (\d+) "(\S+)" "([^"]+)"')


def test_the_log_is_the_truth_line_by_line(tmp_path):
    lines = write_log(Site(), tmp_path / "access.log", 300)
    truth = requests(Site(), 300)
    logged = [
        COMBINED.fullmatch(line).groups() for line in (tmp_path / "access.log").read_text().splitlines()
    ]
    assert lines == len(logged) and truth["time"].is_sorted()
    stamp, referrer = pl.col("time").dt.strftime("%d/%b/%Y:%T"), pl.col("referrer").replace("", "-")
    fields = truth.select("address", stamp, "method", "url", "status", "bytes", referrer, "agent")
    assert logged == fields.cast(pl.String).rows()


def test_the_seed_decides_everything():
    assert requests(Site(1), 200).equals(requests(Site(1), 200))
    assert not requests(Site(1), 200).equals(requests(Site(2), 200))


def test_every_client_is_of_one_kind_and_has_an_address_that_is_never_routed():
    truth = requests(Site(), 1000)
    assert set(truth.filter("view")["kind"]) == {"person", *ROBOTS}
    assert truth.n_unique(["address", "kind", "agent"]) == truth["address"].n_unique()
    assert not any(ipaddress.ip_address(address).is_global for address in truth["address"].unique())


def test_people_include_one_page_visits_and_warm_caches():
    people = requests(Site(), 1000).filter(kind="person").group_by("address")
    counts = people.agg(views=pl.col("view").sum(), assets=(~pl.col("view")).sum())
    assert 0.1 < (counts["views"] == 1).mean() < 0.6
    assert 0 < (counts["assets"] == 0).mean() < 0.1


def test_a_cdn_takes_the_assets_out_of_the_log():
    assert requests(Site(cdn=True), 200).filter(kind="person")["view"].all()


def test_a_number_of_lines_is_met_exactly_in_one_file_or_many(tmp_path):
    assert write_log(Site(), tmp_path / "one.log", lines=5000) == 5000
    files = write_logs(Site(), tmp_path / "many", 5000)
    assert len(files) > 1
    assert b"".join(file.read_bytes() for file in files) == (tmp_path / "one.log").read_bytes()


def test_sessions_follow_links_and_the_back_button_is_context_only():
    site = Site(pages=500)
    made = sessions(site, 500)
    assert len(made) == 500 and len(set(site.urls)) == 500
    assert 0.02 < made.context_only.mean() < 0.15
    for start, stop in pairwise(made.offsets):
        for view in range(start + 1, stop):
            possible = (
                made.page[start : view - 1] if made.context_only[view] else site.links[made.page[view - 1]]
            )
            assert made.page[view] in possible and made.page[view] != made.page[view - 1]


def test_a_redesign_changes_where_people_go():
    def overlap(made):
        halves = (
            Counter(step for pages in half for step in pairwise(pages)) for half in (made[:2000], made[2000:])
        )
        first, second = halves
        return (first & second).total() / first.total()

    assert overlap(sessions(Site(), 4000, redesign_at=2000)) < overlap(sessions(Site(), 4000)) - 0.15
    assert np.all(np.diff(sessions(Site(), 10, redesign_at=5).offsets) > 0)


def test_too_few_pages_are_refused():
    with pytest.raises(NextpageError, match="at least"):
        Site(pages=3)
