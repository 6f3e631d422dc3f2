"""Three protocols on a folder of tables, FAMILY/NAME.csv. Regret is averaged over seeds, then tables, then families.

search    every tuner searches the same box, with costs unknown
known     boxwise gets the rows and their costs, which the peers cannot use
stopping  boxwise gets no budget, only a price on cost; its loss is regret plus price times spend
"""

import json
from functools import partial
from pathlib import PurePosixPath

import numpy as np
from output import LEGEND, plot, write_table
from replay import measure
from runs import Run, complete, file_name, saved
from scores import FRACTIONS, SHARES, best_final, best_peer, estimate, saving, with_interval
from tuners import PEERS, selected

from boxwise.bench.problems.tables import find_tables
from boxwise.errors import one_of

RECORDED_BUDGET = 30  # in mean trials: what the curves in FOLDER/peers span
PRICES = (0.04, 0.015, 0.005)  # the regret that one mean trial is worth
FIXED_BUDGETS = (4, 8, 15, 30)  # the baselines for stopping, scaled if the budget is not RECORDED_BUDGET
HINDSIGHT = 1.1  # the allowance on boxwise's own best fixed budget, which nobody could know beforehand


def family_of(table):
    return PurePosixPath(table).parent.as_posix()


def family_mean(values):
    """The mean of a dict keyed by table. Each family counts once, however many tables it has."""
    families = {}
    for table, value in values.items():
        families.setdefault(family_of(table), []).append(value)
    return np.mean([np.mean(members, axis=0) for members in families.values()], axis=0)


def variant(settings):
    return ",".join(["boxwise", *(f"{name}={value}" for name, value in settings.items())])


def recorded_curves(folder, budget):
    paths = {name: folder / "peers" / f"search.{name}.json" for name in PEERS if budget == RECORDED_BUDGET}
    return {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}


def peer_curves(tables, recorded, records, budget):
    """By table, then peer, for the peers that have every table. A recorded curve is a mean, so it is not resampled."""

    def curves(table, name):
        if table in recorded.get(name, {}):
            return [recorded[name][table]]
        return [record["curve"] for record in records.get((table, name, "search", budget), [])]

    names = [name for name in PEERS if all(curves(table, name) for table in tables)]
    return {table: {name: estimate(curves(table, name)) for name in names} for table in tables}


def final_regret(records):
    return estimate([record["curve"][-1] for record in records])


def report_budget(groups, peers, overall, options, folder):
    """`groups` holds, by table, the records at each of SHARES."""
    ours = {table: np.column_stack([final_regret(records) for records in shares]) for table, shares in groups.items()}
    mean, labels = family_mean(ours), [f"at {options.budget * share:g}" for share in SHARES]
    rows = [{"tuner": "boxwise"} | {label: with_interval(mean[:, i], 4) for i, label in enumerate(labels)}]
    for name, curve in overall.items():
        points = np.searchsorted(FRACTIONS, np.array(SHARES) + 1e-9) - 1
        rows.append({"tuner": name} | {k: with_interval(curve[:, i], 4) for k, i in zip(labels, points, strict=True)})
        rows[-1]["saving on it"] = with_interval(saving(mean, curve[:, -1]))
    write_table(rows, folder / "tuners.csv")
    rows = []
    for table, regrets in ours.items():
        rows.append(
            {"table": table, "seeds": min(map(len, groups[table]))} | dict(zip(labels, regrets[0], strict=True))
        )
        if overall:
            leader, own = best_peer(overall), best_peer(peers[table])
            rows[-1] |= {
                leader: peers[table][leader][0, -1],
                f"saving on {leader}": with_interval(saving(regrets, peers[table][leader][:, -1])),
                "best peer": own,
                "its regret": peers[table][own][0, -1],
                "saving": with_interval(saving(regrets, best_final(peers[table]))),
            }
    write_table(rows, folder / "tables.csv")
    if overall:
        title = f"{len(ours)} tables of measured trials, cost {'known' if options.protocol == 'known' else 'learned'}"
        plot(overall, mean, options.budget, "Spend, in mean trials", title, folder / "regret.png")
        figure = with_interval(saving(mean, best_final(overall)))
        print(f"{LEGEND}\n{options.protocol}: a saving of {figure} on {best_peer(overall)}")


