"""`boxwise report --watch`, and its server."""

import gzip
import json
import re
import socket
from contextlib import closing
from http.client import HTTPConnection

import psutil
import pytest

import boxwise as bw
from boxwise.errors import StorageError
from boxwise.report import live
from boxwise.report.file import ReportFile
from boxwise.report.page import waiting_page
from boxwise.report.server import serving
from tests.report.test_report import LINE, along_a_line


@pytest.fixture
def watch(boxwise, db, tmp_path, monkeypatch):
    """Runs the command, with one action in place of each pause. Returns the page before each, and the messages."""

    def run(*actions):
        pages, left = [], list(actions)

        def pause(_):
            page = (tmp_path / "report.html").read_text(encoding="utf-8")
            pages.append(page[page.index("<main>") : page.index("</main>")] + re.search(r'stamp: "\w+"', page)[0])
            if not left:
                raise KeyboardInterrupt
            left.pop(0)()

        monkeypatch.setattr(live, "sleep", pause)
        code, _, errors = boxwise("report", db, "--watch")
        assert code == 0
        return pages, errors

    return run


def test_it_writes_only_after_a_change_and_survives_a_storage_error(watch, db, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise StorageError("the server is away")

    draw = live.study_page
    with along_a_line([5.0], storage=db) as writer:
        pages, errors = watch(
            lambda: None,
            lambda: (writer.add({"x": 0.5}, 4.0, 1), monkeypatch.setattr(live, "study_page", fail)),
            lambda: None,
            lambda: monkeypatch.setattr(live, "study_page", draw),
        )
    assert errors.count("the server is away") == 1
    assert [page == pages[0] for page in pages] == [True, True, True, True, False]
    assert re.search(r">Live<.*<strong>4</strong>", pages[-1], re.DOTALL)
    assert b">Live<" not in (tmp_path / "report.html").read_bytes()


def test_it_waits_for_a_study_and_follows_one_that_is_made_again(watch, db, tmp_path):
    def start_again():
        for path in tmp_path.glob("tune.db*"):
            path.unlink()
        along_a_line([7.0], storage=db).close()

    pages, errors = watch(db.touch, lambda: along_a_line([5.0], storage=db).close(), start_again)
    headings = [re.search("<h1>(.*)</h1>", page)[1] for page in pages]
    assert headings == ["Waiting for the study"] * 2 + [f"Lowest value: <strong>{n}</strong>" for n in (5, 7)]
    assert "Waiting for the study: there is no file" in errors


def test_it_does_not_wait_for_what_will_never_work(boxwise, db, tmp_path):
    (tmp_path / "notes.db").write_text("This is not a database, and it is long enough to tell.")
    for name in ("one", "other"):
        bw.Study(LINE, storage=db, name=name).close()
    for arguments, problem in (
        (["notes.db"], "not a boxwise study"),
        ([db], "holds several studies"),
        (["later.html", "-o", "later.html"], "is a database"),
    ):
        code, _, errors = boxwise("report", *arguments, "--watch")
        assert (code, problem in errors) == (2, True)


def test_a_heartbeat_changes_only_its_own_page(tmp_path):
    file, page = ReportFile(tmp_path / "report.html", None), waiting_page("tune.db", None)
    file.write(page)
    before = file.path.read_bytes()
    file.write_heartbeat(waiting_page("other.db", None), 2 * 10**12)
    assert file.path.read_bytes() == before
    file.write_heartbeat(page, 2 * 10**12)
    assert file.path.read_bytes() == re.sub(rb"heartbeat: \d+", b"heartbeat: 2000000000000", before, count=1)


@pytest.fixture(scope="module")
def served():
    page = waiting_page("tune.db", None)
    with serving(lambda: (page, 1), 0) as port:

        def request(path="/", method="GET", **headers):
            with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
                connection.request(method, path, headers={name.replace("_", "-"): v for name, v in headers.items()})
                response = connection.getresponse()
                return response.status, response.read()

        request.port, request.page = port, page
        yield request


def test_the_server_gives_the_page_and_only_what_has_changed(served):
    assert b"Waiting for the study" in gzip.decompress(served(Accept_Encoding="gzip")[1])
    assert json.loads(served("/?since=older")[1])["content"] == served.page.content
    assert "content" not in json.loads(served(f"/?since={served.page.stamp}")[1])


def test_the_server_listens_on_loopback_and_gives_no_file(served, db, monkeypatch):
    listening = [one.laddr for one in psutil.Process().net_connections() if one.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == served.port] == ["127.0.0.1"]
    monkeypatch.chdir(db.parent)
    db.write_text("secret")
    assert {served(path)[0] for path in ("/tune.db", "/../tune.db", str(db))} == {404}
    assert {served(method=method)[0] for method in ("POST", "PUT", "DELETE")} == {405}


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9999", 200),  # the near end of an SSH tunnel
        ("127.0.0.1", 200),
        ("[::1]:8080", 200),
        ("site.invalid", 403),
        ("localhost.site.invalid:80", 403),
        ("", 403),
    ],
)
def test_the_server_refuses_a_foreign_host_name(served, host, status):
    assert served("/?since=older", Host=host)[0] == status


def test_a_port_in_use_is_named_and_nothing_is_written(boxwise, db, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, errors = boxwise("report", db, "--watch", "--port", port := taken.getsockname()[1])
    assert (code, errors) == (2, f"boxwise: port {port} is in use; give another --port, or --port 0 for any free one\n")
    assert list(tmp_path.iterdir()) == []
