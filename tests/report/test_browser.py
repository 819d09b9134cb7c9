from dataclasses import replace

import polars as pl
import pytest
from playwright.sync_api import expect

import nextpage
from nextpage import Sessions, simulation

MARKUP = [
    "/<img src=x onerror=alert(1)>",
    "/</script><script>alert(2)</script>",
    "/<!--<script>",
    "/\"'{{7*7}}&amp;",
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    nextpage.write_report(simulation.sessions(simulation.Site(), 2000), path)
    return path


@pytest.fixture
def visit(browser):
    """Open a report, and check in the end that it logged nothing and asked for nothing."""
    trouble, pages = [], []

    def open_report(path, **options):
        page = browser.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not trouble


def test_search_then_walk_on_then_go_back(visit, shop):
    page = visit(shop)
    page.get_by_role("combobox").fill("CART")
    page.get_by_role("option").first.click()
    expect(page.locator("#current")).to_have_text("/cart")
    page.locator("#to").get_by_role("link", name="/checkout", exact=True).click()
    expect(page.locator("#current")).to_have_text("/checkout")
    expect(page.locator("#from li").first).to_contain_text("/cart")
    expect(page.locator("#trail")).to_contain_text("/cart →/checkout")
    page.go_back()
    expect(page.locator("#current")).to_have_text("/cart")
    page.get_by_role("combobox").fill("no such page")
    expect(page.locator("#matches")).to_have_text("No page in this report matches.")


def test_ribbons_are_in_proportion_to_traffic_with_exits_and_other_pages(visit, shop):
    page = visit(shop)
    expect(page.locator("#to")).to_contain_text("Left the site")
    expect(page.locator("#to")).to_contain_text("Other pages")
    counts = [int(text.replace(",", "")) for text in page.locator("#to .figures span").all_inner_texts()]
    heights = page.locator(".cap.to").evaluate_all("caps => caps.map(cap => cap.getBBox().height)")
    assert [h / sum(heights) for h in heights] == pytest.approx([n / sum(counts) for n in counts], abs=0.01)
    page.get_by_role("button", name="Show more pages").click()
    assert page.locator("#from li, #to li").count() > 2 * len(counts)


def test_tables_sort_both_ways_and_lead_to_the_explorer(visit, shop):
    page = visit(shop)
    table = page.locator("#doors table").first

    def entries():
        return [
            int(text.replace(",", "")) for text in table.locator("[data-label=Entries]").all_text_contents()
        ]

    falling = entries()
    assert falling == sorted(falling, reverse=True) and len(set(falling)) > 10
    table.get_by_role("button", name="Entries").click()
    assert entries() == falling[::-1]
    table.get_by_role("button", name="Entry page").click()
    assert table.locator("tbody th").all_text_contents()[:2] == ["/", "/blog/a-day-of-roasting"]
    expect(table.locator("tbody tr:visible")).to_have_count(10)
    page.locator("#doors .more").first.click()
    expect(table.locator("tbody tr:visible")).to_have_count(len(falling))
    table.get_by_role("link", name="/help/shipping").click()
    expect(page.locator("#current")).to_have_text("/help/shipping")
    expect(page.locator("#current")).to_be_in_viewport()


def test_the_keyboard_is_enough(visit, shop):
    page = visit(shop)
    for _ in range(page.locator("nav a").count() + 1):
        page.keyboard.press("Tab")
    page.keyboard.type("checkout")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#current")).to_have_text("/checkout/thanks")
    expect(page.locator("#current")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#current")).to_have_text("/checkout")
    page.get_by_role("button", name="By device").press("Enter")
    expect(page.get_by_role("rowheader", name="phone")).to_be_visible()


def test_it_fits_a_phone_in_light_and_dark(visit, shop):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page = visit(shop, viewport={"width": 340, "height": 700}, color_scheme=scheme)
        page.get_by_role("combobox").click()
        assert page.evaluate("() => document.documentElement.scrollWidth") == 340
        assert page.locator("#matches").bounding_box()["x"] >= 0
        backgrounds.add(page.evaluate("() => getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_markup_in_urls_referrers_and_the_title_stays_text(visit, tmp_path):
    sessions = Sessions.from_lists([MARKUP] * 20 + [MARKUP[::-1]] * 20)
    attributes = pl.DataFrame({"referrer": MARKUP * 10, MARKUP[1]: ["a", "b"] * 20})
    nextpage.write_report(replace(sessions, attributes=attributes), tmp_path / "report.html", title=MARKUP[1])
    page = visit(tmp_path / "report.html")
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    assert page.title().endswith(MARKUP[1])
    assert set(page.locator("#segments tbody th:visible").all_text_contents()) == set(MARKUP)
    for url in MARKUP:
        page.get_by_role("combobox").fill(url)
        page.keyboard.press("Enter")
        expect(page.locator("#current")).to_have_text(url)
