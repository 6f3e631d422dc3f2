"""The estimator. BaseSearchCV gives it tags, scorers, metadata routing and the methods of the best estimator.

It has its own `fit`, since the base class can only run a candidate on every fold, and redraws the folds each time.
"""

import math
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import _fit_context, clone, is_classifier
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection import check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _insert_error_scores, _warn_or_raise_about_fit_failures
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_method_params

from boxwise.errors import InputError, one_of
from boxwise.history.trials import BASELINE, State, Trial
from boxwise.integrations.sklearn.candidates import FoldFitter
from boxwise.integrations.sklearn.folds import FoldResult, FoldScheduler, affordable_folds
from boxwise.integrations.sklearn.presets import Preset, current_settings, preset_for
from boxwise.integrations.sklearn.slow_run import SEARCH_SHARE, slower_leader
from boxwise.integrations.sklearn.space import Distributions
from boxwise.integrations.sklearn.table import rank_finished_first, select_rows, tabulate
from boxwise.integrations.sklearn.warm_start import earlier_records
from boxwise.integrations.where import adapted_where
from boxwise.spaces.where import WhereLike
from boxwise.study import Study
from boxwise.study.settings import Budget
from boxwise.values import Params, format_params, parse_budget

_DEFAULT_N_ITER = 10
_MAX_CANDIDATE_SHARE = 0.2  # of the budget: boosting stops at the round that would take more


