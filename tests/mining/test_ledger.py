import pytest

import nextpage
from nextpage import NextpageError, Sessions, simulation
from nextpage.evaluation.split import split
from nextpage.mining import ledger

SESSIONS = simulation.sessions(simulation.Site(), 400)


@pytest.fixture(params=[1000, 2], ids=["whole", "in periods"])
def accumulate(request):
    def add(path, sessions):
        size = max(request.param, len(sessions) // 5)
        return ledger.accumulate(path, [sessions[at : at + size] for at in range(0, len(sessions), size)])

    return add


def same(counts, sessions):
    return all(
        nextpage.paths(counts, exits=exits).equals(nextpage.paths(sessions, exits=exits))
        for exits in (False, True)
    )


def test_a_log_that_grows_is_counted_once_with_its_open_sessions_completed(accumulate, tmp_path):
    for share in (0.2, 0.5, 0.5, 0.9):
        so_far, _ = split(SESSIONS, share)
        assert not so_far.ended.all()
        assert same(accumulate(tmp_path / "site.paths", so_far), so_far)
    assert same(accumulate(tmp_path / "site.paths", SESSIONS), SESSIONS)
    assert same(accumulate(tmp_path / "site.paths", SESSIONS[:50]), SESSIONS)
    assert (tmp_path / "site.paths").stat().st_mode & 0o777 == 0o600


def test_rotated_logs_add_up(accumulate, tmp_path):
    monday, tuesday = split(SESSIONS, 0.5)
    tuesday = tuesday[1:]
    accumulate(tmp_path / "site.paths", monday)
    total = accumulate(tmp_path / "site.paths", tuesday)
    assert same(total, nextpage.PathCounts.of(monday) + nextpage.PathCounts.of(tuesday))


def test_sessions_without_times_are_known_by_their_content(accumulate, tmp_path):
    first, more, other = [["a", "b"], ["b", "c"]], [["c", "a"]], [["b", "c"]]
    for lists in (first, first, first + more, other):
        total = accumulate(tmp_path / "site.paths", Sessions.from_lists(lists))
    assert same(total, Sessions.from_lists(first + more + other))


def test_another_file_is_refused_and_left_alone(accumulate, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(NextpageError, match="not a file of path counts"):
        accumulate(tmp_path / "notes.txt", SESSIONS)
    assert (tmp_path / "notes.txt").read_text() == "mine"
