"""boxwise run"""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from boxwise.cli.objectives import Threshold, objectives_in_order
from boxwise.cli.shared import Json, Name, print_summary
from boxwise.errors import StorageError
from boxwise.values import one_line

if TYPE_CHECKING:
    from boxwise.cli.job import Job
    from boxwise.history.history import History
    from boxwise.study import Study

_EXIT_INTERRUPTED = 130
_UNKNOWN_LIMITS = (
    "Earlier results store only how far {} was from its limit, and not the limit itself, so a new limit cannot be "
    "applied to them. To recover their values, give the old limit once with --old-constraint."
)


def run(
    context: typer.Context,
    target: Annotated[
        list[str] | None, typer.Argument(metavar="FILE.toml | -- PROGRAM ...", show_default=False)
    ] = None,
    minimize: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC", help="A printed metric to minimize. Repeat for several objectives."),
    ] = None,
    maximize: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC", help="A printed metric to maximize. Repeat for several objectives."),
    ] = None,
    threshold: Threshold = None,
    param: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES",
            help="A parameter; repeat for each: lr=1e-5..1e-1:log, depth=2..12, opt=adam,sgd, "
            "hidden=[64,64],[128] or a constant, epochs=30. "
            "Also :step=0.1, :cheap=2, :cost_power=1, :default=4, "
            ":when=opt=sgd, :ordinal and :choice.",
        ),
    ] = None,
    template: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The program's YAML, TOML or JSON file. {config} is a copy with the values."),
    ] = None,
    metric_file: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Read the results from this file, as in {folder}/results.json."),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A ready space, such as lightgbm: its parameters that the command uses."),
    ] = None,
    warm_start: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="An earlier study or sheet to learn from; repeat for each. none removes them."
        ),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE,...",
            help="Today's settings, as in lr=0.1,depth=6, or 'defaults'. They run first, and the gain is shown.",
        ),
    ] = None,
    enqueue: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE,...", help="Settings to try next, unless they have run; repeat for each."),
    ] = None,
    constraint: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIMIT",
            help="A limit on another printed value, as in 'memory<=8000'. Limits are stored; 'none' removes them.",
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FORMULA",
            help="A constraint between parameters, as in 'a+b<=1'. Formulas are stored; 'none' removes them.",
        ),
    ] = None,
    old_constraint: Annotated[
        list[str] | None,
        typer.Option(metavar="LIMIT", help="For a study from boxwise 0.2: the limit that its trials ran under."),
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="A duration such as 10m, or a number in the unit of cost.")
    ] = None,
    min_gain_per_cost: Annotated[
        float | None, typer.Option(metavar="GAIN", help="Stop when the expected gain per unit of cost is below this.")
    ] = None,
    n_trials: Annotated[int | None, typer.Option(metavar="N", help="Run at most this many more trials.")] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Run this many trials at once.")] = None,
    gpus: Annotated[
        str | None, typer.Option(metavar="LIST", help="Each worker's GPU, as in 0,1, or 0+1,2+3 for two each.")
    ] = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Kill and fail a trial that runs for this long.")
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Stop after this wall-clock time, and kill running trials.")
    ] = None,
    finish_running: Annotated[
        bool | None, typer.Option(help="Let running trials finish when a budget of time is spent. Default: end them.")
    ] = None,
    steps: Annotated[
        str | None,
        typer.Option(
            metavar="N|NAME",
            help="How many times a full run prints its metric, or the parameter that holds this number. "
            "Runs that are not worth their cost are then stopped early.",
        ),
    ] = None,
    best_step: Annotated[
        bool | None,
        typer.Option(help="With --steps: whether a run's value is that of its best step. Default: its last."),
    ] = None,
    checkpoints: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Where to keep logs and checkpoints. Default: next to the storage."),
    ] = None,
    storage: Annotated[str | None, typer.Option(metavar="FILE", help="Keep the study here, or resume it.")] = None,
    name: Name = None,
    comparable: Annotated[
        bool,
        typer.Option(
            "--comparable",
            help="Confirm that old results still hold after a change of program, metric, steps or cost unit.",
        ),
    ] = False,
    policy: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="How to choose trials: pbgi (the default), logei, alpha-ei:alpha=0.5, ..."),
    ] = None,
    stopping: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A stopping rule, such as target:value=0.9. With several, any one stops."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Surrogate: gp (default), forest or ensemble.")
    ] = None,
    cost_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Cost model: log-gp (default) or linear.")
    ] = None,
    cost_prior: Annotated[
        str | None, typer.Option(metavar="FILE", help="An earlier study for the cost model to start from.")
    ] = None,
    cost_name: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="The name that cost is printed under. Default: cost, or the running time if the budget is a duration.",
        ),
    ] = None,
    fidelity: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="For mf-mes and boca: a parameter and its full value."),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Make the suggestions repeatable.")] = None,
    replicates: Annotated[
        bool | None, typer.Option(help="Whether a point may run again. Default: only noisy leaders.")
    ] = None,
    tracker: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Log every trial to mlflow or wandb; repeat for both.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
    as_json: Json = False,
) -> None:
    """Tune a program in any language.

    The program gets each value in place of {name}, and prints its metric as loss=0.123, loss: 0.123 or a line of JSON,
    and optionally cost=4.5. The default cost is its running time. Flags override the settings in a TOML file.

    {--name} is an on/off flag, and {name...} the items of a list. {config} is a JSON file of all the values, {metrics}
    a file to write the results to, and {folder} the trial's own folder.

    \b
    boxwise run --budget 10m --minimize loss --param lr=1e-5..1e-1:log \\
        --storage tune.db -- python train.py --lr {lr}
    """
    from boxwise.cli.job import read_job
    from boxwise.cli.params import enqueue_new
    from boxwise.cli.resume import open_study, recover_outcomes, stored_history, undo_unprinted_limits
    from boxwise.programs.program import Program

    flags: dict[str, object] = {
        "objectives": objectives_in_order(context, minimize, maximize) or None,
        "thresholds": threshold or None,
        "template": template,
        "metric_file": metric_file,
        "budget": budget,
        "min_gain_per_cost": min_gain_per_cost,
    }
    flags |= {"n_trials": n_trials, "storage": storage, "name": name, "policy": policy, "seed": seed}
    flags |= {"stopping": stopping, "model": model, "cost_model": cost_model, "cost_prior": cost_prior}
    flags |= {"cost_name": cost_name, "fidelity": fidelity, "replicates": replicates}
    flags |= {"workers": workers, "gpus": gpus, "timeout": timeout, "deadline": deadline}
    flags |= {"constraints": constraint or None, "where": where or None, "steps": steps, "checkpoints": checkpoints}
    flags |= {"finish_running": finish_running, "comparable": comparable, "best_step": best_step}
    flags |= {"warm_start": warm_start or None, "tracker": tracker or None}
    flags |= {"preset": preset, "baseline": baseline or None, "enqueue": enqueue or None}
    job = read_job(target or [], param or [], flags)
    before = stored_history(job)
    with open_study(job, before) as study:
        program = Program(job.inputs, study.history.settings.objective_names, job.cost_name)
        enqueue_new(study, job.enqueued)
        if old_constraint:
            recover_outcomes(study, old_constraint)
        _print_notes([] if quiet else _opening_notes(job, before, study))
        program.configure([limit.outcome for limit in study.history.constraints], study.history.settings.in_seconds)
        try:
            with undo_unprinted_limits(study, before):
                study.optimize(program, **job.optimize_options, progress=not quiet, summary=False)
        except KeyboardInterrupt:
            raise typer.Exit(_EXIT_INTERRUPTED) from None
        finally:
            if not isinstance(error := sys.exception(), StorageError):
                _print_notes([] if quiet else _closing_notes(job, study))
                if error is None or study.best or (isinstance(error, typer.Exit) and study.history.paused):
                    print_summary(study, as_json, gap=not quiet)


def _opening_notes(job: "Job", before: "History | None", study: "Study") -> Iterator[str]:
    from boxwise.cli.resume import unknown_limits

    if names := unknown_limits(study.history):
        yield _UNKNOWN_LIMITS.format(", ".join(names))
    if before and (dropped := [name for name in before.settings.other_objectives if name not in study.objectives]):
        yield f"The study no longer optimizes {', '.join(dropped)}. To go back, give every objective again."
    if (template := job.inputs.template) and (keys := template.nested_keys):
        yield f"In {template.path.name}, {', '.join(f'{name} fills {key}' for name, key in keys.items())}."


def _closing_notes(job: "Job", study: "Study") -> Iterator[str]:
    ran = [trial for trial in study.history.trials if trial.origin != "added"]
    if ran and (study.storage or job.optimize_options["checkpoints"]):
        yield f"Each trial's output is under {study.folder(ran[0]).parent}"
        if (best := study.best) and (config := job.inputs.config_path(study.folder(best))) and config.exists():
            yield f"The config of trial {best.number} is {config}"


def _print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(one_line(note), file=sys.stderr)
