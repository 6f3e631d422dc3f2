"""The contract of a store, in memory, on SQLite and on PostgreSQL."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import boxwise as bw
from boxwise.history.events import Noted
from boxwise.storage import open_store, retry

NOTES = [Noted(number, {"text": "'); DROP TABLE boxwise_events; -- %s \u00e9\x00\ud800"}) for number in range(4)]


@pytest.fixture
def connect(location):
    with ExitStack() as stack:
        yield lambda name=None: stack.enter_context(closing(open_store(location, name, create=True)))


@pytest.fixture(params=["memory", "sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def store(request, db):
    location = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else db
    with closing(open_store(None if request.param == "memory" else location, None, create=True)) as store:
        yield store


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_an_append_is_all_or_nothing_and_only_at_the_end(store):
    assert store.read(0) == []
    assert store.append(NOTES[:2], after=0)
    assert not store.append(NOTES[2:], after=1)
    assert not store.append(NOTES[:2], after=0)
    assert (store.read(0), store.read(2)) == (NOTES[:2], [])
    with store.decision_lock(), store.write_lock():
        assert store.append(NOTES[2:], after=2)
    store.close()
    assert store.read(3) == NOTES[3:]


def test_a_lease_lasts_as_long_as_its_latest_renewal(store):
    store.renew([], 600)
    store.renew([1, 2, 2], 600)
    store.renew([3], 1e-3)
    wait_for(lambda: store.leased() == {1, 2})
    store.renew([2], 1e-3)
    store.renew([3], 600)
    wait_for(lambda: store.leased() == {1, 3})
    assert store.read(0) == []


def test_threads_renew_the_same_leases_while_another_writes(store):
    with ThreadPoolExecutor(4) as pool:
        renewals = [pool.submit(store.renew, [0, number], 600) for number in range(20)]
        for length in range(10):
            with store.write_lock():
                assert store.append(NOTES[:1], length)
        assert [renewal.result() for renewal in renewals] == [None] * 20
    assert store.leased() == set(range(20))


def test_studies_in_one_database_are_apart(connect):
    one, other = connect("one"), connect("it's %s")
    assert one.append(NOTES[:1], 0)
    assert other.append(NOTES[1:], 0)
    one.renew([5], 600)
    assert (one.read(0), other.read(0), other.leased()) == (NOTES[:1], NOTES[1:], set())


def test_of_writers_who_create_a_store_at_once_exactly_one_is_first(connect):
    together = threading.Barrier(8)

    def race(number):
        together.wait()
        return connect().append([Noted(number, None)] * 3, 0)

    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(race, range(8)))
    assert sum(won) == 1
    assert connect().read(0) == [Noted(won.index(True), None)] * 3


def test_the_write_lock_blocks_other_writers_but_no_reader(connect):
    holder, rival, reader = connect(), connect(), connect()
    with ThreadPoolExecutor(1) as pool, holder.write_lock():
        attempt = pool.submit(rival.append, NOTES[1:], 0)
        time.sleep(0.1)
        assert reader.read(0) == holder.read(0) == []
        assert holder.append(NOTES[:1], 0)
        assert not attempt.result()


def test_the_decision_lock_blocks_other_decisions_but_no_writer(connect):
    first, second, writer, order = connect(), connect(), connect(), []

    def follow():
        with second.decision_lock():
            order.append("second")

    with ThreadPoolExecutor(1) as pool, first.decision_lock():
        pool.submit(follow)
        with writer.write_lock():
            assert writer.append(NOTES, 0)
        writer.renew([0], 1)
        time.sleep(0.1)
        order.append("first")
    assert order == ["first", "second"]


def test_a_decision_lock_that_is_never_released_delays_the_others_once(connect, monkeypatch):
    suspended, other = connect(), connect()
    with suspended.decision_lock():
        for length, timeout in enumerate([0.1, 1e5]):
            monkeypatch.setattr(retry, "TRANSACTION_RETRY_SECONDS", timeout)
            with other.decision_lock(), other.write_lock():
                assert other.append(NOTES[:1], length)


def test_a_lock_that_is_never_released_is_an_error(connect, monkeypatch):
    holder, other = connect(), connect()
    with holder.write_lock():
        monkeypatch.setattr(retry, "TRANSACTION_RETRY_SECONDS", 0.1)
        with pytest.raises(bw.StorageError, match=r"cannot write to .*lock"):
            other.append(NOTES, 0)


def test_a_log_that_has_shrunk_is_not_written_past_its_end(connect):
    store = connect()
    store.append(NOTES[:1], 0)
    with pytest.raises(bw.StorageError, match="shorter than it was"):
        store.read(3)
