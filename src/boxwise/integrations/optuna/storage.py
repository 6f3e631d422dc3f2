"""An Optuna study's storage, read a change at a time.

The Study's own methods copy every trial, and under HyperbandPruner they show a sampler only one bracket.
"""

from contextlib import suppress
from itertools import count
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

_MAX_SINGLE_READS = 16  # past this, one query for them all is quicker


class StudyStorage:
    def __init__(self, study: optuna.Study) -> None:
        self._storage, self._study_id, self._name = study._storage, study._study_id, study.study_name
        self._unfinished: dict[int, int] = {}  # the id of each unfinished trial, by number
        self._count = 0

    def is_of(self, study: optuna.Study) -> bool:
        return study._storage is self._storage and (study._study_id, study.study_name) == (self._study_id, self._name)

    def read(self) -> list[FrozenTrial]:
        """The trials that are running, and those that have finished since the last read."""
        trials = self._one_by_one() if self._count and len(self._unfinished) < _MAX_SINGLE_READS else None
        if trials is None:
            everything = self.all_trials()
            trials = [everything[number] for number in self._unfinished] + everything[self._count :]
        self._unfinished = {trial.number: trial._trial_id for trial in trials if not trial.state.is_finished()}
        self._count = max(self._count, trials[-1].number + 1 if trials else 0)
        return [trial for trial in trials if trial.state != TrialState.WAITING]

    def write(self, trial: FrozenTrial, key: str, value: Any) -> None:
        with suppress(RuntimeError):  # Optuna's error for a finished trial: another process has failed it as stale
            self._storage.set_trial_system_attr(trial._trial_id, key, value)

    def study_attrs(self) -> dict[str, Any]:
        return self._storage.get_study_system_attrs(self._study_id)

    def write_study_attr(self, key: str, value: Any) -> None:
        self._storage.set_study_system_attr(self._study_id, key, value)

    def all_trials(self) -> list[FrozenTrial]:
        return self._storage.get_all_trials(self._study_id, deepcopy=False)

    def _one_by_one(self) -> list[FrozenTrial] | None:
        ids = list(self._unfinished.values())
        with suppress(KeyError):
            for number in count(self._count):
                ids.append(self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number))
                if len(ids) > _MAX_SINGLE_READS:
                    return None
        return [self._storage.get_trial(trial_id) for trial_id in ids]
