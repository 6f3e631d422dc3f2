"""Live tuning at equal wall time. The clock runs from the making of the tuner, and only imports are left out."""

import gc
import time
from functools import cache, partial

import numpy as np
from output import LEGEND, plot, write_table
from runs import Run, complete, saved
from scipy.stats import gmean
from scores import SHARES, best_final, best_peer, estimate, regret_curve, saving, with_interval
from tasks import TASKS
from tuners import PEERS, TUNERS, Budget, selected, silence

import boxwise as bw

TYPICAL_SECONDS = 1 / 3  # what a random trial is sized to take at scale 1
MIN_SAVING = 1 / 4  # mirrors the cap of 4; a peer with no regret on one task would otherwise make the mean 0


@cache
def warm_tuner(name):
    """Libraries import much on first use, so a toy search is taken past its initial design."""
    tuner = TUNERS[name]({"x": bw.Float(0, 1), "y": bw.Int(1, 9), "z": bw.Choice([0, 1])}, 0, Budget(60, 40, True))
    for _ in range(12):
        if params := tuner.ask():
            tuner.tell(sum(params.values()), 0.01)


@cache
def warm_task(name, scale):
    task = TASKS[name](scale)
    task.objective(bw.Study(task.space, seed=0).ask().params)
    return task


def measure(scale, run):
    silence()
    warm_tuner(run.tuner)
    task, budget = warm_task(run.task, scale), run.amount
    gc.collect()
    gc.freeze()  # or collections inside the clock would walk every library that has been imported
    trials, incumbent, lowest, fitting = [], None, np.inf, 0.0
    start, cpu_start = time.perf_counter(), time.process_time()

    def clock():
        return time.perf_counter() - start

    tuner = TUNERS[run.tuner](task.space, run.seed, Budget(budget, budget / (TYPICAL_SECONDS * scale), timed=True))
    while clock() < budget and (params := tuner.ask()) and (began := clock()) < budget:
        model = task.fit(params)
        loss = task.loss(model, *task.validation)
        ended = clock()
        trials.append({"ended": ended, "seconds": ended - began, "loss": loss, "params": params})
        fitting += min(ended, budget) - began
        if ended > budget:
            break
        if loss < lowest:
            incumbent, lowest = model, loss
        tuner.tell(loss, ended - began)
    wall, cpu = clock(), time.process_time() - cpu_start
    gc.unfreeze()
    record = {"trials": trials, "own_share": 1 - fitting / min(wall, budget), "cpu_share": cpu / wall}
    if incumbent is not None:
        record |= {"loss": lowest, "test_loss": task.loss(incumbent, *task.test)}
        record["test_score"] = float(incumbent.score(*task.test))
    return record


def arms(tuners, budget):
    return [(tuner, budget * share) for tuner in tuners for share in (SHARES if tuner == "boxwise" else [1])]


def column(records, field):
    return np.array([trial[field] for record in records for trial in record["trials"]])


def describe(task, groups):
    """What regret is scaled by: the best trial of any tuner, and the median trial of random search."""
    random = next(records for (tuner, _), records in groups.items() if tuner == "random")
    seconds = column(random, "seconds")
    return {
        "task": task,
        "best loss": min(column(records, "loss").min(initial=np.inf) for records in groups.values()),
        "median random loss": np.median(column(random, "loss")),
        "random trials": len(seconds),
        "mean seconds": seconds.mean(),
        "least": seconds.min(),
        "most": seconds.max(),
    }


def mean_curve(records, facts):
    best, span = facts["best loss"], facts["median random loss"] - facts["best loss"]
    curves = [
        regret_curve(column([record], "ended"), (column([record], "loss") - best) / (span or 1), record["amount"])
        for record in records
    ]
    return estimate(curves)


