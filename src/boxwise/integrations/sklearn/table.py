"""`cv_results_` for candidates of which some ran only their first folds."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from boxwise.integrations.sklearn.folds import FoldResult
from boxwise.values import Params

Table = dict[str, Any]


def tabulate(
    format_results: Callable[..., Table], candidates: list[Params], runs: list[list[FoldResult]], n_splits: int
) -> Table:
    """A fold that was not run scores NaN, and so does its candidate's mean, which ranks last."""
    padded = [fold for run in runs for fold in run + [_not_run(run[-1])] * (n_splits - len(run))]
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")
        table = format_results(candidates, n_splits, padded, {"n_splits_run": [len(run) for run in runs]})
    for name in ("fit_time", "score_time"):
        for summary in (np.mean, np.std):
            table[f"{summary.__name__}_{name}"] = np.array([summary([fold[name] for fold in run]) for run in runs])
    return table


def rank_finished_first(table: Table, finished: list[int]) -> None:
    """Rank every unfinished candidate last, even if its `error_score` is above the scores of finished ones."""
    for key in [key for key in table if key.startswith("rank_test_")]:
        ranks = table[key][finished]
        table[key][:] = len(finished) + 1
        table[key][finished] = np.searchsorted(np.sort(ranks), ranks) + 1


def select_rows(table: Table, indices: list[int]) -> Table:
    return {key: [column[i] for i in indices] if key == "params" else column[indices] for key, column in table.items()}


def _not_run(last: FoldResult) -> FoldResult:
    """The folds after one that failed are taken to fail too, so they get the `error_score`."""
    if last["fit_error"]:
        return last
    return last | {
        key: dict.fromkeys(scores, math.nan) if isinstance(scores, dict) else math.nan
        for key, scores in last.items()
        if key.endswith("_scores")
    }
