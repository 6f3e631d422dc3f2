"""Runs are saved one to a file as they end, so that an interrupted benchmark resumes."""

import json
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from typing import NamedTuple
from urllib.parse import quote


class Run(NamedTuple):
    task: str
    tuner: str
    protocol: str
    amount: float  # a budget, or the price of cost
    seed: int

    def path(self, folder):
        name = f"{self.tuner},{self.protocol},{self.amount:g},{self.seed}.json"
        return folder / "runs" / self.task / file_name(name)


def file_name(text):
    return quote(text, safe=",=")


def save(measure, run, folder):
    record, path = run._asdict() | measure(run), run.path(folder)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(record))
    draft.replace(path)


def complete(measure, runs, folder, options):
    """Save `measure(run)` for each run that has no record yet."""
    if options.report:
        return
    waiting = [run for run in dict.fromkeys(runs) if options.redo or not run.path(folder).exists()]
    pool = ProcessPoolExecutor(options.jobs, get_context("spawn"))
    try:
        futures = {pool.submit(save, measure, run, folder): run for run in waiting}
        for count, future in enumerate(as_completed(futures), 1):
            future.result()
            print(f"{count}/{len(waiting)}", *futures[future], file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)


def saved(folder):
    """The records under (task, tuner, protocol, amount), in order of seed."""
    records, groups = [json.loads(path.read_text()) for path in folder.glob("runs/**/*.json")], {}
    for record in sorted(records, key=lambda record: record["seed"]):
        groups.setdefault(tuple(record[field] for field in Run._fields[:-1]), []).append(record)
    return groups
