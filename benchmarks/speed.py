"""How long boxwise takes to suggest. docs/benchmarks/speed.md has the figures.

python benchmarks/speed.py [peer] [setups] [scale] [steps] [quick] [load] [imports]

`peer` needs the peers extra, for Optuna's GPSampler.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
from scipy.stats import gmean
from versus.functions import levy

import boxwise as bw

MIXED = {
    "lr": bw.Float(1e-5, 0.1, log=True),
    "dropout": bw.Float(0, 0.8),
    "width": bw.Int(16, 1024, log=True),
    "layers": bw.Int(1, 8),
    "batch": bw.Ordinal([16, 32, 64, 128, 256]),
    "activation": bw.Choice(["relu", "tanh", "gelu"]),
    "optimizer": bw.Choice(["adam", "sgd"]),
    "momentum": bw.Float(0, 0.99, when={"optimizer": "sgd"}),
}


def cube(d):
    return {f"x{i}": bw.Float(0, 1) for i in range(d)}


def price(params):
    return 1 + sum(value for value in params.values() if isinstance(value, float))


def seconds_per_trial(space, past, count, **settings):
    """Ask plus tell while the history grows, so that occasional refits are paid for."""
    study = bw.Study(space, budget=1e3 * past, seed=0, **settings)
    encoder = study.history.space

    def outcome(params):
        return levy(encoder.encode([params])[0] - 0.55), price(params)

    for params in encoder.decode(encoder.sample(np.random.default_rng(0), past)):
        study.add(params, *outcome(params))
    total = 0.0
    for step in range(count + 1):
        start = time.perf_counter()
        trial = study.ask()
        asked = time.perf_counter()
        value, cost = outcome(trial.params)
        ran = time.perf_counter()
        study.tell(trial, value, cost)
        total += (asked - start + time.perf_counter() - ran) * (step > 0)
    study.close()
    return total / count


def optuna_seconds_per_trial(d, past, count):
    import optuna

    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = dict.fromkeys(cube(d), optuna.distributions.FloatDistribution(0, 1))
    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0))
    for x in np.random.default_rng(0).random((past, d)):
        params = dict(zip(space, x, strict=True))
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=levy(x - 0.55)))
    times = [time.perf_counter()]
    for _ in range(count + 1):
        trial = study.ask(space)
        study.tell(trial, levy(np.array(list(trial.params.values())) - 0.55))
        times.append(time.perf_counter())
    return (times[-1] - times[1]) / count


def peer():
    ratios = []
    for past, d, count in ((50, 4, 30), (100, 8, 30), (300, 16, 30), (1000, 16, 10)):
        ours, theirs = seconds_per_trial(cube(d), past, max(count, past // 5)), optuna_seconds_per_trial(d, past, count)
        ratios.append(theirs / ours)
        print(f"{past} trials, d={d}: boxwise {ours * 1e3:.1f} ms, Optuna GP {theirs * 1e3:.0f} ms, {ratios[-1]:.0f}x")
    print(f"geometric mean {gmean(ratios):.0f}x")


def setups():
    with tempfile.TemporaryDirectory() as folder:
        rows = [dict(zip(cube(8), x.tolist(), strict=True)) for x in np.random.default_rng(1).random((100_000, 8))]
        for label, space, settings in [
            ("continuous", cube(8), {}),
            ("on SQLite", cube(8), {"storage": Path(folder, "speed.db")}),
            ("known cost", cube(8), {"cost": price}),
            ("mixed and conditional", MIXED, {}),
            ("pool of 1,000", bw.Pool(rows[:1000]), {}),
            ("pool of 100,000", bw.Pool(rows), {}),
        ]:
            print(f"100 trials, d=8, {label}: {seconds_per_trial(space, 100, 100, **settings) * 1e3:.1f} ms")


def time_and_memory(past):
    seconds = seconds_per_trial(cube(16), past, max(30, past // 8))
    memory = psutil.Process().memory_info()
    status = Path("/proc/self/status")
    peak = int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 if status.exists() else memory.rss
    return seconds, peak


def scale():
    for past in (50, 200, 1000, 5000):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds, peak = fresh.submit(time_and_memory, past).result()
        print(f"{past} trials, d=16: {seconds * 1e3:.1f} ms, peak memory {peak / 1e6:.0f} MB")


def steps():
    """A decision among 200 or more runs of 200 steps, each of which has been run to a random depth."""
    rng, space = np.random.default_rng(0), cube(8)

    def curve(params, first, last):
        k = np.arange(first + 1, last + 1)
        return (levy(np.array(list(params.values())) - 0.55) + 20 / np.sqrt(k) + rng.normal(0, 0.1, len(k))).tolist()

    for label, depths in (
        ("as a search leaves them", 200 ** rng.random(200) ** 3),
        ("to any depth", rng.integers(1, 201, 200)),
    ):
        study = bw.Study(space, steps=200, budget=1e6, seed=0)
        for x, depth in zip(rng.random((200, 8)).tolist(), np.ceil(depths).astype(int).tolist(), strict=True):
            params = dict(zip(space, x, strict=True))
            trial = study.ask(fixed=params, resume=False)
            study.tell(trial, curve(params, 0, depth), [price(params)] * depth, reached=depth)
        asking, telling, told = 0.0, 0.0, 0
        for _ in range(200):
            start = time.perf_counter()
            trial = study.ask()
            asking += time.perf_counter() - start
            values = curve(trial.params, trial.step, trial.until)
            start = time.perf_counter()
            study.tell(trial, values, [price(trial.params)] * len(values))
            telling, told = telling + time.perf_counter() - start, told + len(values)
        print(f"200 runs {label}: a decision {asking / 200 * 1e3:.1f} ms, telling a step {telling / told * 1e6:.0f} us")


def quick():
    """Trials of 10 ms, where the tuner's own time is a real part of the budget."""

    def objective(params):
        time.sleep(0.01)
        return levy(np.array(list(params.values())) - 0.55)

    study = bw.minimize(objective, cube(8), budget="30s", seed=0, progress=False)
    print(f"{len(study.trials)} trials of 10 ms: boxwise took {study.overhead / study.spent:.0%} of the spend")


def load():
    """Default threads beside one thread, both with every core busy."""
    code = "import speed; print(f'{speed.seconds_per_trial(speed.cube(16), 300, 100) * 1e3:.1f} ms')"
    plain = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    busy_loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count())]
    try:
        for label, threads in (("default threads", {}), ("one thread", {"OMP_NUM_THREADS": "1"})):
            print(f"under load, {label}: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", code], env=plain | threads, cwd=Path(__file__).parent, check=True)
    finally:
        for process in busy_loops:
            process.kill()


def imports():
    scipy = "import scipy.linalg, scipy.optimize, scipy.spatial.distance, scipy.special"
    lines, times = [scipy, "import boxwise", "from boxwise import Study, Float, gittins_index"], []
    for line in lines * 9:
        code = f"import time; start = time.perf_counter(); {line}; print(time.perf_counter() - start)"
        times.append(float(subprocess.check_output([sys.executable, "-c", code])))
    medians = np.median(np.reshape(times, (-1, len(lines))), axis=0)
    for line, seconds in zip(lines, medians, strict=True):
        print(f"{line}: {seconds * 1e3:.0f} ms, {seconds / medians[0]:.2f}x")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (peer, setups, scale, steps, quick, load, imports)}
    for name in sys.argv[1:] or checks:
        print(f"# {name}")
        checks[name]()
