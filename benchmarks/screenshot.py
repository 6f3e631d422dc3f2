"""Runs examples/report.py, and saves the top of its report as the picture in the docs. Needs Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
WIDTH = 1240
OFFLINE = ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        subprocess.run([sys.executable, ROOT / "examples/report.py"], cwd=folder, check=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.set_default_timeout(120_000)
        page.goto(Path(folder, "report.html").as_uri())
        page.wait_for_selector("body[data-drawn]")
        bottom = page.locator(".sections > *").first.evaluate("card => card.getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": bottom + 14}
        page.screenshot(path=ROOT / "docs/images/report.png", clip=clip, full_page=True)


if __name__ == "__main__":
    main()
