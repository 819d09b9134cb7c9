import gzip

import pytest

import nextpage
from nextpage.logs.formats import recognise
from tests.logs.examples import SAMPLES, SESSIONS

READABLE = sorted([*SAMPLES.glob("*.*"), *SAMPLES.glob("odd/*")])


@pytest.mark.parametrize("sample", READABLE, ids=lambda path: path.name)
def test_every_sample_gives_the_four_sessions(sample):
    sessions = nextpage.read(sample)
    assert list(sessions) == SESSIONS
    assert sum(count for _, count in sessions.audit.rows()) == sessions.audit.lines


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.*")), ids=lambda path: path.name)
def test_every_format_agrees_on_the_time(sample, parse):
    first = parse(gzip.compress(sample.read_bytes())).requests["time"].min()
    assert f"{first:%F %T}" == "2026-03-10 10:00:00"


def test_totals_are_refused_with_advice(cli):
    done = cli("sessions", SAMPLES / "refuse" / "plausible_imported_pages.csv", code=1)
    assert "only totals" in done.stderr and "export raw events" in done.stderr


@pytest.mark.parametrize("name", ["iis_w3c.log", "caddy.jsonl", "ga4_flat.csv", "kubernetes_cri.log"])
def test_a_log_read_a_few_lines_at_a_time_gives_the_same_requests(name):
    data = (SAMPLES / name).read_bytes()
    format, rows, lines = recognise(data), [], data.splitlines(keepends=True)
    for start in range(0, len(lines), 3):
        part = b"".join(lines[start : start + 3])
        rows += format.parse(part).requests.rows()
        format = format.after(part)
    assert rows == recognise(data).parse(data).requests.rows() != []
