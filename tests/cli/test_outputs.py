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
