"""The true quality of `recommended` and `best` on noisy problems, against Optuna TPE's best trial.

    python benchmarks/noise.py --seeds 12
    python benchmarks/noise.py --seeds 12 --held-out

Regret is that of the noise-free function. It and the noise are in units where a median random point has regret 1.
"""

import argparse

import numpy as np
import optuna

import boxwise as bw

TRIALS = 40
LEVELS = (0.1, 0.4)


def bowl(x):
    return (x**2).sum(axis=-1)


def valley(x):
    """One parameter matters most, one hardly at all, and bad values are very bad."""
    return np.expm1(3 * np.abs(x[..., 0] + 0.5 * x[..., 1])) + x[..., 1] ** 2 + 0.1 * x[..., 2] ** 2


def ripples(x):
    return (x**2 + 0.05 * (1 - np.cos(18 * x))).sum(axis=-1)


def well(x):
    return 1 - np.exp(-6 * (x**2).sum(axis=-1))


def cone(x):
    return np.abs(x) @ 0.6 ** np.arange(x.shape[-1])


# Each has its minimum, 0, at the origin. The last item is the number of levels of each parameter, if it is discrete.
TUNED = {"bowl": (bowl, 4, None), "valley": (valley, 3, None), "ripples": (ripples, 2, None), "grid": (bowl, 3, 6)}
HELD_OUT = {"well": (well, 3, None), "cone": (cone, 5, 8)}


class Problem:
    def __init__(self, function, dimensions, levels, noise, seed):
        self.function, self.levels, self.noise, self.rng = function, levels, noise, np.random.default_rng(seed)
        self.names, self.optimum = [f"x{i}" for i in range(dimensions)], self.rng.uniform(0.1, 0.9, dimensions)
        if levels:
            self.optimum = np.round(self.optimum * (levels - 1)) / (levels - 1)
        self.scale = np.median(function(self.rng.random((2000, dimensions)) - self.optimum))
        self.space = {name: bw.Int(0, levels - 1) if levels else bw.Float(0, 1) for name in self.names}

    def regret(self, params):
        x = np.array([params[name] for name in self.names]) / (self.levels - 1 if self.levels else 1)
        return float(self.function(x - self.optimum) / self.scale)

    def measure(self, params):
        return self.regret(params) + self.rng.normal(0, self.noise)


def search(space, measure, trials, seed, stderr, **settings):
    study = bw.Study(space, budget=trials, cost=lambda _: 1.0, seed=seed, **settings)
    while trial := study.ask():
        study.tell(trial, measure(trial.params), **({"stderr": stderr} if stderr else {}))
    return study


def run_boxwise(problem, seed, with_stderr=False, **settings):
    study = search(problem.space, problem.measure, TRIALS, seed, with_stderr * problem.noise, **settings)
    recommended = study.recommended
    regret = problem.regret(recommended.params)
    optimism = (regret - recommended.predicted) / problem.noise
    return regret, problem.regret(study.best.params), optimism, recommended.low <= regret <= recommended.high


def run_tpe(problem, seed):
    def objective(trial):
        if problem.levels:
            return problem.measure({name: trial.suggest_int(name, 0, problem.levels - 1) for name in problem.names})
        return problem.measure({name: trial.suggest_float(name, 0, 1) for name in problem.names})

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=TRIALS)
    regret = problem.regret(study.best_params)
    return regret, regret, (regret - study.best_value) / problem.noise


METHODS = {
    "default": run_boxwise,
    "stderr": lambda problem, seed: run_boxwise(problem, seed, with_stderr=True),
    "no-repeats": lambda problem, seed: run_boxwise(problem, seed, replicates=False),
    "tpe": run_tpe,
}


def pure_noise(method, draw, stderr, seed):
    """Every point has the mean 0.7."""
    rng, space = np.random.default_rng(seed), {f"x{i}": bw.Float(0, 1) for i in range(1 + seed % 4)}
    settings = {"replicates": False} if method == "no-repeats" else {}
    study = search(
        space, lambda _: draw(rng), 30, seed, (method == "stderr") * stderr, direction="maximize", **settings
    )
    predicted, forecast = study.recommended.predicted, study.forecast(30)
    return predicted, abs(predicted - 0.7) < 0.025, study.status().get("verdict") == "stop", forecast.chance


def with_error(values):
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--held-out", action="store_true", help="the problems that no default was tuned on")
    parser.add_argument("--pure-noise", action="store_true", help="objectives that ignore their parameters")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    if arguments.pure_noise:
        draws = {"binomial": lambda rng: rng.binomial(200, 0.7) / 200, "Gaussian": lambda rng: rng.normal(0.7, 0.0324)}
        print("| Noise | Method | Mean `predicted` | Within 0.025 | Advised to stop | Chance of a gain |")
        for name, draw in draws.items():
            for method in (method for method in arguments.methods if method != "tpe"):
                mean, *shares = np.mean([pure_noise(method, draw, 0.0324, seed) for seed in seeds], axis=0)
                print(f"| {name} | {method} | {mean:.3f} |", *(f"{share:.0%} |" for share in shares), flush=True)
        return
    problems = (HELD_OUT if arguments.held_out else TUNED).values()
    print("| Noise | Method | Regret of `recommended` | Regret of `best` | Optimism, in sd of the noise | Coverage |")
    for noise in LEVELS:
        for method in arguments.methods:
            runs = [METHODS[method](Problem(*problem, noise, seed), seed) for problem in problems for seed in seeds]
            print(
                f"| {noise} | {method} |",
                *(f"{with_error(column)} |" for column in zip(*runs, strict=True)),
                flush=True,
            )


if __name__ == "__main__":
    main()