class BoxwiseSearchCV(BaseSearchCV):  # type: ignore[misc]
    """A cost-aware replacement for scikit-learn's `RandomizedSearchCV`.

    It learns which candidates score well and how long they take, and drops a poor candidate after its first folds.
    Only a candidate that ran every fold can be the best.

    Parameters
    ----------
    estimator : estimator object
        The estimator or pipeline to tune.
    space : dict or list of dict, optional
        Maps parameter names to lists, SciPy distributions or boxwise parameters. By default, the estimator's preset.
    preset : bool, default False
        Use the preset even though there is a `space`. That then replaces or adds parameters, and None drops one.
    baseline : bool or dict, optional
        True runs the estimator as it is first, on every fold, and starts the search near it. A dict changes some of
        its settings for that run. The default is True with a preset, and otherwise False.
    warm_start : search, dict, str or list, optional
        Earlier searches to learn from: a fitted search of any kind or its `cv_results_`, or any source that
        `boxwise.Study` takes. Inside `cross_val_score`, which clones this object, give `cv_results_` or a path.
    where : str, callable or list of them, optional
        Constraints between parameters: formulas such as `"a + b <= 1"`, or a function of a candidate that returns
        whether it may run.
    budget : float, str or datetime.timedelta, optional
        The time allowed for fitting, scoring and choosing, summed over jobs: seconds, or a duration such as `"10m"`.
        The final refit is extra.
    min_gain_per_cost : float, optional
        Stop when no candidate is expected to improve the score by this much per second.
    n_iter : int, optional
        The maximum number of candidates. It is 10 if neither `budget` nor `min_gain_per_cost` is given.
    scoring : str, callable, list or dict, optional
        As in `RandomizedSearchCV`. With several metrics, the search follows the one that `refit` names, or else the
        first.
    n_jobs : int, optional
        The number of folds to run in parallel.
    refit : bool, str or callable, default True
        Refit the best candidate on all the data. A callable sees only the results of finished candidates.
    cv : int, cross-validation generator or iterable, optional
        As in `RandomizedSearchCV`. The folds are drawn once, so every candidate sees the same ones.
        By default, a search with a preset and a short `budget` uses only some of the five folds.
    verbose : int, default 0
        Above 0, print each candidate's progress.
    pre_dispatch : int or str, default "2*n_jobs"
        The number of folds that joblib queues ahead.
    random_state : int or numpy.random.RandomState, optional
        The seed. With `budget` or `min_gain_per_cost`, the result also depends on measured times.
    error_score : float or "raise", default nan
        The score of a fold whose fit fails. That candidate runs no more folds, and ranks last.
    return_train_score : bool, default False
        Add training scores to `cv_results_`.
    param_distributions : dict or list of dict, optional
        `RandomizedSearchCV`'s name for `space`. Give only one of the two.

    Attributes
    ----------
    cv_results_ : dict
        As in `RandomizedSearchCV`, with a column `n_splits_run`. A dropped candidate has a mean score of NaN.
    best_estimator_ : estimator object
        As in `RandomizedSearchCV`. So are `best_params_`, `best_score_`, `best_index_`, `scorer_`, `n_splits_` and
        `refit_time_`.
    earlier_studies_ : list of EarlierStudy
        How far each source of `warm_start` was trusted.
    baseline_ : Baseline or None
        The baseline's score, the gain over it, and whether that is more than the noise. It is candidate 0.
    spent_ : float
        The seconds that were charged to the search.
    stop_reason_ : StopReason
        Why the search ended.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> import boxwise as bw
    >>> from boxwise.integrations.sklearn import BoxwiseSearchCV
    >>> search = BoxwiseSearchCV(SVC(), {"C": bw.Float(0.1, 100, log=True)}, n_iter=4, cv=3, random_state=0)
    >>> search = search.fit(*load_iris(return_X_y=True))
    >>> len(search.cv_results_["params"]), bool(search.best_score_ > 0.9)
    (4, True)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "space": "no_validation",
        "param_distributions": "no_validation",
        "preset": ["boolean"],
        "baseline": ["boolean", Mapping, None],
        "where": [str, list, tuple, callable, None],
        "warm_start": "no_validation",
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
        preset: bool = False,
        baseline: bool | Mapping[str, Any] | None = None,
        warm_start: Any = None,
        where: WhereLike | None = None,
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
        self.preset, self.baseline, self.where, self.random_state = preset, baseline, where, random_state
        self.warm_start = warm_start

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    @_fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, and refit the best candidate.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training data.
        y : array_like, optional
            The targets.
        **params : dict
            Passed to the estimator, the scorer and the splitter as in `RandomizedSearchCV`, such as `groups`.

        Returns
        -------
        BoxwiseSearchCV
            This object, fitted.

        Raises
        ------
        InputError
            If the space or the budget is invalid, the estimator has no preset, or `cv` gives no splits.
        ValueError
            If every fit fails.
        """
        if self.space is not None and self.param_distributions is not None:
            raise InputError("space and param_distributions are two names for one argument; give only one")
        scorers, _ = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        space, preset = self.param_distributions if self.space is None else self.space, None
        if self.preset or space is None:
            preset = preset_for(self.estimator, space, can_stop_early=not routed.estimator.fit)
            space = preset.space
        todays = self._baseline_settings(space, preset)
        distributions = Distributions(space, todays)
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

        fitter = FoldFitter(self.estimator, X, y, shared, preset)
        slower: Params | None = None

        def split(fold: int) -> dict[str, Any]:
            return {"train": splits[fold][0], "test": splits[fold][1], "split_progress": (fold, len(splits))}

        def candidate(trial: Trial, first_fold: FoldResult | None = None) -> Params:
            if todays is not None and trial.origin == BASELINE:
                return todays
            return fitter.with_rounds(distributions.candidate(trial.params), first_fold)

        def task(trial: Trial, fold: int, first_fold: FoldResult | None) -> Callable[[], FoldResult]:
            seconds = min(math.inf if trial.params == slower else _MAX_CANDIDATE_SHARE * budget, budget - study.spent)
            return fitter.task(candidate(trial, first_fold), split(fold), seconds / len(splits))

        def second_stage() -> bool:
            nonlocal slower
            study.configure(budget=f"{budget:.9f}s")
            slower = slower_leader(study, slowdown) if slowdown and len(study.history.trials) != n_iter else None
            return slower is not None and _try_to_enqueue(study, slower)

        def print_progress(trial: Trial) -> None:
            self._print_progress(trial, candidate(trial, folds.results[trial.number][0]))

        budget, timed = math.inf if self.budget is None else parse_budget(self.budget)[0], None
        if preset and todays is not None and self.cv is None and budget < math.inf:
            start = time.perf_counter()
            timed = fitter.task(todays, split(0), budget)(), time.perf_counter() - start
            splits = splits[: affordable_folds(budget, timed[1], len(splits[0][1]))]
        study = self._study(distributions, len(splits))
        for params in preset.starts if preset else []:
            _try_to_enqueue(study, params)
        if slowdown := preset.slowdown if preset and budget < math.inf else None:
            study.configure(budget=f"{SEARCH_SHARE * budget:.9f}s")
        has_limit = study.budget or self.min_gain_per_cost
        n_iter = self.n_iter or (None if has_limit else _DEFAULT_N_ITER)
        folds = FoldScheduler(
            study, task, self._score_of, n_iter, print_progress, lambda one: fitter.needs_rounds(candidate(one)), timed
        )
        folds.run(self.n_jobs, self.pre_dispatch, second_stage if slowdown else None)

        self.baseline_ = (baseline := study.baseline) and replace(baseline, params=dict(todays or {}))
        self.earlier_studies_ = study.earlier_studies
        self.n_splits_, self.spent_, self.stop_reason_ = len(splits), study.spent, study.stop_reason
        self.scorer_ = scorers._scorers if isinstance(scorers, _MultimetricScorer) else scorers
        self._store_results(folds, [candidate(trial, folds.results[trial.number][0]) for trial in study.trials])
        if self.refit:
            self._refit(X, y, routed.estimator.fit)
        return self

    def _baseline_settings(self, space: Any, preset: Preset | None) -> Params | None:
        is_wanted = preset is not None if self.baseline is None else isinstance(self.baseline, Mapping) or self.baseline
        if not is_wanted:
            return None
        dicts = space if isinstance(space, list | tuple) else [space]
        names = [name for one in dicts if isinstance(one, Mapping) for name in one]
        changes = dict(self.baseline) if isinstance(self.baseline, Mapping) else {}
        for name in changes.keys() - set(names):
            raise InputError(f"baseline names {name!r}, which is not in the space; {one_of(name, names)}")
        return current_settings(self.estimator, names) | changes

    def _study(self, distributions: Distributions, n_splits: int) -> Study:
        return Study(
            distributions.space,
            direction="maximize",
            budget=self.budget,
            min_gain_per_cost=self.min_gain_per_cost,
            steps=n_splits,
            baseline=distributions.baseline,
            where=adapted_where(self.where, distributions.adapters, distributions.candidate),
            warm_start=earlier_records(self.warm_start, distributions, self.refit),
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
        )

    def _metric(self, scores: Any) -> str:
        """The metric that the search follows: of several, the one that `refit` names, or else the first."""
        if not isinstance(scores, Mapping):
            return "score"
        self._check_refit_for_multimetric(scores)
        return self.refit if isinstance(self.refit, str) else str(next(iter(scores)))

    def _score_of(self, fold: FoldResult) -> float:
        scores = fold["test_scores"]
        return float(scores[self._metric(scores)] if isinstance(scores, Mapping) else scores)

    def _print_progress(self, trial: Trial, candidate: Params) -> None:
        if self.verbose:
            outcome = "failed" if trial.curve[-1] is None else f"has a mean of {trial.curve[-1]:.4g}"
            settings = format_params(candidate)
            print(f"Candidate {trial.number} {outcome} after {len(trial.curve)} of {trial.steps} folds: {settings}")

    def _store_results(self, folds: FoldScheduler, candidates: list[Params]) -> None:
        trials = folds.study.trials
        runs = [[fold for _, fold in sorted(folds.results[trial.number].items())] for trial in trials]
        every_fold = [fold for run in runs for fold in run]
        _warn_or_raise_about_fit_failures(every_fold, self.error_score)
        if callable(self.scoring):
            _insert_error_scores(every_fold, self.error_score)
        table = self.cv_results_ = tabulate(self._format_results, candidates, runs, self.n_splits_)
        self.multimetric_ = isinstance(every_fold[0]["test_scores"], dict)
        metric = self._metric(every_fold[0]["test_scores"])
        if finished := [trial.number for trial in trials if trial.state == State.COMPLETE]:
            rank_finished_first(table, finished)
        else:
            warnings.warn(
                "No candidate has a finite score on every fold; see why with error_score='raise'.", stacklevel=4
            )
        if self.refit or not self.multimetric_:
            eligible = finished or list(range(len(trials)))
            self.best_index_ = eligible[self._select_best_index(self.refit, metric, select_rows(table, eligible))]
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


def _try_to_enqueue(study: Study, params: Params) -> bool:
    """False if `where` rules the params out. The user did not ask for them, so that is no error."""
    try:
        study.enqueue(params)
    except InputError:
        return False
    return True
