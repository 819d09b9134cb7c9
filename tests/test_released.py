"""Files saved by each released format version keep opening. A new version gets a folder of what changed."""

import shutil
from pathlib import Path

import pytest

import nextpage

RELEASED = Path(__file__).parent / "released"
LOG = Path(__file__).parent / "samples" / "nginx_combined.log"
"""What `site.model` and `paths.counts` were made from."""


@pytest.mark.parametrize(
    "file", sorted(RELEASED.glob("*/models/*")), ids=lambda file: f"{file.parts[-3]}/{file.stem}"
)
def test_a_model_opens_whole_and_learns_on(file):
    model = nextpage.load(file)
    links = {(model.pages.urls[a], model.pages.urls[b]): n for a, b, n in zip(*model.links(), strict=True)}
    assert (model.name, links) == (
        file.stem,
        {("/", "/docs"): 12, ("/docs", "/docs/install"): 12, ("/", "/pricing"): 4},
    )
    assert model.predict(["/"])[0].page == ("/" if model.name == "popular" else "/docs")
    assert model.update(nextpage.Sessions.from_lists([["/new", "/"]])).knows("/new")


def test_a_blend_of_format_1_predicts_as_it_did():
    model = nextpage.load(RELEASED / "1" / "models" / "blend.model")
    chances = {"/docs": 0.637645, "/pricing": 0.285591, "/docs/install": 0.046340}
    assert dict(model.predict(["/"])) == pytest.approx(chances, abs=1e-5)
    assert model.exit_probability(["/", "/docs"]) == pytest.approx(0.052562, abs=1e-5)


def test_update_state_and_path_counts_remember_their_log(tmp_path, cli):
    shutil.copytree(RELEASED / "1", tmp_path, dirs_exist_ok=True)
    updated = cli("learn", LOG, "-o", "site.model", "--update")
    assert "Read 0 lines" in updated.stdout
    assert nextpage.load(tmp_path / "site.model").predict(["/docs/?utm_source=x"]) == [("/docs/install", 1.0)]
    assert "2    50.0%  /docs → /docs/install" in cli("paths", LOG, "--counts", "paths.counts").stdout
