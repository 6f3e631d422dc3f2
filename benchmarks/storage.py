"""The time to open a large study and to tell it a result, beside Optuna's storages.

    python benchmarks/storage.py [--trials 50000] [--databases sqlite postgres] [--no-optuna]

Every store is filled with the same trials of four parameters. Opening is loading the study and getting all its trials,
with the imports done. Telling is the median over 100 pending trials, each on disk when the
call returns. Optuna's tables are filled by SQL and its journal by copying lines, since its own calls would take long.
"""

import argparse
import gc
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import sqlalchemy as sql
from stores import empty_store

import boxwise as bw

NAMES, TOLD, SMALL = "abcd", 100, 100


def points(count):
    return [dict(zip(NAMES, row, strict=True)) for row in np.random.default_rng(0).random((count, 4)).round(6).tolist()]


def timed(action):
    wall, cpu = time.perf_counter(), time.process_time()
    action()
    return time.perf_counter() - wall, time.process_time() - cpu


def boxwise_store(url, size):
    name = f"{size} trials"
    with bw.Study(dict.fromkeys(NAMES, bw.Float(0, 1)), storage=url, name=name, policy="random") as study:
        study.add_trials(bw.Trial(0, one, bw.State.COMPLETE, sum(one.values()), 1.0) for one in points(size))
        study.add_trials(bw.Trial(0, dict.fromkeys(NAMES, i / TOLD)) for i in range(TOLD))
    tells = [partial(study.tell, number, 1.0, cost=1.0) for number in range(size, size + TOLD)]

    def load():
        with bw.load(url, name) as study:
            assert len(study.trials) == size + TOLD

    return load, tells


def optuna_store(connect, fill, size):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    name, space = f"{size} trials", dict.fromkeys(NAMES, optuna.distributions.FloatDistribution(0, 1))
    first = optuna.create_study(storage=connect(), study_name=name)
    first.add_trial(optuna.trial.create_trial(params=dict.fromkeys(NAMES, 0.5), distributions=space, value=2.0))
    fill(points(size - 1))
    study = optuna.load_study(storage=connect(), study_name=name, sampler=optuna.samplers.RandomSampler())
    tells = [partial(study.tell, study.ask(space), 1.0) for _ in range(TOLD)]

    def load():
        assert len(optuna.load_study(storage=connect(), study_name=name).get_trials(deepcopy=False)) == size + TOLD

    return load, tells


def optuna_tables(url, size):
    import optuna

    url = url.replace("postgresql://", "postgresql+psycopg://")

    def fill(more):
        """Copies of the newest trial's rows, with other values."""
        engine, tables = sql.create_engine(url), sql.MetaData()
        tables.reflect(engine)
        trials, params, values = (tables.tables[name] for name in ("trials", "trial_params", "trial_values"))
        with engine.begin() as connection:
            last = connection.scalar(sql.func.max(trials.c.trial_id).select())
            trial, param, value = (
                {key: item for key, item in row._mapping.items() if key not in table.primary_key.columns}
                for table in (trials, params, values)
                for row in [connection.execute(table.select().where(table.c.trial_id == last)).first()]
            )
            connection.execute(trials.insert(), [trial | {"number": 1 + i} for i in range(len(more))])
            ids = connection.scalars(sql.select(trials.c.trial_id).where(trials.c.trial_id > last)).all()
            new = list(zip(ids, more, strict=True))
            rows = [{"trial_id": i, "param_name": name, "param_value": one[name]} for i, one in new for name in NAMES]
            connection.execute(params.insert(), [param | row for row in rows])
            connection.execute(values.insert(), [value | {"trial_id": i, "value": sum(one.values())} for i, one in new])
            connection.exec_driver_sql("ANALYZE")
        engine.dispose()

    return optuna_store(lambda: optuna.storages.RDBStorage(url), fill, size)


def optuna_journal(folder, size):
    from optuna.storages import JournalStorage
    from optuna.storages.journal import JournalFileBackend

    path = Path(folder) / f"{size}.log"

    def fill(more):
        line = json.loads(path.read_text().splitlines()[-1])
        with path.open("a") as log:
            log.writelines(json.dumps(line | {"params": one, "value": sum(one.values())}) + "\n" for one in more)

    return optuna_store(lambda: JournalStorage(JournalFileBackend(str(path))), fill, size)


def report(label, build, place, size):
    (_, small), (load, large) = build(place, SMALL), build(place, size)
    in_turn = [[timed(tell)[0] for tell in pair] for pair in zip(small, large, strict=True)]  # so both meet one disk
    tells = [f"{1e3 * seconds:.2f} ms" for seconds in np.median(in_turn, axis=0)]
    del small, large
    gc.collect()
    wall, cpu = timed(load)
    print(f"| {label} | {wall:.2f} s | {cpu:.2f} s | {' | '.join(tells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=50_000)
    parser.add_argument("--databases", nargs="+", default=["sqlite", "postgres"], choices=["sqlite", "postgres"])
    parser.add_argument("--no-optuna", action="store_true")
    options = parser.parse_args()
    size = options.trials
    print(f"| Store | Open {size:,} trials | of which own CPU | Tell at {SMALL} | Tell at {size:,} |\n{'|---' * 5}|")
    for database in options.databases:
        with empty_store(database) as url:
            report(f"boxwise, {database}", boxwise_store, url, size)
            if not options.no_optuna:
                report(f"Optuna RDB, {database}", optuna_tables, url, size)
    if not options.no_optuna:
        with tempfile.TemporaryDirectory() as folder:
            report("Optuna journal file", optuna_journal, folder, size)


if __name__ == "__main__":
    main()
