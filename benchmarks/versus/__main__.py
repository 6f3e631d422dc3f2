"""boxwise against Optuna, FLAML, SMAC3 and random search. Needs the peers extra.

  python benchmarks/versus live
  python benchmarks/versus stages
  python benchmarks/versus callbacks
  python benchmarks/versus tables FOLDER
  python benchmarks/versus curves FOLDER
  python benchmarks/versus smooth
  python benchmarks/versus calibration FOLDER
  python benchmarks/versus warm transfer FOLDER
  python benchmarks/versus front FOLDER
  python benchmarks/versus front_steps FOLDER
  python benchmarks/versus front_functions
  python benchmarks/versus front_speed

Two more peers run only if --tuner names them: syne-tune-cqr (pip install syne-tune huggingface-hub) and hebo
(see benchmarks/versus/hebo-requirements.txt). Runs from several environments can share one --out folder.

Each run is saved as it ends and is not run again. The report covers every saved seed.
"""

import argparse
import importlib
import os
from pathlib import Path

# One thread for everybody, SMAC's forest included. This must precede NumPy, and worker processes inherit it.
os.environ.update(
    dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"], "1")
)

import callbacks
import stages
from smooth import PROBLEMS
from tasks import TASKS
from tuners import TUNERS

import boxwise as bw


def positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
        return value

    return number


def parser():
    many = {"nargs": "+", "action": "extend"}
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument(
        "--tuner",
        **many,
        choices=[*TUNERS | stages.TUNERS | callbacks.TUNERS, "logehvi", "parego"],
        help="run only these",
    )
    shared.add_argument("--seeds", type=positive(int), default=10, help="how many (default: 10)")
    shared.add_argument("--first-seed", type=int, default=0)
    shared.add_argument("--jobs", type=positive(int), default=1, help="runs at a time; each needs a core to itself")
    shared.add_argument("--out", type=Path, default=Path(__file__).parent / "results", help="where to save")
    shared.add_argument("--redo", action="store_true", help="replace the selected runs, as after a change to a tuner")
    shared.add_argument("--report", action="store_true", help="run nothing, and report on what is saved")

    top = argparse.ArgumentParser("versus", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = top.add_subparsers(dest="mode", required=True)
    live = modes.add_parser("live", parents=[shared], help="tune scikit-learn models at equal wall time")
    live.add_argument("--task", **many, choices=TASKS, help="run only these")
    live.add_argument("--budget", type=positive(float), default=10.0, help="seconds for each run (default: 10)")
    live.add_argument("--scale", type=positive(float), default=1.0, help="multiplies the training rows")

    staged = modes.add_parser("stages", parents=[shared], help="tune runs that can be stopped early, against pruners")
    staged.add_argument("--task", **many, choices=stages.TASKS, help="run only these")
    staged.add_argument("--budget", type=positive(float), default=12.0, help="seconds for each run (default: 12)")

    attached = modes.add_parser("callbacks", parents=[shared], help="XGBoost and Lightning, against pruners")
    attached.add_argument("--task", **many, choices=callbacks.TASKS, help="run only these")
    attached.add_argument("--budget", type=positive(float), default=12.0, help="seconds for each run (default: 12)")

    tables = modes.add_parser("tables", parents=[shared], help="replay tables of measured trials")
    tables.add_argument("folder", type=Path)
    tables.add_argument("protocol", nargs="?", choices=["search", "known", "stopping"], default="search")
    tables.add_argument("--task", **many, help="use only the tables whose FAMILY/NAME contains one of these")
    tables.add_argument("--tasks-per-family", type=positive(int), help="use only each family's first tables, by name")
    tables.add_argument("--held-out", **many, metavar="FAMILY", help="also report these families and the rest apart")
    tables.add_argument("--budget", type=positive(float), default=30.0, help="in mean trials (default: 30)")
    tables.add_argument("--hint", action="store_true", help="give boxwise FLAML's low-cost hint, where cost is learned")
    tables.add_argument("--equal-costs", action="store_true", help="let every row cost the same")
    for role in ("policy", "model", "cost-model", "stopping"):
        tables.add_argument(f"--{role}", help="for boxwise: a name as bw.Study takes it")

    curves = modes.add_parser("curves", parents=[shared], help="replay the tables that have learning curves")
    curves.add_argument("folder", type=Path)
    curves.add_argument("--family", **many, help="run only these")
    curves.add_argument("--share", nargs="*", type=positive(float), default=[1, 0.5, 0.25], help="of the budget")
    curves.add_argument("--rival", nargs="*", choices=["whole", "pruning", "asha"], default=["whole"])

    smooth = modes.add_parser("smooth", parents=[shared], help="test functions at equal trial counts")
    smooth.add_argument("--task", **many, choices=PROBLEMS, help="run only these")
    smooth.add_argument("--edges", action="store_true", help="put half of the optimum's coordinates on a bound")

    calibration = modes.add_parser("calibration", parents=[shared], help="predicted gains against realised ones")
    calibration.add_argument("folder", type=Path)

    warm = modes.add_parser("warm", parents=[shared], help="warm starts, against Optuna and against cold starts")
    warm.add_argument("protocol", choices=["transfer", "misleading", "drift", "live", "speed"])
    warm.add_argument("folder", type=Path, nargs="?", help="of tables; without it, drift uses test functions")
    warm.add_argument("--tasks", type=positive(int), default=4, help="of each family, by name (default: 4)")
    warm.add_argument("--held-out", **many, metavar="FAMILY", help="also report these families and the rest apart")
    warm.add_argument("--budget", type=positive(float), default=10.0, help="seconds for a cold live run (default: 10)")
    warm.add_argument("--scale", type=positive(float), default=1.0, help="multiplies the live training rows")

    front = modes.add_parser("front", parents=[shared], help="replay the tables that have a second objective")
    front.add_argument("folder", type=Path)
    front.add_argument("--task", **many, help="use only the tables whose FAMILY/NAME contains one of these")
    front.add_argument("--tasks-per-family", type=positive(int), help="use only each family's first tables, by name")
    front.add_argument("--held-out", **many, metavar="FAMILY", help="also report these families and the rest apart")
    paused = modes.add_parser("front_steps", parents=[shared], help="pause runs that have two objectives")
    paused.add_argument("folder", type=Path)
    paused.add_argument("--task", **many, help="use only the tables whose FAMILY/NAME contains one of these")
    modes.add_parser("front_functions", parents=[shared], help="ZDT1 and DTLZ2 at equal trial counts")
    modes.add_parser("front_speed", parents=[shared], help="time a suggestion with several objectives")
    return top


if __name__ == "__main__":
    options = parser().parse_args()
    try:
        importlib.import_module(options.mode).main(options)
    except bw.InputError as error:
        raise SystemExit(str(error)) from None
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error}; run pip install '.[peers]', or choose tuners with --tuner") from None
    except KeyboardInterrupt:
        raise SystemExit("Interrupted. The same command resumes.") from None
