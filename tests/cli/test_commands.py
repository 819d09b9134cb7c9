"""`learn`, `predict` and `evaluate` as people type them."""

import json
import os
import signal
import subprocess
import sys

import pytest

import nextpage
from nextpage.simulation import Site, write_log

NEXTPAGE = [sys.executable, "-m", "nextpage"]
ASSET = '192.0.2.1 - - [10/Mar/2026:10:00:00 +0000] "GET /logo.png HTTP/1.1" 200 1\n'


@pytest.fixture
def visits(tmp_path):
    (tmp_path / "visits.txt").write_text(
        "/ /docs /docs/install\n/ /docs\n/ /docs /docs/install\n/ /pricing\n" * 50
    )
    nextpage.learn(nextpage.read(tmp_path / "visits.txt"), "markov").save(tmp_path / "site.model")
    return "visits.txt"


def test_learn_sums_up_and_predict_knows_any_spelling(cli, tmp_path):
    lines = write_log(Site(), tmp_path / "access.log", visits=1000)
    summary = cli("learn", "access.log", "-o", "site.model").stdout
    assert f"Read {lines:,} lines" in summary
    assert "later clicks that it had not seen" in summary
    assert cli("predict", "site.model", "/cart").stdout.split()[1] == "/checkout"
    assert (
        cli("predict", "site.model", "https://roastery.example/cart/?utm_source=x").stdout.split()[1]
        == "/checkout"
    )


def test_learn_says_when_it_cannot_tell(cli):
    assert "too few clicks" in cli("learn", "-", "-o", "site.model", input="/ /docs\n" * 9).stdout


def test_predict_prints_json_and_reasons(cli, visits):
    first, second = map(json.loads, cli("predict", "site.model", "/", "--json").stdout.splitlines())
    assert (first, second) == (
        {"page": "/docs", "probability": 0.75},
        {"page": "/pricing", "probability": 0.25},
    )
    assert "150 of 200 clicks after /\n" in cli("predict", "site.model", "/", "--explain").stdout
    assert "has not seen /lost" in cli("predict", "site.model", "/lost").stderr


def test_evaluate_gives_each_model_its_own_options(cli, visits):
    done = cli("evaluate", visits, "--model", "ppm", "--model", "markov", "--set", "order=1", "--json")
    ppm, markov = map(json.loads, done.stdout.splitlines())
    assert (ppm["model"], markov["model"]) == ("ppm", "markov")
    assert (ppm["nodes"], ppm["hits_1"]) == (4 + 3, pytest.approx(5 / 6))  # Pages and links: no longer path.


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("learn missing.log -o new.model", "missing.log"),
        ("learn empty.log -o new.model", "empty"),
        ("learn binary.log -o new.model", "binary"),
        ("learn assets.log -o new.model", "page view"),
        ("learn visits.txt -o new.model --model oracle", "no model named 'oracle'"),
        ("learn visits.txt -o new.model --set depth=3", "no option 'depth'"),
        ("learn visits.txt -o new.model --set nodes=many", "whole number"),
        ("learn visits.txt -o new.model --set nodes", "KEY=VALUE"),
        ("learn visits.txt -o new.model --fast", "--fast"),
        ("evaluate visits.txt --set wap.m=3", "--model wap"),
        ("predict visits.txt /", "not a nextpage model"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(cli, visits, tmp_path, arguments, cause):
    for name, data in {"empty": b"", "binary": bytes(range(256)) * 9, "assets": ASSET.encode()}.items():
        (tmp_path / f"{name}.log").write_bytes(data)
    (line,) = cli(*arguments.split(), code=2 if "--fast" in arguments else 1).stderr.splitlines()
    assert cause in line
    assert not list(tmp_path.glob("*new.model*"))


def test_a_closed_pipe_ends_quietly(visits, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*NEXTPAGE, "sessions", visits, "--json"], cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert done.returncode != 0
    assert b"Error" not in done.stderr


def test_ctrl_c_ends_quietly(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*NEXTPAGE, "learn", "-", "-o", "site.model"], cwd=tmp_path, **pipes) as learning:
        learning.stdin.write(ASSET.encode() * 10_000)  # More than a pipe holds, so it is reading by now.
        learning.send_signal(signal.SIGINT)
        assert (learning.communicate()[1].strip(), learning.returncode) == (b"", 130)
    assert not (tmp_path / "site.model").exists()


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], ["polars", "numba"]), (["predict", "site.model", "/"], ["polars"])],
)
def test_heavy_libraries_load_only_when_needed(visits, tmp_path, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "nextpage", *arguments]
    lines = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr.splitlines()
    imported = {line.split()[-1] for line in lines}
    assert "typer" in imported
    assert not imported.intersection(unwanted)
