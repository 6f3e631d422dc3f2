"""Which of a file's trials a study has already."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from boxwise.formatting import round_significant
from boxwise.history.trials import State, Trial
from boxwise.values import value_key

_DIGITS = 10  # to which two numbers must agree to be the same; spreadsheets drop the last few


def new_trials(trials: Sequence[Trial], known: Sequence[Trial], names: Sequence[str]) -> list[Trial]:
    """Those that are not among the `known`. Each known trial accounts for one, so replicates in a file are kept.

    A trial is known by when it started, if the file says, and otherwise by its settings and result.
    """

    def result(trial: Trial) -> Hashable:
        return _rounded([[trial.params.get(name, ...) for name in names], trial.state, trial.value])

    def start(trial: Trial) -> Hashable:
        return round(trial.started, 3), _rounded([trial.params.get(name, ...) for name in names])

    if not known:
        return list(trials)
    unmatched: dict[Hashable, list[Trial]] = {}
    for trial in known:
        unmatched.setdefault(start(trial), []).append(trial)
    left = []
    for trial in trials:
        twins = unmatched.get(start(trial), []) if trial.started else []
        if twins and (trial.value is None or twins[-1].value is not None):
            twins.pop()
        else:
            left.append(trial)
    counts, fresh = Counter(result(trial) for twins in unmatched.values() for trial in twins), []
    for trial in left:
        counts[its_result := result(trial)] -= 1
        if counts[its_result] < 0:
            fresh.append(trial)
    return fresh


def edited(trials: Sequence[Trial], known: Sequence[Trial], names: Sequence[str]) -> list[tuple[Trial, Trial]]:
    """Each unseen trial that has the settings of an imported one whose result the file lacks, with that one."""

    def settings(trial: Trial) -> Hashable:
        return _rounded([trial.params.get(name, ...) for name in names])

    missing: dict[Hashable, list[Trial]] = {}
    for old in new_trials([one for one in known if one.origin == "added"], trials, names):
        if old.state in (State.COMPLETE, State.FAILED):
            missing.setdefault(settings(old), []).append(old)
    fresh = [trial for trial in new_trials(trials, known, names) if not trial.started] if missing else []
    return [(new, missing[settings(new)].pop()) for new in fresh if missing.get(settings(new))]


def _rounded(value: Any) -> Hashable:
    if isinstance(value, list):
        return tuple(map(_rounded, value))
    return round_significant(value, _DIGITS) if isinstance(value, float) else value_key(value)
