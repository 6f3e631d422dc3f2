"""PostgreSQL as it is deployed: behind a pooler, through a failover, and with an old encoding."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import boxwise as bw
from boxwise.storage import retry
from tests.postgres import Cluster

pytestmark = pytest.mark.slow

LINE = {"x": bw.Float(0, 1)}


def open_study(url, **options):
    return closing(bw.Study(LINE, storage=url, policy="random", **options))


def run(study, count):
    for _ in range(count):
        trial = study.ask(lease=600)
        study.tell(trial, trial.params["x"], cost=1)


def set_read_only(cluster, url, is_read_only):
    """For new connections. Those that are open stay as they are."""
    setting = f"default_transaction_read_only = {is_read_only}"
    cluster.execute(cluster.url("postgres"), f"ALTER DATABASE {url.rpartition('/')[2]} SET {setting}")


def disconnect_all(cluster, url):
    clients = f"pg_stat_activity WHERE datname = '{url.rpartition('/')[2]}'"
    cluster.execute(cluster.url("postgres"), f"SELECT pg_terminate_backend(pid) FROM {clients}")


def test_clients_share_a_study_through_a_pooler_in_transaction_mode(postgres):
    def work(url):
        with open_study(url) as study:
            run(study, 10)

    with postgres.pooler(postgres.new_database()) as url:
        work(url)
        work(url)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, [url] * 3))
        with open_study(url) as study:
            assert [trial.state for trial in study.trials] == ["complete"] * 50


def test_a_connection_that_has_become_read_only_is_replaced(postgres):
    url = postgres.new_database()
    with open_study(url) as study:
        trial = study.ask()
        set_read_only(postgres, url, True)
        disconnect_all(postgres, url)
        assert len(study.trials) == 1  # which reconnects, read-only
        set_read_only(postgres, url, False)
        study.tell(trial, 0.5, cost=1)
    with open_study(url) as study:
        assert study.best.value == 0.5


def test_a_write_waits_for_a_failover_to_end(postgres):
    url = postgres.new_database()
    with open_study(url) as study, ThreadPoolExecutor(1) as pool:
        trial = study.ask()
        set_read_only(postgres, url, True)
        disconnect_all(postgres, url)
        told = pool.submit(study.tell, trial, 0.5, cost=1)
        time.sleep(1)
        set_read_only(postgres, url, False)
        assert told.result().state == "complete"


def test_a_database_that_was_always_read_only_can_be_read_and_refuses_writes_at_once(postgres, monkeypatch):
    url = postgres.new_database()
    with open_study(url) as study:
        run(study, 1)
    set_read_only(postgres, url, True)
    monkeypatch.setattr(retry.time, "sleep", lambda _: pytest.fail("it waited"))
    with closing(bw.load(url)) as study:
        assert study.spent == 1
        with pytest.raises(bw.StorageError, match="names the primary server"):
            study.ask()


def test_of_several_hosts_the_one_that_takes_writes_is_used(postgres):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    with Cluster() as standby:
        standby.execute(standby.url("postgres"), f"CREATE DATABASE {name}")
        set_read_only(standby, url, True)
        standby.execute(standby.url("postgres"), f"ALTER USER tuner PASSWORD '{postgres.password}'")
        hosts = f"host=127.0.0.1:{standby.port}&host=127.0.0.1:{postgres.port}"
        with open_study(f"postgresql://tuner:{postgres.password}@/{name}?{hosts}") as study:
            run(study, 1)
    with open_study(url) as study:
        assert study.spent == 1


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_in_another_encoding_holds_any_notes(postgres, encoding):
    url = postgres.new_database(f"ENCODING '{encoding}' TEMPLATE template0")
    with open_study(url, name="caf\u00e9") as study:
        study.tell(study.ask(), 0.5, cost=1, notes="\u6e29\u5ea6")
    with closing(bw.load(url)) as study:
        assert study.best.notes == "\u6e29\u5ea6"