def summarise(records, curve):
    """Losses are means over the runs that finished a trial. The test score is accuracy, or R squared for the forest."""

    def mean(field):
        values = [record[field] for record in records if field in record]
        return np.mean(values) if values else np.nan

    return {
        "seeds": len(records),
        "empty": sum("loss" not in record for record in records),
        "trials": np.mean([(column([record], "ended") <= record["amount"]).sum() for record in records]),
        "regret": curve[0, -1],
        "validation loss": mean("loss"),
        "test loss": mean("test_loss"),
        "test score": mean("test_score"),
        "own time %": round(100 * mean("own_share"), 1),
        "CPU %": round(100 * mean("cpu_share")),
    }


def report(folder, budget, tasks, tuners, peer_names):
    records = saved(folder)
    groups = {
        task: {
            (tuner, seconds): records[key]
            for tuner, seconds in arms(tuners, budget)
            if (key := (task, tuner, "live", seconds)) in records
        }
        for task in tasks
        if (task, "random", "live", budget) in records
    }
    if not groups:
        print(f"{folder} has no run of random search, which regret is scaled by; add one with --tuner random")
        return
    facts = {task: describe(task, groups[task]) for task in groups}
    curves = {task: {arm: mean_curve(runs, facts[task]) for arm, runs in groups[task].items()} for task in groups}
    write_table(list(facts.values()), folder / "tasks.csv")
    rows = [
        {"task": task, "tuner": tuner, "budget": seconds} | summarise(runs, curves[task][tuner, seconds])
        for task in groups
        for (tuner, seconds), runs in groups[task].items()
    ]
    write_table(rows, folder / "tuners.csv")
    if any(row["CPU %"] < 90 for row in rows):
        print("Some runs had under 90% of a core: other work was slowing them.\n")
    if compared := {task: own for task, own in curves.items() if own.keys() >= set(arms(["boxwise"], budget))}:
        compare(compared, folder, budget, peer_names)


def compare(curves, folder, budget, peer_names):
    ours = {task: np.column_stack([curves[task]["boxwise", budget * s][:, -1] for s in SHARES]) for task in curves}
    peers = {task: {name: curve for (name, _), curve in curves[task].items() if name in peer_names} for task in curves}
    everywhere = [name for name in peer_names if all(name in peers[task] for task in curves)]
    overall = {name: np.mean([peers[task][name] for task in curves], axis=0) for name in everywhere}
    leader = best_peer(overall)
    against_each = [saving(ours[task], best_final(peers[task])) for task in curves]
    against_leader = [saving(ours[task], peers[task][leader][:, -1]) for task in curves]
    for ratios in (against_each, against_leader):
        ratios.append(gmean(np.maximum(ratios, MIN_SAVING)))
    labels = [*((task, best_peer(peers[task])) for task in curves), ("geometric mean", "")]
    rows = [
        {"task": task, "best peer": peer, "saving": with_interval(each), f"saving on {leader}": with_interval(one)}
        for (task, peer), each, one in zip(labels, against_each, against_leader, strict=True)
    ]
    write_table(rows, folder / "savings.csv")
    mean = np.mean(list(ours.values()), axis=0)
    title = f"Live tuning: {', '.join(curves)}"
    plot(overall, mean, budget, "Wall time in seconds, the tuner's own included", title, folder / "regret.png")
    print(f"{LEGEND}\nIn a geometric mean, a task counts as {MIN_SAVING} at the least.")
    print(f"{leader} has the lowest mean regret of the peers. The CSV files and the plot are in {folder}")


def compete(measure, folder, options, tasks=TASKS, tuners=TUNERS, peer_names=PEERS):
    # Tuners take turns within a seed, so a machine that slows down for a while slows them alike.
    runs = [
        Run(task, tuner, "live", seconds, seed)
        for seed in range(options.first_seed, options.first_seed + options.seeds)
        for task in options.task or tasks
        for tuner, seconds in arms(selected(options, tuners), options.budget)
    ]
    complete(measure, runs, folder, options)
    report(folder, options.budget, tasks, tuners, peer_names)


def main(options):
    folder = options.out / f"live-{options.budget:g}s-scale-{options.scale:g}"
    compete(partial(measure, options.scale), folder, options)
