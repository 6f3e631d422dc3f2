"""No error, log or description repeats a password."""

import logging
import socket
import sys
from pathlib import Path

import pytest

import boxwise as bw
from boxwise.storage import without_password
from tests.problems import LINE, drive

MALFORMED = [
    "postgresql://me:hunter2/db",
    "postgresql://me:hun@ter2@{host}/db",
    "postgresql://me:hun@ter/2@{host}/db",
    "postgresql://me:hunter2@127.0.0.1:port/db",
    "postgresql://{host}/db?password=hun@ter2",
    "postgresql:/me:hunter2@{host}/db",
    "postgresql//me:hunter2@{host}/db",
    "postgresql:me:hunter2@{host}",
    " postgresql://me:hunter2@{host}/db",
    "jdbc:postgresql://{host}/db?password=hunter2",
    "://me:hunter2@{host}/db",
    "me:hunter2@{host}/db",
    "host=127.0.0.1 user=me password=hunter2",
    "nosuch://me:hunter2@{host}/db",
    "postgresql+nosuch://me:hunter2@{host}/db",
    "sqlite://me:hunter2@{host}/db",
]
UNREACHABLE = [
    "postgresql://me:hunter2@{host}/db",
    "postgres://me:hunter2%40%2F@{host}/db",
    "postgresql+psycopg://me@corp:hun/ter2?@{host}/db",
    "postgresql://{host}/db?user=me&password=hunter2",
    "postgresql://me:hunter2@{host}/db?sslmode=hunter2",
    "postgresql://me@{host}/db?sslpassword=hunter2&nosuch=1",
]


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A port of our own, where nothing listens."""
    monkeypatch.chdir(tmp_path)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def refusal(location):
    """The text of the error and of every error behind it, shown or not."""
    with pytest.raises(bw.BoxwiseError) as caught:
        bw.Study(LINE, storage=location)
    error, texts = caught.value, []
    while error:
        texts.append(repr(error))
        error = error.__cause__ or error.__context__
    return " ".join(texts)


@pytest.mark.parametrize("url", MALFORMED)
def test_a_malformed_url_is_refused_without_being_quoted(url, host, tmp_path):
    text = refusal(url.format(host=host))
    assert "postgresql://user:password@host/database" in text
    for shown in (text, without_password(url.format(host=host))):
        assert "hun" not in shown
        assert "ter2" not in shown
    assert list(tmp_path.iterdir()) == []


def test_a_url_of_another_type_is_not_quoted_either(host):
    url = f"postgresql://me:hunter2@{host}/db"
    for location in (url.encode(), Path(url), Path(url).resolve(), [url]):
        assert "hunter2" not in refusal(location)


def test_paths_are_shown_as_they_are(db):
    for path in (db, None, "runs/me@lab/12:30.db", r"C:\Users\me@lab\tune.db", "postgres/tune.db", "sqlite:///a@b.db"):
        assert without_password(path) == path
    assert without_password("postgresql://me:x@[::1]:5432/db?password=y") == "postgresql://me@[::1]:5432/db"


def test_a_missing_driver_names_the_command_that_installs_it(host, monkeypatch):
    for driver in ("psycopg", "psycopg2"):
        monkeypatch.setitem(sys.modules, driver, None)
    assert 'pip install ".[postgres]"' in refusal(f"postgresql://me:hunter2@{host}/db")


@pytest.mark.slow
@pytest.mark.parametrize("url", UNREACHABLE)
def test_a_server_that_cannot_be_reached_is_named_without_the_password(url, host, caplog):
    caplog.set_level(logging.DEBUG)
    text = refusal(url.format(host=host))
    assert f"{host}/db" in text
    assert "ter2" not in text + caplog.text


@pytest.mark.slow
def test_a_real_server_s_password_is_shown_nowhere(postgres, caplog, boxwise):
    for logger in (None, "sqlalchemy", "psycopg"):
        caplog.set_level(logging.DEBUG, logger)
    url = postgres.new_database()
    wrong, missing = refusal(url.replace(postgres.password, "hunter2")), refusal(postgres.url("nosuch"))
    assert "password authentication failed" in wrong
    assert '"nosuch" does not exist' in missing
    with bw.Study(LINE, storage=url) as study:
        drive(study, most=3)
        shown = [wrong, missing, repr(study), study.summary(), repr(study.storage)]
        study.report("report.html")
        shown.append(Path("report.html").read_text())
    shown += [str(boxwise("status", url, *more)) for more in ([], ["--json"], ["--name", "other"])]
    assert "3 complete" in shown[-3]
    assert [text for text in (*shown, caplog.text) if postgres.password in text or "hunter2" in text] == []
