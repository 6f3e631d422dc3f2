"""The report in headless Chromium."""

import shutil
import subprocess
import sys

import pytest

import boxwise as bw
from tests.report.test_report import LINE, MARKUP, along_a_line, bowl, marked_up


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    flags = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        assert path, "these tests need chromium on PATH"
        yield playwright.chromium.launch(executable_path=path, args=[f"--{flag}" for flag in flags.split()])


@pytest.fixture
def visit(browser):
    """Opens a report and waits for its figures. It must raise no error, and ask for no file but itself."""
    page, errors = browser.new_page(viewport={"width": 1240, "height": 800}, offline=True), []
    page.set_default_timeout(120_000)
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def open_page(path):
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or errors.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_page
    page.close()
    assert errors == []


def column(page, place):
    return page.locator(f"#trials td:nth-child({place + 1})").all_inner_texts()


@pytest.mark.slow
def test_a_browser_shows_no_trial_and_one(visit, tmp_path):
    study = bw.Study(LINE)
    assert visit(study.report(tmp_path / "report.html")).inner_text("h1") == "No result yet"
    study.tell(study.ask(), 1.5, cost=2)
    page = visit(study.report(tmp_path / "report.html"))
    assert (page.inner_text("h1"), column(page, 2)) == ("Lowest value: 1.5", ["1.5"])
    assert page.locator("[data-name=progress] .scatterlayer .point").count() > 0


@pytest.mark.slow
def test_a_browser_sorts_and_filters_5000_trials(visit, tmp_path):
    study = bowl(5000)
    page, frame = visit(study.report(tmp_path / "report.html")), study.to_dataframe()

    def shown():
        return [int(number) for number in column(page, 0)]

    assert page.locator(".chart").count() == page.locator(".chart.js-plotly-plot").count() >= 7
    assert shown() == frame.sort_values("value").index[:25].tolist()
    for ascending in (True, False):
        page.click("#trials th :text-is('cost')")
        assert shown() == frame.sort_values("cost", ascending=ascending).index[:25].tolist()
    page.click("button:text-is('Next')")
    assert shown() == frame.sort_values("cost", ascending=False).index[25:50].tolist()
    page.fill("#trials input", "4999")
    assert shown() == [4999]


@pytest.mark.slow
def test_a_browser_shows_markup_as_text_in_a_window_of_any_width(visit, tmp_path):
    page = visit(marked_up().report(tmp_path / "report.html"))
    page.locator("[data-name=front]").scroll_into_view_if_needed()
    point = page.locator("[data-name=front] .scatterlayer .point").last.bounding_box()
    page.mouse.move(point["x"] + point["width"] / 2, point["y"] + point["height"] / 2, steps=2)
    hover = page.wait_for_selector(".hovertext").text_content()
    assert "</script><img src=x" in hover
    assert "%{y}$a$&amp; = " in hover
    assert page.text_content("[data-name=front] .ytitle") == "<u>m</u>"
    assert "<i>w</i>" in page.text_content("[data-name=timeline]")
    assert page.title() == MARKUP
    assert MARKUP in page.locator("#trials td").all_text_contents()
    assert page.evaluate("[window.hit, document.querySelector('img, u, main a[href]')]") == [None, None]
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


@pytest.mark.slow
def test_a_watched_page_updates_and_keeps_the_readers_place(visit, db, tmp_path):
    path = tmp_path / "report.html"
    command = [sys.executable, "-m", "boxwise", "report", db, "-o", path, "--watch"]
    study = along_a_line([5.0, 6.0, 7.0], [1.0, 2.0, 3.0], storage=db)
    with study, subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as watcher:
        try:
            assert "Ctrl-C" in watcher.stderr.readline()
            page = visit(path)
            page.click("#trials th :text-is('cost')")
            page.evaluate("Plotly.relayout(document.querySelector('.chart'), {'xaxis.range[0]': 2}).then(() => 0)")
            page.evaluate("scrollTo(0, 333)")
            study.add({"x": 0.5}, 4.0, 1.5)
            page.wait_for_selector("body[data-drawn] h1:has-text('4')")
            assert (page.evaluate("scrollY"), column(page, 0)) == (333, ["0", "3", "1", "2"])
            assert page.evaluate("document.querySelector('.chart').layout.xaxis.range[0]") == 2
        finally:
            watcher.terminate()
    assert watcher.returncode == 0
    page.wait_for_selector("body[data-drawn]:not(:has(.live))")
