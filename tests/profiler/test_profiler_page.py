"""The report, in a real browser."""

import shutil
from contextlib import contextmanager

import pytest

import wherry
from wherry.profiler import Profiler


def test_no_name_is_markup_in_the_page(tmp_path, odd_profile):
    odd_profile.report(tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text("utf-8")
    assert text.count("</script>") == 3 and "<img src=x" not in text
    assert "default-src 'none'" in text


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@contextmanager
def opened(browser, profiler, folder):
    """Fails if the page logs an error or asks for anything."""
    profiler.report(folder / "page.html")
    page = browser.new_page(viewport={"width": 1280, "height": 1000}, offline=True)
    faults, requests = [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda entry: entry.type == "error" and faults.append(entry.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "page.html").as_uri())
    assert faults == []
    page.wait_for_selector("body[data-ready]")
    yield page
    assert faults == [] and requests == [page.url]
    page.close()


def column(page, table, number):
    return page.locator(f"#{table} td:nth-child({number})").all_text_contents()


@pytest.mark.slow
def test_names_stay_text(browser, tmp_path, odd_profile, odd_names):
    with opened(browser, odd_profile, tmp_path) as page:
        assert set(odd_names) <= set(column(page, "spans", 1))
        page.select_option("#ops-group", "module")
        assert set(odd_names) <= set(column(page, "ops", 1))
        assert page.title() == "wherry profile" and page.locator("img, td b").count() == 0


@pytest.mark.slow
def test_the_chart_reaches_the_peak_and_a_click_says_who_is_alive(browser, tmp_path):
    with Profiler() as profiler:
        kept = wherry.randn(123, 45)
        wherry.randn(1 << 20)
        for _ in range(3000):
            kept.t()
    with opened(browser, profiler, tmp_path) as page:
        highest = "Math.max(...new Timeline(data).levels(0, 1e9, 3).map((point) => point.total))"
        assert page.evaluate(highest) == profiler.peak().tensors().total
        assert "float32[1048576]" in page.inner_text("#alive")
        area = page.locator("#memory .nsewdrag").bounding_box()
        page.mouse.click(area["x"] + area["width"] - 3, area["y"] + 50)
        page.wait_for_selector("#to-peak")
        alive = page.inner_text("#alive")
        assert "float32[123, 45]" in alive and "float32[1048576]" not in alive
        assert page.is_hidden("#arena")


@pytest.mark.slow
def test_budget_arena_zoom_and_sorting(browser, tmp_path, train_step, profile_of):
    profiler = profile_of(wherry.to_static(train_step, memory="64GiB"))
    with opened(browser, profiler, tmp_path) as page:
        assert "budget 64 GiB" in page.text_content("#memory")
        tops = "Math.max(...memory.data.at(-1).y) / memory.layout.yaxis.range[1]"
        assert page.evaluate(tops) > 0.6
        assert page.locator("#arena .js-fill").count() > 0
        area = page.locator("#memory .nsewdrag").bounding_box()
        page.mouse.move(area["x"] + area["width"] / 4, area["y"] + 50)
        page.mouse.down()
        page.mouse.move(area["x"] + area["width"] / 2, area["y"] + 50, steps=5)
        page.mouse.up()
        axis = "document.getElementById('arena').layout.xaxis.range"
        page.locator("#arena .xtick").first.wait_for()
        page.wait_for_timeout(500)
        end = profiler.result.header.duration_ns / 1e6
        assert page.evaluate(axis) == pytest.approx([end / 4, end / 2], rel=0.02)
        page.mouse.dblclick(area["x"] + 50, area["y"] + 50, delay=20)
        page.wait_for_timeout(500)
        assert page.evaluate(axis) == pytest.approx([0, end])

        assert "GFLOP/s" in page.inner_text("#ops thead")
        page.click("#ops th:first-child")
        names = column(page, "ops", 1)
        assert names == sorted(names) and "gelu_backward" in names
