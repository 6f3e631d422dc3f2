"""The estimator. BaseSearchCV gives it tags, scorers, metadata routing and the methods of the best estimator.

It has its own `fit`, since the base class can only run a candidate on every fold, and redraws the folds each time.
"""

import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import _fit_context, clone, is_classifier
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection import check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _fit_and_score, _insert_error_scores, _warn_or_raise_about_fit_failures
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_method_params

from boxwise.errors import InputError
from boxwise.history.trials import State, Trial
from boxwise.integrations.sklearn.folds import Fold, Folds
from boxwise.integrations.sklearn.space import Distributions
from boxwise.integrations.sklearn.table import rank_below, rows, tabulate
from boxwise.study import Study
from boxwise.study.settings import Budget
from boxwise.values import Params, format_params

_USUAL_N_ITER = 10


class BoxwiseSearchCV(BaseSearchCV):  # type: ignore[misc]
    """A search for an estimator's best parameters, which learns what they cost and drops poor ones after a few folds.

    space              a dict, or a list of dicts, of lists, SciPy distributions or boxwise parameters; it may also be
                       passed as `param_distributions`
    budget             the seconds of fitting and scoring allowed, summed over jobs: a number, or a duration like "10m"
    min_gain_per_cost  the gain in score that one second is worth; the search stops when no candidate offers that
    n_iter             the most candidates to try; 10 if there is neither a budget nor a price

    The other arguments and the fitted attributes are those of RandomizedSearchCV. A dropped candidate has a mean score
    of NaN in `cv_results_`, where `n_splits_run` says how far it got. `spent_` and `stop_reason_` describe the search.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "space": "no_validation",
        "param_distributions": "no_validation",
        "budget": "no_validation",
        "min_gain_per_cost": [Interval(Real, 0, None, closed="left"), None],
        "n_iter": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any,
        space: Any = None,
        *,
        budget: Budget | None = None,
        min_gain_per_cost: float | None = None,
        n_iter: int | None = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        param_distributions: Any = None,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.space, self.param_distributions = space, param_distributions
        self.budget, self.min_gain_per_cost, self.n_iter = budget, min_gain_per_cost, n_iter
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    @_fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and refit the best candidate. `params`, such as `groups`, are routed as by RandomizedSearchCV."""
        if self.space is not None and self.param_distributions is not None:
            raise InputError("space and param_distributions are two names for one argument; give only one")
        distributions = Distributions(self.param_distributions if self.space is None else self.space)
        scorers, _ = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, **routed.splitter.split))
        if not splits:
            raise InputError(f"cv is {self.cv!r:.60}, which gave no splits; if it is a used-up generator, pass a list")
        shared = {
            "scorer": scorers,
            "fit_params": routed.estimator.fit,
            "score_params": routed.scorer.score,
            "return_train_score": self.return_train_score,
            "return_times": True,
            "error_score": self.error_score,
            "verbose": self.verbose,
        }

        def task(params: Params, fold: int) -> Callable[[], Fold]:
            own = {"train": splits[fold][0], "test": splits[fold][1], "split_progress": (fold, len(splits))}
            candidate = distributions.candidate(params)
            return partial(_fit_a_clone, self.estimator, X, y, parameters=candidate, **own, **shared)

        study = self._study(distributions, len(splits))
        has_limit = study.budget or self.min_gain_per_cost
        n_iter = self.n_iter or (None if has_limit else _USUAL_N_ITER)
        folds = Folds(study, task, self._score_of, n_iter, partial(self._show, distributions))
        folds.run(self.n_jobs, self.pre_dispatch)

        self.n_splits_, self.spent_, self.stop_reason_ = len(splits), study.spent, study.stop_reason
        self.scorer_ = scorers._scorers if isinstance(scorers, _MultimetricScorer) else scorers
        self._conclude(folds, distributions)
        if self.refit:
            self._refit(X, y, routed.estimator.fit)
        return self

    def _study(self, distributions: Distributions, n_splits: int) -> Study:
        return Study(
            distributions.space,
            direction="maximize",
            budget=self.budget,
            min_gain_per_cost=self.min_gain_per_cost,
            steps=n_splits,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
        )

    def _metric(self, scores: Any) -> str:
        """The one that the search follows: of several, the one that `refit` names, or else the first."""
        if not isinstance(scores, Mapping):
            return "score"
        self._check_refit_for_multimetric(scores)
        return self.refit if isinstance(self.refit, str) else str(next(iter(scores)))

    def _score_of(self, fold: Fold) -> float:
        scores = fold["test_scores"]
        return float(scores[self._metric(scores)] if isinstance(scores, Mapping) else scores)

    def _show(self, distributions: Distributions, trial: Trial) -> None:
        if self.verbose:
            outcome = "failed" if trial.curve[-1] is None else f"has a mean of {trial.curve[-1]:.4g}"
            settings = format_params(distributions.candidate(trial.params))
            print(f"Candidate {trial.number} {outcome} after {len(trial.curve)} of {trial.steps} folds: {settings}")

    def _conclude(self, folds: Folds, distributions: Distributions) -> None:
        trials = folds.study.trials
        runs = [[fold for _, fold in sorted(folds.results[trial.number].items())] for trial in trials]
        every_fold = [fold for run in runs for fold in run]
        _warn_or_raise_about_fit_failures(every_fold, self.error_score)
        if callable(self.scoring):
            _insert_error_scores(every_fold, self.error_score)
        candidates = [distributions.candidate(trial.params) for trial in trials]
        table = self.cv_results_ = tabulate(self._format_results, candidates, runs, self.n_splits_)
        self.multimetric_ = isinstance(every_fold[0]["test_scores"], dict)
        metric = self._metric(every_fold[0]["test_scores"])
        if finished := [trial.number for trial in trials if trial.state == State.COMPLETE]:
            rank_below(table, finished)
        else:
            warnings.warn(
                "No candidate has a finite score on every fold; see why with error_score='raise'.", stacklevel=4
            )
        if self.refit or not self.multimetric_:
            eligible = finished or list(range(len(trials)))
            self.best_index_ = eligible[self._select_best_index(self.refit, metric, rows(table, eligible))]
            self.best_params_ = candidates[self.best_index_]
            if not callable(self.refit):
                self.best_score_ = table[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, X: Any, y: Any, params: Params) -> None:
        self.best_estimator_ = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        start = time.perf_counter()
        self.best_estimator_.fit(*((X,) if y is None else (X, y)), **params)
        self.refit_time_ = time.perf_counter() - start
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_


def _fit_a_clone(estimator: Any, X: Any, y: Any, **how: Any) -> Fold:
    fold: Fold = _fit_and_score(clone(estimator), X, y, **how)
    return fold
