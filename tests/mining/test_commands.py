import csv
import json

ARTICLE = "3 5 7\n5 7 8 5\n2 3 5 7 9\n3 5 7 9\n4 3 5 7 9\n"


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_articles_example_from_a_file(cli, tmp_path):
    (tmp_path / "visits.txt").write_text(ARTICLE)
    found = records(cli("paths", "visits.txt", "--to", "9", "--min-support", "0.5", "--json"))
    assert found == [{"path": ["3", "5", "7", "9"], "sessions": 3, "support": 0.6}]
    shown = cli("rules", "visits.txt", "--from", "3", "--to", "9").stdout.splitlines()
    assert shown[1].split() == ["3", "4", "60.0%", "75.0%", "1.2×", "3", "→", "5", "→", "7", "⇒", "9"]


def test_saved_counts_answer_for_all_the_files_so_far(cli, tmp_path):
    (tmp_path / "monday.txt").write_text(ARTICLE)
    (tmp_path / "tuesday.txt").write_text("5 7 1\n2 5 7\n")
    cli("paths", "monday.txt", "--counts", "site.paths")
    first = records(cli("paths", "tuesday.txt", "--counts", "site.paths", "--json"))[0]
    assert first == {"path": ["5", "7"], "sessions": 7, "support": 1.0}


def test_escapes_and_formulas_stay_text_in_the_terminal_and_in_csv(cli, tmp_path):
    rows = [(n, "=1+1" if n % 2 else "@SUM(A1)", page) for n in range(4) for page in ("=2+2", "/a\x1b[2J")]
    with (tmp_path / "views.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("session", "plan", "page"), *rows])
    shown = cli("paths", "views.csv", "--by", "plan", "--keep", "behaviour").stdout
    assert "\x1b" not in shown and r"=2+2 → /a\x1b[2J" in shown and "could be chance" in shown
    cli("paths", "views.csv", "--by", "plan", "--keep", "behaviour", "-o", "paths.csv")
    with (tmp_path / "paths.csv").open(newline="") as file:
        saved = list(csv.DictReader(file))
    assert {row["segment"] for row in saved} == {"'=1+1", "'@SUM(A1)"} and saved[0]["path"].startswith(
        "'=2+2"
    )


def test_files_that_cannot_be_kept_are_refused_before_reading(cli):
    assert "for the counts" in cli("rules", "no.log", "--counts", "a.csv", "-o", "./a.csv", code=1).stderr
    assert "folder does not exist" in cli("paths", "no.log", "--counts", "no/site.paths", code=1).stderr
