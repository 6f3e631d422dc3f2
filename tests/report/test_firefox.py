"""The main paths of the report in headless Firefox, driven through its Marionette protocol."""

import json
import os
import shutil
import subprocess

import pytest

from tests.report.test_browser import READER_STATE, unchanged
from tests.report.test_report import along_a_line
from tests.report.test_sections import ERROR, trade_off
from tests.report.watcher import watching
from tests.waiting import until

pytestmark = pytest.mark.slow

PREFERENCES = {
    "marionette.port": 0,  # any free one
    "webgl.disabled": True,
    "ui.systemUsesDarkTheme": 1,
    "layout.css.prefers-color-scheme.content-override": 0,  # dark
    # No background traffic, updates or telemetry
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,",
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "browser.region.network.url": "",
    "browser.newtabpage.enabled": False,
    "dom.push.connection.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
}


class Firefox:
    def __init__(self, client):
        self.client = client

    def run(self, expression):
        helper = "const all = (selector) => [...document.querySelectorAll(selector)];"
        return self.client.execute_script(f"{helper} return ({expression})", sandbox=None)

    def find(self, selector):
        until(lambda: self.run(f"!!document.querySelector({json.dumps(selector)})"))
        return self.client.find_element("css selector", selector)

    def wait_for_heading(self, text):
        until(lambda: self.run("document.querySelector('body[data-drawn] h1')?.textContent") == text)

    def press(self, *keys):
        actions = self.client.actions.sequence("key", "keyboard")
        for key in keys:
            actions.key_down(key).key_up(key)
        actions.perform()


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    from marionette_driver.marionette import Marionette

    path, profile = shutil.which("firefox-esr") or shutil.which("firefox"), tmp_path_factory.mktemp("profile")
    assert path, "these tests need firefox-esr on PATH"
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", profile, "about:blank"]
    offline = {"HOME": str(profile), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
    with subprocess.Popen(command, env=os.environ | offline) as process:
        try:
            port = profile / "MarionetteActivePort"
            until(lambda: port.exists() and port.read_text())
            client = Marionette("127.0.0.1", port=int(port.read_text()))
            client.start_session()
            client.set_window_rect(width=700, height=800)
            yield Firefox(client)
            client.delete_session()
        finally:
            process.terminate()


def test_it_draws_every_figure_in_the_dark_and_gives_a_points_params(firefox, tmp_path):
    from marionette_driver.keys import Keys

    study = trade_off()
    firefox.client.navigate(study.report(tmp_path / "report.html").as_uri())
    firefox.wait_for_heading(f"Pareto front: {len(study.best_trials)} trials")
    firefox.find("details summary").click()  # the second objective's parameters
    until(lambda: firefox.run("all('details .chart').every(chart => chart.querySelector('.trace'))"))
    assert firefox.run("all('.chart').every(chart => chart.closest('[hidden]') || chart.querySelector('.trace'))")
    assert firefox.run("all('[data-name=parallel] .scatterlayer .js-line').length") == 30
    assert firefox.run("document.querySelector('.chart').layout.template.layout.paper_bgcolor") != "#ffffff"
    firefox.run("document.querySelector('[data-name=pareto]').focus()")
    firefox.press(Keys.END, Keys.RETURN)
    assert (
        json.loads(firefox.find("dialog[open] [data-copy]").get_attribute("data-copy")) == study.best_trials[0].params
    )


@pytest.mark.parametrize("port", [None, 0], ids=["file", "served"])
def test_a_watched_page_loses_nothing_and_says_when_the_watcher_is_gone(firefox, db, tmp_path, port):
    study = along_a_line([5.0, 6.0, 7.0], [1.0, 2.0, 3.0], storage=db)
    study.fail(study.ask(), 1, error=ERROR)
    with study, watching(db, tmp_path / "report.html", port) as (watcher, url):
        firefox.client.navigate(url)
        firefox.wait_for_heading("Lowest value: 5")
        firefox.run("document.querySelector('[data-name=progress]').focus()")
        firefox.press("+", "2")
        firefox.find("#errors summary").click()
        assert firefox.run("document.querySelector('#errors pre').innerText") == ERROR
        firefox.find("[data-sort='cost cost'] button").click()
        firefox.find("#trials input").send_keys("e")
        firefox.run("window.mark = 1, document.querySelector('#trials .scroller').scrollLeft = 90")
        firefox.wait_for_heading("Lowest value: 5")
        before = firefox.run(f"({READER_STATE})()")
        assert (before["sideways"], before["hidden"]) == (90, ["failed"])
        study.add_trials(along_a_line([4.0, 4.5, 8.0, 9.0, 5.5, 6.5]).trials)
        firefox.wait_for_heading("Lowest value: 4")
        assert firefox.run(f"({READER_STATE})()") == unchanged(before)
        assert firefox.find("#connection").text == "Live"
        watcher.kill()
        assert firefox.find(".stale").text.startswith("Not updating")
