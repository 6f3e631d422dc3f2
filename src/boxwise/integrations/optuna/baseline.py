"""The baseline in an Optuna study. A mark in the storage tells every process which trial runs it."""

from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from boxwise.errors import InputError
from boxwise.integrations.optuna.costs import has_died
from boxwise.integrations.optuna.storage import StudyStorage
from boxwise.values import Params, to_builtin

_MARK = "boxwise:baseline"


def parse_baseline(given: Any) -> Params | None:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"baseline is {given!r:.60}; give a dict of today's settings, such as {{'lr': 0.1}}")
    return None if given is None else dict(given)


def is_marked(trial: FrozenTrial) -> bool:
    return trial.system_attrs.get(_MARK) is not None and not has_died(trial)


def claim_baseline(storage: StudyStorage, trial: FrozenTrial, baseline: Params) -> bool:
    """Whether this trial is to run it. The mark is written before the second look, so two trials never both do."""
    mark = repr(sorted(to_builtin(baseline, or_text=True).items()))

    def is_taken() -> bool:
        others = (other for other in storage.all_trials() if other.number != trial.number)
        return any(is_marked(other) and other.system_attrs[_MARK] == mark for other in others)

    if is_taken():
        return False
    storage.write(trial, _MARK, mark)
    if is_taken():
        storage.write(trial, _MARK, None)
        return False
    return True


def check_storable(
    storage: StudyStorage, trial: FrozenTrial, name: str, value: Any, distribution: BaseDistribution
) -> None:
    """After an error the baseline has not run, so it is due again."""
    try:
        distribution.to_internal_repr(value)
    except (TypeError, ValueError):
        storage.write(trial, _MARK, None)
        raise InputError(
            f"baseline has {name}={value!r:.60}, which Optuna cannot store in {distribution}; add it to the choices, "
            "or give the nearest number that it can store, such as 1e-12 for 0 on a log scale"
        ) from None
