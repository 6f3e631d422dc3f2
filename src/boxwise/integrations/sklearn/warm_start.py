"""Earlier searches as a warm start."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.model_selection._search import BaseSearchCV

from boxwise.errors import InputError
from boxwise.history.earlier import UNNAMED, EarlierRecord, EarlierTrial
from boxwise.integrations.sklearn.space import Distributions
from boxwise.study.warm_start import Wanted, listed, read_studies


def earlier_records(given: Any, distributions: Distributions, metric: object) -> list[EarlierRecord] | None:
    """`metric` names the score to use if an earlier search has several."""
    if given is None or given is False:  # scikit-learn's tools turn off any `warm_start` with False
        return None
    sources = [_from_search(source, position, metric) for position, source in enumerate(listed(given), 1)]
    records = read_studies(sources, Wanted([*distributions.space], direction="maximize"))
    converted = [record.with_params(distributions.to_params) for record in records]
    tuned = distributions.adapters.keys()
    if records and tuned and all(tuned.isdisjoint(trial.params) for one in converted for trial in one.trials):
        theirs, ours = ", ".join(records[0].trials[0].params), ", ".join(distributions.adapters)
        raise InputError(
            f"warm_start has {records[0].name!r} with the parameters {theirs:.200}, but this search has {ours:.200}; "
            "use the same names, with any Pipeline prefix, or leave it out"
        )
    return converted


def _from_search(source: Any, position: int, metric: object) -> Any:
    """A fitted search or its `cv_results_` as a record. Any other source is returned as it is."""
    if isinstance(source, BaseSearchCV):
        if not hasattr(source, "cv_results_"):
            raise InputError("warm_start has a search that is not fitted, as after `clone`; give its cv_results_")
        source = source.cv_results_
    if not isinstance(source, Mapping) or "params" not in source:
        return source
    names = [key.removeprefix("mean_test_") for key in source if key.startswith("mean_test_")]
    if not names:
        raise InputError("warm_start has a dict with no mean_test_score; give the cv_results_ of a search")
    pattern = re.compile(rf"split\d+_test_{re.escape(str(metric) if metric in names else names[0])}")
    folds = np.array([source[key] for key in source if pattern.fullmatch(key)], dtype=float).T
    seconds = (np.asarray(source["mean_fit_time"]) + source["mean_score_time"]) * folds.shape[1]
    trials = [_trial(*row) for row in zip(source["params"], folds, seconds.tolist(), strict=True)]
    return EarlierRecord(f"search {position}", {UNNAMED: "maximize"}, trials)


def _trial(params: dict[str, Any], scores: Any, seconds: float) -> EarlierTrial:
    """A candidate that was dropped early has no scores for its last folds."""
    n_run = int(np.isfinite(scores).cumprod().sum())
    if not n_run:
        return EarlierTrial(params, {}, failed=True)
    means = (np.cumsum(scores[:n_run]) / np.arange(1, n_run + 1)).tolist()
    outcomes = {UNNAMED: means[-1]} if n_run == len(scores) else {}
    return EarlierTrial(params, outcomes, seconds, steps=len(scores), curve=tuple(enumerate(means, 1)))
