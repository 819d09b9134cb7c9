"""The manual's examples run, and what it says of commands, models and files is current."""

import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import nextpage
from docs.reference import reference
from nextpage.models.catalog import MODELS
from nextpage.simulation import Site, write_log

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SELF_CONTAINED = ["README.md", "docs/models.md", "docs/report.md"]
"""The pages whose commands need nothing but a log."""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    write_log(Site(), folder / "access.log", visits=1500)
    nextpage.learn(nextpage.read(folder / "access.log")).save(folder / "site.model")
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, site, tmp_path):
    shutil.copytree(site, tmp_path, dirs_exist_ok=True)
    script = "\n".join(blocks(page, "python"))
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", SELF_CONTAINED)
def test_commands_run(page, site, tmp_path, cli):
    shutil.copytree(site, tmp_path, dirs_exist_ok=True)
    commands = re.findall(
        r"^(?:    |\$ )?nextpage (\w+ \S+\.(?:log|model)\b.*?)(?:   .*)?$",
        (ROOT / page).read_text(),
        re.MULTILINE,
    )
    assert commands
    for command in commands:
        cli(*shlex.split(command, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)", page.read_text())
    assert not [link for link in links if not (page.parent / link).exists()]


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference() + "\n", "run `make docs`"


@pytest.mark.parametrize("name", MODELS)
def test_every_model_and_option_is_documented(name):
    text = (ROOT / "docs/models.md").read_text() + (ROOT / "docs/methods.md").read_text()
    words = [name, *(option.name for option in fields(MODELS[name].options_type))]
    assert not [word for word in words if f"`{word}`" not in text]
