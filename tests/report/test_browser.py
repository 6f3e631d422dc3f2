"""The report in headless Chromium."""

import json
import re
import shutil
from pathlib import Path

import pytest

import boxwise as bw
from tests.report.test_notebook import displayed
from tests.report.test_report import LINE, MARKUP, along_a_line, bowl, marked_up
from tests.report.test_sections import ERROR, trade_off
from tests.report.watcher import watching

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    flags = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        assert path, "these tests need chromium on PATH"
        arguments = [f"--{flag}" for flag in [*flags.split(), "disable-3d-apis", "no-proxy-server"]]
        arguments.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")  # no other host can be reached
        yield playwright.chromium.launch(executable_path=path, args=arguments)


@pytest.fixture
def visit(browser):
    """Opens a report and waits for its figures. It must raise no error, and ask for nothing but itself."""
    pages, errors = [], []

    def open_page(address, wait=True, **options):
        url = address.as_uri() if isinstance(address, Path) else address
        page = browser.new_page(**{"viewport": {"width": 1240, "height": 800}} | options)
        pages.append(page)
        page.set_default_timeout(45_000)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or errors.append(request.url))
        page.goto(url)
        return drawn(page) if wait else page

    yield open_page
    for page in pages:
        page.close()
    assert [error for error in errors if "ERR_CONNECTION_" not in str(error)] == []  # some tests end the server


def drawn(page):
    page.wait_for_selector("body[data-drawn]")
    return page


def chart(page, name):
    found = page.locator(f".chart[data-name='{name}']")
    found.scroll_into_view_if_needed()
    return found


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def x_range(figure):
    return figure.evaluate("chart => chart.layout.xaxis.range")


def with_an_error(**settings):
    """Three sets of params at the top, long names, and a failed trial."""
    space = {"learning_rate_of_the_encoder": bw.Float(0, 1), "gradient_accumulation_steps": bw.Choice([1.0, None])}
    study = bw.Study(space, seed=0, **settings)
    for n in range(30):
        value = 2 + (n / 30 - 0.2) ** 2 + 0.04 * (-1) ** n * (n % 3) - 0.35 * (n == 18)
        study.add(dict(zip(space, [n / 30, [1.0, None][n % 2]], strict=True)), value, cost=10 + n)
    study.add(dict(zip(space, [0.95, None], strict=True)), study.best.value + 0.002, cost=1)
    study.fail(study.ask(), 1, error=ERROR)
    return study


def column(page, place):
    return page.locator(f"#trials td:nth-child({place + 1})").all_inner_texts()


def test_a_browser_shows_no_trial_and_one(visit, tmp_path):
    study = bw.Study(LINE)
    assert visit(study.report(tmp_path / "report.html")).inner_text("h1") == "No result yet"
    study.tell(study.ask(), 1.5, cost=2)
    page = visit(study.report(tmp_path / "report.html"))
    assert (page.inner_text("h1"), column(page, 2)) == ("Lowest value: 1.5", ["1.5"])
    assert page.locator("[data-name=progress] .scatterlayer .point").count() > 0


def test_a_browser_sorts_and_filters_5000_trials(visit, tmp_path):
    study = bowl(5000)
    page, frame = visit(study.report(tmp_path / "report.html")), study.to_dataframe()

    def shown():
        return [int(number) for number in column(page, 0)]

    assert page.locator(".chart:visible").count() == page.locator(".chart.js-plotly-plot").count() >= 9
    assert shown() == frame.sort_values("value").index[:25].tolist()
    for ascending in (True, False):
        page.click("#trials th :text-is('cost')")
        assert shown() == frame.sort_values("cost", ascending=ascending).index[:25].tolist()
    assert "Sorted by cost, descending" in page.inner_text("#trials .sentence")
    page.click("button:text-is('Next')")
    assert shown() == frame.sort_values("cost", ascending=False).index[25:50].tolist()
    page.fill("#trials input", "4999")
    assert shown() == [4999]
    value = frame.loc[4999, "value"]
    for text in (column(page, 2)[0], column(page, 3)[0], f"{value:.4f}", column(page, 4)[0][:8]):
        page.fill("#trials input", text)
        assert 4999 in shown()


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
    page.click("#trials tr[data-trial='3']")
    assert page.locator("dialog dd").all_text_contents().count(MARKUP) >= 2
    page.keyboard.press("Escape")
    assert page.evaluate("[window.hit, document.querySelector('img, u, main a[href]')]") == [None, None]
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_the_keyboard_reaches_errors_points_zoom_and_series(visit, tmp_path):
    page = visit(with_an_error().report(tmp_path / "report.html"))
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("is on the last")
    assert column(page, 0) == ["31"]
    while not page.locator("#trials td button:focus").count():
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text("dialog .text dd") == ERROR
    assert re.search(
        r'"gradient_accumulation_steps": (1\.0|null)}', page.get_attribute("dialog [data-copy]", "data-copy")
    )
    page.keyboard.press("Escape")
    assert page.locator("#trials td button:focus").count() == 1
    assert page.locator(".modebar-btn:not([tabindex='-1'])").count() == 0

    progress = chart(page, "progress")
    whole = x_range(progress)
    for key in ("Home", "ArrowRight"):
        progress.press(key)
    assert page.text_content("#spoken").startswith("Trial 1. value")
    page.locator(".hovertext", has_text=re.compile("^Trial 1value")).wait_for()  # Plotly delays a quick second hover
    for key in "+1":
        progress.press(key)
    drawn(page)
    assert x_range(progress)[1] < 0.7 * whole[1]
    assert progress.evaluate("chart => chart.data[0].visible") == "legendonly"
    progress.press("0")
    assert x_range(drawn(page) and progress) == whole


