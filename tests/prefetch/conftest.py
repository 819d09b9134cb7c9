from contextlib import ExitStack

import pytest

from tests.prefetch.sites import AGENT, running


@pytest.fixture(scope="module")
def browser(chromium):
    """Chromium under a person's name. Playwright's own way to rename it does not reach prefetches."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        arguments = [*chromium[1:], f"--user-agent={AGENT}"]
        yield playwright.chromium.launch(executable_path=chromium[0], args=arguments)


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