def report_stopping(groups, peers, overall, options, folder):
    """`groups` holds, by table, the records at each of PRICES and then at each fixed budget."""

    def at_best_budget(curves, price):
        losses = [(curve + price * FRACTIONS * options.budget).min(axis=1) for curve in curves.values()]
        return np.min(losses, axis=0) if losses else np.full_like(estimate([0]), np.inf)

    fixed = {
        records[0]["amount"]: family_mean({table: final_regret(groups[table][place]) for table in groups})
        for place, records in enumerate(next(iter(groups.values())))
        if place >= len(PRICES)
    }
    summary, rows, ratios = [], {table: {"table": table} for table in groups}, []
    regrets, spends = [], []
    for place, price in enumerate(PRICES):
        losses = {table: estimate([r["regret"] + price * r["spent"] for r in groups[table][place]]) for table in groups}
        ours, peer = family_mean(losses), at_best_budget(overall, price)
        own = np.min([regret + price * budget for budget, regret in fixed.items()], axis=0)
        ratios.append(np.minimum(peer, HINDSIGHT * own) / ours)
        regrets.append(family_mean({t: estimate([r["regret"] for r in groups[t][place]]) for t in groups}))
        spends.append(family_mean({t: np.mean([r["spent"] for r in groups[t][place]]) for t in groups}))
        summary.append(
            {
                "price": price,
                "boxwise's loss": with_interval(ours, 4),
                "its spend": spends[-1],
                "best peer, best fixed budget": peer[0],
                "boxwise, best fixed budget": own[0],
                "ratio": with_interval(ratios[-1]),
            }
        )
        for table, row in rows.items():
            row |= {
                f"loss at {price}": losses[table][0],
                f"best peer at {price}": at_best_budget(peers[table], price)[0],
            }
    write_table(list(rows.values()), folder / "tables.csv")
    write_table(summary, folder / "prices.csv")
    if overall:
        title, path = f"{len(groups)} tables of measured trials, no budget", folder / "regret.png"
        plot(overall, np.column_stack(regrets), options.budget, "Spend, in mean trials", title, path, spends)
    print(f"The ratio is the lower of the best peer's loss and {HINDSIGHT} times boxwise's fixed one, over its loss.")
    print(f"stopping: {with_interval(np.min(ratios, axis=0))} at the worst price")


def select_tables(source, options):
    """Names as FAMILY/NAME. The limit for each family applies first, so --task only narrows that selection."""
    families = {}
    for path in find_tables(source):
        table = path.relative_to(source).with_suffix("").as_posix()
        families.setdefault(family_of(table), []).append(table)
    tables = [table for members in families.values() for table in members[: options.tasks_per_family]]
    tables = [table for table in tables if not options.task or any(part in table for part in options.task)]
    if not tables:
        raise SystemExit(f"no table under {source} has any of {options.task} in its name")
    remaining = sorted({family_of(table) for table in tables})
    for family in sorted(set(options.held_out or ()) - set(remaining)):
        raise SystemExit(f"--held-out is {family!r}, which is not a selected family; {one_of(family, remaining)}")
    return tables


def report(groups, peers, options, folder):
    overall = {name: family_mean({t: peers[t][name] for t in groups}) for name in next(iter(peers.values()))}
    folder.mkdir(exist_ok=True)
    (report_stopping if options.protocol == "stopping" else report_budget)(groups, peers, overall, options, folder)


def main(options):
    source, budget = options.folder.resolve(), options.budget
    folder = options.out / f"tables-{source.name}-{budget:g}{'-equal-costs' * options.equal_costs}"
    tables = select_tables(source, options)
    roles = ("policy", "model", "cost_model", "stopping", "hint")
    settings = {role: getattr(options, role) for role in roles if getattr(options, role)}
    unstopped = {role: value for role, value in settings.items() if role != "stopping"}
    if options.protocol == "stopping":
        arms = [(variant(settings), "stopping", price) for price in PRICES]
        arms += [(variant(unstopped), "search", fixed * budget / RECORDED_BUDGET) for fixed in FIXED_BUDGETS]
    else:
        arms = [(variant(settings), options.protocol, budget * share) for share in SHARES]

    recorded = {} if options.equal_costs else recorded_curves(source, budget)
    tuners, runs = selected(options), []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        for table in tables:
            runs += [Run(table, *arm, seed) for arm in arms if "boxwise" in tuners]
            unrecorded = [name for name in PEERS if name in tuners and table not in recorded.get(name, {})]
            runs += [Run(table, name, "search", budget, seed) for name in unrecorded]
    variants = {variant(given): given for given in (settings, unstopped)}
    complete(partial(measure, source, options.equal_costs, variants), runs, folder, options)

    records = saved(folder)
    groups = {table: [records.get((table, *arm)) for arm in arms] for table in tables}
    groups = {table: group for table, group in groups.items() if all(group)}
    if not groups:
        print(f"{folder} has no table with every {options.protocol} run of {variant(settings)} yet")
        return
    peers = peer_curves(groups, recorded, records, budget)
    folder /= file_name(f"{options.protocol},{variant(settings)}")
    print(f"{variant(settings)} on {len(groups)} of {len(tables)} tables; the report is saved in {folder}\n")
    report(groups, peers, options, folder)
    if not options.held_out:
        return
    for label, is_held_out in (("development", False), ("held-out", True)):
        part = {t: group for t, group in groups.items() if (family_of(t) in options.held_out) == is_held_out}
        if part:
            print(f"\nThe {label} families alone: {', '.join(sorted(set(map(family_of, part))))}\n")
            report(part, peers, options, folder / label)
