"""The objectives of an Optuna study, as settings of a boxwise study."""

from collections.abc import Mapping
from typing import Any

import optuna

from boxwise.integrations.optuna.storage import StudyStorage
from boxwise.sheets.optuna.storage import METRIC_NAMES
from boxwise.study.objectives import check_thresholds, parse_objectives


def objective_settings(study: optuna.Study, thresholds: Mapping[str, float] | None) -> dict[str, Any]:
    """Several objectives have the study's metric names, or else those of Optuna's `trials_dataframe`."""
    directions = [direction.name.lower() for direction in study.directions]
    names = StudyStorage(study).study_attrs().get(METRIC_NAMES) or []
    if len(set(names) - {""}) != len(directions):
        names = [f"values_{index}" for index in range(len(directions))]
    check_thresholds(thresholds or {}, names)
    if len(directions) == 1:
        return {"direction": directions[0]}
    return {"objectives": parse_objectives(dict(zip(names, directions, strict=True))), "thresholds": thresholds}
