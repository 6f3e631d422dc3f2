"""The public data types: trials, results and stop reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from enum import StrEnum
from typing import Any, NamedTuple, Self

from boxwise.values import Params, to_builtin

BASELINE = "baseline"  # the origin of the trial that runs it
NON_MODEL_ORIGINS = ("design", "enqueued", "added", "repeat", BASELINE)  # not chosen by the acquisition function


class State(StrEnum):
    """The state of a trial. Each member is equal to its name in lower case, such as `"complete"`.

    Attributes
    ----------
    PENDING
        It has been suggested, and has no result yet.
    PAUSED
        It has run some of its steps, and a later `ask` may resume it.
    COMPLETE
        It has a value.
    FAILED
        It gave no value. The search keeps away from its params.
    LOST
        It ended for a reason other than its params, such as Ctrl-C. Its params may be suggested again.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)})
    >>> study.ask().state == bw.State.PENDING == "pending"
    True
    """

    PENDING = "pending"
    PAUSED = "paused"
    COMPLETE = "complete"
    FAILED = "failed"
    LOST = "lost"


UNFINISHED = (State.PENDING, State.PAUSED)


class CostSource(StrEnum):
    KNOWN = "known"
    REPORTED = "reported"
    MEASURED = "measured"
    ESTIMATED = "estimated"  # no valid cost was reported; the cost model does not learn from this one


class Spell(NamedTuple):
    """A period in which a run took the steps after `step`, up to `until`, without a pause."""

    step: int
    until: int
    started: float
    finished: float
    owner: str | None


@dataclass(frozen=True)
class Trial:
    """One evaluation of the objective. It is a snapshot: `Study.tell` returns the updated trial.

    Attributes
    ----------
    number : int
        Its position in `study.trials`, from 0.
    params : dict
        The value of each parameter.
    state : State
        Equal to `"pending"`, `"paused"`, `"complete"`, `"failed"` or `"lost"`.
    value : float or None
        The objective's value, or the first of several. It is None unless the trial is complete.
    cost : float or None
        What it has cost so far.
    notes : object
        The data that was stored with it.
    error : str or None
        Why it failed or was lost.
    row : int or None
        Its position in a `Pool`.
    origin : str
        `"design"` (the initial design), `"baseline"`, `"enqueued"`, `"added"`, `"repeat"` (a leader that is measured
        again), or the name of the policy that chose it.
    expected_cost : float or None
        The cost that was expected when it was chosen.
    expected_gain : float or None
        Its expected improvement over the best value at that time, if a model chose it.
    chance : float or None
        Its probability of any improvement at that time.
    stop_signal : float or None
        The best expected gain per unit of cost at that time, which is compared with `min_gain_per_cost`.
    cost_source : str or None
        Where `cost` came from: `"known"`, `"reported"`, `"measured"` (seconds) or `"estimated"`.
    charged : bool
        Whether `cost` counts against the budget.
    overhead : float
        The seconds that boxwise took since the previous trial.
    started : float
        When it started, in seconds since 1970.
    finished : float or None
        When it finished, in seconds since 1970.
    owner : str or None
        The worker that ran it last.
    constraints : dict
        The value of each constraint, which is met at or below 0. For a limit on an outcome, this is the excess over
        the current limit. None means that it was not measured.
    timed_out : bool
        Whether it was cut short, so that a full trial would cost more than `cost`.
    steps : int or None
        The number of steps in a full run, if the study has `steps`.
    step : int
        The number of steps that it has run and does not need to run again.
    until : int or None
        The last step that it has been granted.
    curve : tuple
        The value after each step, or None where no value was reported.
    step_costs : tuple
        The cost of each step.
    spells : tuple
        The periods that it ran without a pause. Each has `step`, `until`, `started`, `finished` and `owner`.
    outcomes : dict
        The other measurements that it reported, such as `{"memory": 890}`.
    stderr : float or None
        The standard error of `value`, if one was reported.
    step_stderrs : tuple
        The standard error of each value in `curve`, or None where there is none. It is empty if no step had one.
    objectives : tuple of str
        The names of the study's objectives, if they have names. `values` gives the value of each.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)})
    >>> study.enqueue({"x": 0.5})
    >>> trial = study.tell(study.ask(), 0.25, cost=3)
    >>> print(trial.number, trial.params, trial.state, trial.value, trial.cost)
    0 {'x': 0.5} complete 0.25 3.0
    """

    number: int
    params: Params
    state: State = State.PENDING
    value: float | None = None
    cost: float | None = None
    notes: Any = field(default_factory=dict)
    error: str | None = None
    row: int | None = field(default=None, repr=False)
    origin: str = field(default="", repr=False)
    expected_cost: float | None = field(default=None, repr=False)
    expected_gain: float | None = field(default=None, repr=False)
    chance: float | None = field(default=None, repr=False)
    stop_signal: float | None = field(default=None, repr=False)
    cost_source: CostSource | None = field(default=None, repr=False)
    charged: bool = field(default=True, repr=False)
    overhead: float = field(default=0.0, repr=False)
    started: float = field(default=0.0, repr=False)
    finished: float | None = field(default=None, repr=False)
    owner: str | None = field(default=None, repr=False)
    constraints: dict[str, float | None] = field(default_factory=dict, repr=False)
    timed_out: bool = field(default=False, repr=False)
    steps: int | None = field(default=None, repr=False)
    step: int = field(default=0, repr=False)
    until: int | None = field(default=None, repr=False)
    curve: tuple[float | None, ...] = field(default=(), repr=False)
    step_costs: tuple[float | None, ...] = field(default=(), repr=False)
    spells: tuple[Spell, ...] = field(default=(), repr=False)
    outcomes: dict[str, float | None] = field(default_factory=dict, repr=False)
    stderr: float | None = field(default=None, repr=False)
    step_stderrs: tuple[float | None, ...] = field(default=(), repr=False)
    objectives: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @property
    def values(self) -> dict[str, float | None]:
        """The value of each objective by name, or None where there is none. An unnamed objective is `"value"`."""
        first, *others = self.objectives or ("value",)
        value = self.outcomes.get(first) if others and self.value is None else self.value
        return {first: value} | {name: self.outcomes.get(name) for name in others}

    def __repr__(self) -> str:
        shown = {one.name: getattr(self, one.name) for one in fields(self) if one.repr}
        if len(self.objectives) > 1:
            shown = dict(("values", self.values) if item[0] == "value" else item for item in shown.items())
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    @property
    def feasible(self) -> bool:
        """Whether the trial is complete and meets every constraint."""
        return self.state == State.COMPLETE and all(v is not None and v <= 0 for v in self.constraints.values())


def replace_trial(trial: Trial, **changes: Any) -> Trial:
    """`dataclasses.replace` in a tenth of the time, which matters when a long log is replayed."""
    copy = object.__new__(Trial)
    vars(copy).update(vars(trial), **changes)
    return copy


@dataclass(frozen=True, kw_only=True, repr=False)
class Recommendation(Trial):
    """The complete trial that the model rates highest. `Study.recommended` returns it.

    It has every attribute of `Trial`: `number`, `params`, `state`, `value`, `cost`, `notes`, `error`, `row`, `origin`,
    `expected_cost`, `expected_gain`, `chance`, `stop_signal`, `cost_source`, `charged`, `overhead`, `started`,
    `finished`, `owner`, `constraints`, `timed_out`, `steps`, `step`, `until`, `curve`, `step_costs`, `spells`,
    `outcomes`, `stderr`, `step_stderrs` and `objectives`.

    Attributes
    ----------
    predicted : float
        The value that the model expects if these params run again. If results are noisy, it is a better estimate
        than `value`, which is partly luck.
    low, high : float
        An 80% interval for `predicted`: for the mean of many runs, not for the result of one.
    indistinguishable : tuple of int
        The trials whose params may really be better than those of `Study.best`, given the noise. Repeated params are
        listed once. It is empty if no noise has been detected.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, seed=0)
    >>> for x in (0.0, 0.1, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
    ...     _ = study.add({"x": x}, (x - 0.32) ** 2 + 2, cost=1)
    >>> study.recommended.params, round(study.recommended.predicted, 1)
    ({'x': 0.4}, 2.0)
    """

    predicted: float
    low: float
    high: float
    indistinguishable: tuple[int, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Result:
    """What an objective returns, yields or reports to give more than a value.

    Parameters
    ----------
    value : float, dict or None
        The objective's value, or a dict with a value for each of the study's `objectives`. None, NaN or an infinity
        marks the trial as failed.
    cost : float, optional
        What the trial cost, in your own unit. With steps, it is the cost of this step. By default the known cost
        is charged, or else the running time in seconds.
    constraints : dict or list, optional
        Constraint values that the objective computes itself, such as `{"memory": used - limit}`. Each is met if it
        is at most 0. Prefer `outcomes` if the limit may change.
    notes : optional
        Any data to store with the trial. What JSON cannot hold is stored as text.
    outcomes : dict, optional
        Other measurements by name, such as `{"memory": 890}`. The study's `constraints` can limit them. None or NaN
        meets no limit.
    stderr : float, optional
        The standard error of `value`, such as that of a mean over test cases. The model then trusts the value no more
        than it should. With steps, it is that of this step's value.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, constraints=["memory<=300"])
    >>> trial = study.tell(study.ask(), bw.Result(0.25, cost=3, outcomes={"memory": 890}))
    >>> trial.cost, trial.constraints, trial.feasible
    (3.0, {'memory': 590.0}, False)
    """

    value: float | Mapping[str, float | None] | None
    _: KW_ONLY
    cost: float | None = None
    constraints: Mapping[str, float | None] | Sequence[float | None] | None = None
    notes: Any = None
    outcomes: Mapping[str, float | None] | None = None
    stderr: float | None = None


class StopReason(str):
    """Why a search stopped. It is a sentence for people, with `kind` and `evidence` for programs.

    | Kind | Meaning |
    |---|---|
    | `budget` | The budget is spent, or cannot pay for another trial. |
    | `gain` | No trial is expected to give `min_gain_per_cost`. |
    | `limit` | With `min_gain_per_cost`: the best value is at the end of its scale, such as an accuracy of 1. |
    | `flat` | With `min_gain_per_cost`: every result was the same. |
    | `converged`, `target` | Another stopping rule ended the search. |
    | `infeasible` | Without a budget: many trials gave no feasible result, and one is unlikely. |
    | `exhausted` | Every point has been tried. |
    | `where` | No untried point that `where` allows was found, though there may be some. |
    | `free` | 100 trials in a row cost nothing and found nothing better, so the budget would never end. |
    | `n_trials` | `optimize` ran the requested number of trials. |
    | `deadline` | The deadline was reached. |
    | `requested` | A callback called `Study.stop`. |
    | `waiting` | Pending trials from your own `ask` calls have reserved the rest of the budget. |
    | `reshaped` | Another process added or removed a parameter. |
    | `interrupted` | Ctrl-C or SIGTERM. |
    | `failed` | Trials kept failing. |
    | `disk_full` | The disk is full. |

    Parameters
    ----------
    text : str
        The sentence.
    kind : str, optional
        A short name for the reason, as in the table.
    evidence : dict, optional
        The numbers behind the decision.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)})
    >>> reason = study.optimize(lambda params: params["x"], n_trials=2, progress=False).stop_reason
    >>> reason.kind, reason.evidence
    ('n_trials', {'trials': 2})
    """

    kind: str
    evidence: dict[str, Any]

    def __new__(cls, text: str, kind: str = "", evidence: dict[str, Any] | None = None) -> Self:
        reason = super().__new__(cls, text)
        reason.kind, reason.evidence = kind, evidence or {}
        return reason


def copy_trial(trial: Trial) -> Trial:
    """A copy for the user, so that an objective that modifies its params does not change the history."""
    return replace_trial(trial, params=to_builtin(trial.params), outcomes=dict(trial.outcomes))
