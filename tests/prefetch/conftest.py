from contextlib import ExitStack

import pytest

from tests.prefetch.sites import running


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


@pytest.fixture
def deploy(tmp_path, program):
    with ExitStack() as stack:
        yield lambda way, model, **options: stack.enter_context(
            running(tmp_path, way, program("nginx"), model, **options)
        )