def test_a_dark_phone_shows_everything_and_scrolls_over_a_figure(visit, tmp_path):
    page = visit(with_an_error().report(tmp_path / "report.html"), color_scheme="dark", **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    sets = page.locator("#settings thead th").all()
    assert len(sets) == 3
    assert all(one.bounding_box()["x"] + one.bounding_box()["width"] < 390 for one in sets)
    assert page.locator("#settings tbody th").last.bounding_box()["height"] < 30  # the name is on one line
    assert page.locator(".modebar:visible").count() == 0

    def backgrounds():
        colours = [
            page.locator(one).first.evaluate("n => getComputedStyle(n).backgroundColor")
            for one in (".card", ".main-svg")
        ]
        assert colours[0] == colours[1]
        return int(re.search(r"\d+", colours[0])[0])

    assert backgrounds() < 60
    progress, touch = chart(page, "progress"), page.context.new_cdp_session(page)
    (x, y), before, top = centre(progress), x_range(progress), page.evaluate("scrollY")
    for kind, moved in (("touchStart", 0), *(("touchMove", by) for by in range(15, 120, 15)), ("touchEnd", None)):
        points = [] if moved is None else [{"x": x + moved / 3, "y": y - moved}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function(f"() => scrollY > {top + 50}")
    assert x_range(progress) == before

    page.tap("#errors summary")
    assert page.inner_text("#errors pre") == ERROR
    assert page.locator("#errors pre").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.touchscreen.tap(*centre(chart(page, "progress").locator(".scatterlayer .point").last))
    assert page.wait_for_selector("dialog[open] h2").inner_text() == "Trial 18"
    page.emulate_media(color_scheme="light")
    page.wait_for_function("() => document.querySelector('.chart').layout.template.layout.paper_bgcolor == '#ffffff'")
    assert backgrounds() == 255


def test_a_point_of_the_front_gives_its_params(visit, tmp_path):
    study = trade_off(3)
    page, by_latency = (
        visit(study.report(tmp_path / "report.html")),
        sorted(study.best_trials, key=lambda one: one.values["latency"]),
    )

    def opened():
        params = json.loads(
            page.wait_for_selector("dialog[open] [data-copy]", state="attached").get_attribute("data-copy")
        )
        page.keyboard.press("Escape")
        return params

    front = chart(page, "pareto")
    page.mouse.move(*(point := centre(front.locator(".scatterlayer .trace").nth(-2).locator(".point").last)), steps=2)
    page.wait_for_selector(".hovertext")
    page.mouse.click(*point)
    assert opened() == by_latency[-1].params
    for key in ("Home", "ArrowRight", "Enter"):
        front.press(key)
    assert opened() == by_latency[1].params
    page.select_option("select[name='Pareto front']", label="latency against memory")
    assert "memory" in page.text_content("[data-name='pareto:latency:memory'] .xtitle")


def test_a_range_of_parallel_coordinates_keeps_the_trials_in_it(visit, tmp_path):
    study = bowl(40)
    page = visit(study.report(tmp_path / "report.html"))
    figure = chart(page, "parallel")

    def kept():
        return set(figure.evaluate("chart => chart.data.flatMap(trace => trace.customdata ?? [])")) - {None}

    axis = figure.locator(".shapelayer path").nth(1).bounding_box()
    drag(page, (axis["x"] + 4, axis["y"] - 6), (axis["x"] + 4, axis["y"] + axis["height"] / 2))
    page.wait_for_selector(".reset:visible")
    bs = {trial.number: trial.params["b"] for trial in study.trials}
    assert {n for n, b in bs.items() if b > 0.51} <= kept() <= {n for n, b in bs.items() if b > 0.49}
    page.click(".reset:visible")
    assert len(drawn(page) and kept()) == 40
    figure.press("ArrowRight")
    best = figure.locator(".scatterlayer .js-line").last
    assert page.locator(".traced").get_attribute("d") == best.get_attribute("d")


def test_a_notebook_shows_the_report_and_keeps_its_own_styles(visit, tmp_path):
    html = displayed(along_a_line([0.5, 0.25]).report(tmp_path / "report.html"))["text/html"]
    (notebook := tmp_path / "notebook.html").write_text(f"<!doctype html><h1>Mine</h1>{html}", encoding="utf-8")
    page = visit(notebook, wait=False)
    page.frame_locator("iframe").locator("[data-name=progress] .point").first.wait_for()
    assert page.locator("h1").evaluate("heading => getComputedStyle(heading).fontWeight") == "700"


READER_STATE = """() => ({
    focus: [document.activeElement.tagName, document.activeElement.value, document.activeElement.selectionStart],
    tableTop: document.getElementById("trials").getBoundingClientRect().top,
    sideways: document.querySelector("#trials .scroller").scrollLeft,
    sort: document.querySelector("[aria-sort]").textContent,
    open: document.querySelector("#errors details").open,
    zoom: document.querySelector("[data-name=progress]").layout.xaxis.range,
    hidden: document.querySelector("[data-name=progress]").data
        .filter(one => one.visible == "legendonly").map(one => one.name),
    mark: window.mark,
})"""


def unchanged(state):
    return state | {"tableTop": pytest.approx(state["tableTop"], abs=2)}  # a page scrolls by whole pixels


@pytest.mark.parametrize("port", [None, 0], ids=["file", "served"])
def test_a_watched_page_loses_nothing_and_says_when_the_watcher_is_gone(visit, db, tmp_path, port):
    path = tmp_path / "report.html"
    with watching(db, path, port) as (watcher, url):
        page = visit(url, viewport={"width": 700, "height": 700})
        assert page.inner_text("h1") == "Waiting for the study"
        study = along_a_line([5.0, 6.0, 7.0], [1.0, 2.0, 3.0], storage=db)
        study.fail(study.ask(), 1, error=ERROR)
        page.wait_for_selector("body[data-drawn] #errors")

        progress = chart(page, "progress")
        (x, y), whole = centre(progress), x_range(progress)
        drag(page, (x - 100, y - 50), (x + 100, y + 50))
        page.wait_for_selector("body[data-drawn] .reset:visible")
        page.mouse.click(*centre(progress.locator(".legendtext", has_text="failed")))
        page.wait_for_function("() => document.querySelector('.chart').data.some(one => one.visible == 'legendonly')")
        page.set_viewport_size({"width": 640, "height": 700})
        page.click("#errors summary")
        page.click("#trials th :text-is('cost')")
        page.fill("#trials input", "e")
        page.evaluate("window.mark = 1, document.querySelector('#trials .scroller').scrollLeft = 90")
        before, cards = drawn(page).evaluate(READER_STATE), page.locator(".card").count()
        assert (before["sideways"], before["open"], before["hidden"]) == (90, True, ["failed"])
        assert before["zoom"] != whole

        study.add_trials(along_a_line([4.0, 4.5, 8.0, 9.0, 5.5, 6.5], [1.5, 4.0, 5.0, 6.0, 7.0, 8.0]).trials)
        page.wait_for_selector("body[data-drawn] h1:has-text('4')")
        assert page.locator(".card").count() > cards
        assert page.evaluate(READER_STATE) == unchanged(before)
        assert column(page, 0)[:4] == ["0", "3", "4", "1"]
        assert page.inner_text("#connection") == "Live"
        watcher.kill()
        assert page.wait_for_selector(".stale").inner_text().startswith("Not updating")

    with study, watching(db, path, port if port is None else re.search(r":(\d+)/", url)[1]) as (watcher, _):
        study.add({"x": 0.5}, 3.0, 9.0)
        page.wait_for_selector("body[data-drawn]:has(.live) h1:has-text('3')")
        assert page.evaluate(READER_STATE) == unchanged(before)
    assert watcher.returncode == 0
    page.wait_for_selector(".stale")


def test_another_local_page_cannot_read_a_report(browser, tmp_path):
    path = along_a_line([1.0]).report(tmp_path / "report.html")
    key = re.search(r'key: "(\w+)"', path.read_text(encoding="utf-8"))[1]
    frames = "".join(f'<iframe name="{name}" src="report.html?since=0#{name}"></iframe>' for name in ("guess", key))
    script = "<script>heard = []; onmessage = (message) => heard.push(message.source === frames[1])</script>"
    (tmp_path / "other.html").write_text(script + frames)
    page = browser.new_page()
    page.goto((tmp_path / "other.html").as_uri(), wait_until="commit")
    page.frame_locator("[name=guess]").locator("body[data-drawn]").wait_for()
    page.wait_for_function("() => heard.length")
    assert page.evaluate("heard") == [True]
    page.close()
