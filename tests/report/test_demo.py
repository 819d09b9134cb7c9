import shlex


def test_the_demo_does_the_whole_job_and_its_commands_give_what_it_shows(cli, tmp_path):
    (tmp_path / "nextpage.toml").write_text('include = ["/another-site/*"]')
    story = cli("demo").stdout
    (tmp_path / "nextpage.toml").unlink()
    folder = tmp_path / "nextpage-demo"
    assert {path.name for path in folder.iterdir()} == {"access.log", "site.model", "hints", "report.html"}
    assert "simulated" in story and "simulated" in (folder / "report.html").read_text()

    commands = {words[2]: words[2:] for words in map(shlex.split, story.splitlines()) if words[:1] == ["$"]}
    assert cli(*commands["paths"]).stdout in story
    assert cli(*commands["predict"]).stdout.split()[1] in story
    cli(*commands["report"], "--title", "Again")
    assert "Again" in (folder / "report.html").read_text()
