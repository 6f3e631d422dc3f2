import re
from html import unescape

import pytest


@pytest.fixture
def words(tmp_path):
    """The text of a study's report, without its scripts."""

    def read(study):
        page = study.report(tmp_path / "words.html").read_text(encoding="utf-8")
        return " ".join(
            unescape(
                re.sub(r"<[^>]*>", " ", page[page.index("<main>") : page.index("</main>")].replace("<wbr>", ""))
            ).split()
        )

    return read
