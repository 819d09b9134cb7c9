import pytest

EVENTS = "user_id,time,page\n1,2026-03-10 10:00,/\n1,2026-03-10 10:01,/a\n"


@pytest.fixture
def events(tmp_path):
    (tmp_path / "logs").mkdir()
    (path := tmp_path / "logs/events.csv").write_text(EVENTS)
    return path


def test_a_model_replaces_only_a_model(cli, events, tmp_path):
    (other := tmp_path / "access.log").write_text("a year of visits")
    assert "not a nextpage model" in cli("learn", events, "-o", other, code=1).stderr
    assert other.read_text() == "a year of visits"
    for name in ("popular", "markov"):
        assert f"Saved the {name} model" in cli("learn", events, "-o", "any-name", "--model", name).stdout


@pytest.mark.parametrize(
    ("command", "source"),
    [("sessions", "logs/events.csv"), ("paths", "logs"), ("rules", "logs/*.csv"), ("evaluate", "*/")],
)
def test_a_table_never_replaces_a_log_that_is_read(cli, events, command, source):
    assert "among the logs" in cli(command, source, "-o", events, code=1).stderr
    assert events.read_text() == EVENTS


@pytest.mark.parametrize(
    ("command", "name", "cause"),
    [
        ("report", "none/report.html", "folder does not exist"),
        ("sessions", "out.xlsx", "end its name in .csv"),
    ],
)
def test_a_bad_output_is_named_before_the_log_is_opened(cli, command, name, cause):
    assert cause in cli(command, "missing.log", "-o", name, code=1).stderr


def test_the_terminal_shows_letters_and_json_the_real_url(cli, events):
    events.write_text(EVENTS.replace("/a", "/%D0%BA%D0%BE%D1%82/%E2%80%AE"))
    assert "/ → /кот/%E2%80%AE" in cli("paths", events).stdout
    cli("learn", events, "-o", "site.model", "--model", "markov")
    assert cli("predict", "site.model", "/").stdout == "100.0%  /кот/%E2%80%AE\n"
    assert "/%D0%BA%D0%BE%D1%82/" in cli("predict", "site.model", "/", "--json").stdout
