"""A sampler's earlier studies. They are kept in the Optuna study, so that it resumes without them."""

import json
from collections import defaultdict
from typing import Any

import optuna

from boxwise.history.earlier import EarlierRecord
from boxwise.integrations.optuna.storage import StudyStorage
from boxwise.spaces.pool import infer_parameter
from boxwise.study import Study
from boxwise.study.warm_start import Wanted, read_studies
from boxwise.values import Params, to_builtin, value_key

_EARLIER = "boxwise:earlier_studies"  # a system attribute of the study


def earlier_records(study: optuna.Study, sources: list[Any] | None, objectives: dict[str, str]) -> list[EarlierRecord]:
    """Those of `sources`, which replace the stored ones. With None, the stored ones. `objectives` is empty for one."""
    storage = StudyStorage(study)
    stored = storage.study_attrs().get(_EARLIER, [])
    if sources is not None:
        metric, direction = next(iter(objectives), None), study.directions[0].name.lower()
        others = {name: way for name, way in objectives.items() if name != metric}
        wanted = Wanted((), metric, direction, [*map(EarlierRecord.from_json, stored)], others)
        records = [record for record in read_studies(sources, wanted) if not _is_itself(record, study)]
        given = json.loads(json.dumps(to_builtin([record.to_json() for record in records], or_text=True)))
        if given != stored:
            storage.write_study_attr(_EARLIER, stored := given)
    return [*map(EarlierRecord.from_json, stored)]


def _is_itself(record: EarlierRecord, study: optuna.Study) -> bool:
    """One database often holds both the earlier studies and the new one."""
    if not record.name.endswith(f" ({study.study_name})"):
        return False
    own = {value_key(trial.params) for trial in study.get_trials(deepcopy=False)}
    return all(value_key(trial.params) in own for trial in record.trials)


def first_params(records: list[EarlierRecord], seed: int) -> Params:
    """Where to start before any trial has shown the space: the choice of a study of the earlier values."""
    columns = defaultdict[str, list[Any]](list)
    for trial in (trial for record in records for trial in record.trials):
        for name, value in trial.params.items():
            columns[name].append(value)
    if not columns:
        return {}
    space = {name: infer_parameter(values) for name, values in columns.items()}
    return Study(space, seed=seed, warm_start=records).ask_batch(1)[0].params
