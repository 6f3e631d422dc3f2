"""Full disks, lost servers, forks and old or read-only files: no result is lost."""

import socket
import sqlite3
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

import boxwise as bw
from boxwise.history.events import FORMAT
from boxwise.storage import retry
from tests.problems import LINE, drive

FORMAT_1 = (Path(__file__).parents[1] / "formats" / "1.sql").read_text()


def query(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def store_format_1(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA journal_mode = WAL; {FORMAT_1}")


def test_a_full_disk_is_explained_and_the_result_is_saved_once_there_is_room(db, python):
    code = """if True:
        import boxwise as bw, os, resource
        study = bw.Study({"x": bw.Float(0, 1)}, storage="tune.db")
        trial, limits = study.ask(), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("tune.db-wal") + 100, limits[1]))
        try:
            study.tell(trial, 0.125, cost=3)
        except bw.StorageError as error:
            print(error, study.trials[0].state)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        study.ask()"""
    message = python("-c", code).stdout
    assert "the disk may be full" in message
    assert "trial 0 gave 0.125" in message
    assert message.endswith("pending\n")
    assert [(trial.value, trial.cost) for trial in bw.load(db).trials] == [(0.125, 3), (None, None)]


def test_format_1_is_left_alone_until_the_first_write(db):
    store_format_1(db)
    before, rows = db.read_bytes(), query(db, "SELECT * FROM boxwise_events")
    with bw.load(db, "mixed") as study:
        assert study.summary()
        assert study._journal.store.leased() == set()
    assert db.read_bytes() == before
    with bw.load(db, "mixed") as reader, bw.load(db, "mixed") as study:
        study.renew(trial := study.ask(lease=600))
        assert reader._journal.store.leased() == {trial.number}
    # The first release refuses a file whose highest version is above 1, and asks for an upgrade.
    assert query(db, "SELECT version FROM boxwise_format") == [(FORMAT,)]
    assert query(db, "SELECT * FROM boxwise_events")[: len(rows)] == rows


def test_events_from_a_later_release_ask_for_an_upgrade_even_in_an_open_study(db):
    study = bw.Study(LINE, storage=db)
    query(db, f"UPDATE boxwise_format SET version = {FORMAT + 1}")
    query(db, "INSERT INTO boxwise_events VALUES ('default', 2, 'foreseen', '{}')")
    with pytest.raises(bw.StorageError, match="upgrade boxwise"):
        study.ask()


@pytest.mark.parametrize("folder_mode", [0o555, 0o777])
def test_a_read_only_file_can_be_read_and_nothing_appears_beside_it(folder_mode, python):
    code = """if True:
        import boxwise as bw, os, sys
        bw.Study({"x": bw.Float(0, 1)}, storage="warm.db").ask()  # imports, while they are sure to be allowed
        if os.geteuid() == 0:
            os.setuid(65534)
        study = bw.load(sys.argv[1], "mixed")
        print(len(study.trials))
        study.enqueue({})"""
    with tempfile.TemporaryDirectory() as folder:
        store_format_1(path := Path(folder) / "100% #1?.db")
        path.chmod(0o444)
        Path(folder).chmod(folder_mode)
        result = python("-c", code, path)
        assert list(Path(folder).iterdir()) == [path]
    assert result.stdout == "13\n"
    assert "can be written" in result.stderr.splitlines()[-1]


def test_a_forked_child_keeps_its_results_when_the_parent_closes(location, python):
    code = """if True:
        import boxwise as bw, multiprocessing, sys
        forks = multiprocessing.get_context("fork")
        study, step = bw.Study({"x": bw.Float(0, 1)}, storage=sys.argv[1]), forks.Barrier(2, timeout=60)
        def child():
            study.add({"x": 0.1}, 1, cost=1)
            step.wait(), step.wait()
            study.add({"x": 0.3}, 3, cost=1)
        (process := forks.Process(target=child)).start()
        step.wait()
        study.add({"x": 0.2}, 2, cost=1)
        study.close()
        step.wait()
        process.join()"""
    assert python("-c", code, location).returncode == 0
    assert [trial.value for trial in bw.load(location).trials] == [1, 2, 3]


@pytest.mark.slow
def test_a_tell_waits_for_a_server_to_restart_and_leases_outlive_the_gap(postgres):
    url = postgres.new_database()
    study = bw.Study(LINE, storage=url)
    drive(study, most=2)
    told, running = study.ask(), study.ask(lease=3600)
    postgres.execute(url, "UPDATE boxwise_leases SET renewed = renewed - 7200")
    postgres.crash()
    restart = threading.Timer(0.5, postgres.start)
    restart.start()
    try:
        study.tell(told, 0.125, cost=1)
    finally:
        restart.join()
    assert [trial.state for trial in bw.load(url).trials] == ["complete"] * 3 + ["pending"]
    assert study._journal.store.leased() == {running.number}


@pytest.mark.slow
def test_a_server_that_stays_away_is_an_error_and_the_result_is_saved_later(postgres, monkeypatch):
    url = postgres.new_database()
    study = bw.Study(LINE, storage=url)
    trial = study.ask()
    postgres.crash()
    try:
        with monkeypatch.context() as patch:
            patch.setattr(retry, "TRANSACTION_RETRY_SECONDS", 0.3)
            with pytest.raises(bw.StorageError, match=r"check that the server is running.*trial 0 gave 0\.125"):
                study.tell(trial, 0.125, cost=1)
    finally:
        postgres.start()
    study.close()
    assert bw.load(url).best.value == 0.125


@pytest.mark.slow
def test_a_commit_whose_acknowledgement_is_lost_counts_once(postgres):
    armed, cuts = threading.Event(), []

    def relay(client):
        with client, socket.create_connection(("127.0.0.1", postgres.port)) as server, suppress(OSError):

            def answer():
                with suppress(OSError):
                    while (data := server.recv(65536)) and not (b"COMMIT" in data and armed.is_set()):
                        client.sendall(data)
                    if data:
                        armed.clear()
                        cuts.append(data)
                    client.shutdown(socket.SHUT_RDWR)

            threading.Thread(target=answer, daemon=True).start()
            while data := client.recv(65536):
                server.sendall(data)

    def accept(listener):
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()

    url = postgres.new_database()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        with bw.Study(LINE, storage=url.replace(f":{postgres.port}/", f":{listener.getsockname()[1]}/")) as study:
            armed.set()
            trial = study.ask()
            armed.set()
            study.tell(trial, 1, cost=1)
            armed.set()
            study.add({"x": 0}, 2, cost=1)
    assert len(cuts) == 3
    assert [trial.value for trial in bw.load(url).trials] == [1, 2]


@pytest.mark.slow
def test_a_machine_with_a_wrong_clock_ends_no_lease(postgres, monkeypatch):
    url = postgres.new_database()
    bw.Study(LINE, storage=url).ask(lease=600)
    tomorrow = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    study = bw.load(url)
    study.ask()
    assert study.trials[0].state == "pending"


@pytest.mark.slow
def test_a_server_explains_no_study_and_a_newer_format(postgres):
    url = postgres.new_database()
    postgres.execute(url, "CREATE TABLE accounts (name text)")
    with pytest.raises(bw.StorageError, match="holds no boxwise study"):
        bw.load(url)
    postgres.execute(url, FORMAT_1)
    assert bw.load(url, "mixed").ask(lease=60).origin == "enqueued"
    postgres.execute(url, "UPDATE boxwise_format SET version = version + 1")
    with pytest.raises(bw.StorageError, match=f"has format {FORMAT + 1}.*upgrade boxwise"):
        bw.load(url, "mixed")
