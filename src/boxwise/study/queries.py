"""The questions to a study that need its models. Nothing here writes."""

import math
from collections.abc import Iterable
from contextlib import suppress

from boxwise.analysis.advice import Advice, advise
from boxwise.analysis.baseline import Baseline, compare_to_baseline
from boxwise.analysis.earlier_studies import EarlierStudy, rate_earlier_studies
from boxwise.analysis.estimate import Estimate, estimate
from boxwise.analysis.forecast import Forecast, forecasts
from boxwise.analysis.recommendation import recommendation, recommended_compromise
from boxwise.analysis.summary import summary_text
from boxwise.analysis.what_if import without_budget
from boxwise.errors import InputError
from boxwise.history.front import best_trial
from boxwise.history.trials import Recommendation
from boxwise.maths.threads import one_blas_thread
from boxwise.policies import Grid, Random, Sobol
from boxwise.study.registry import MissingPartError
from boxwise.study.settings import Budget
from boxwise.study.state import StudyState
from boxwise.surrogates.fitted import fit_objective
from boxwise.values import finite_number, parse_budget, whole_number


def recommend(state: StudyState) -> Recommendation | None:
    with state.lock, one_blas_thread():
        history = state.history
        if (best := best_trial(history)) is None:
            return None
        observations = state.observations()
        try:
            model = state.parts()["model"]
        except MissingPartError:
            return None
        posteriors = [fit_objective(model, history, observations, False, one) for one in range(len(history.objectives))]
        if history.has_several_objectives:
            return recommended_compromise(observations, posteriors, best)
        return recommendation(observations, posteriors[0], best)


def get_baseline(state: StudyState) -> Baseline | None:
    with state.lock:
        return None if state.history.settings.baseline is None else compare_to_baseline(state.observations())


def rate_paused_trials(state: StudyState) -> dict[int, float]:
    # It fits the model that the next ask will reuse, so its time is overhead too.
    with state.lock, state.stopwatch, state.context() as context:
        paused = context.runs.paused
        return dict(zip(paused.numbers.tolist(), (paused.mean + paused.sd).tolist(), strict=True))


def get_advice(state: StudyState) -> Advice:
    with state.context() as context:
        return advise(context, state.parts().with_default_parts().rule)


def get_earlier_studies(state: StudyState) -> list[EarlierStudy]:
    with state.context() as context:
        return rate_earlier_studies(context)


def summarize(state: StudyState) -> str:
    return summary_text(
        state.history, recommend(state), get_advice(state), get_baseline(state), get_earlier_studies(state)
    )


def forecast_gains(state: StudyState, extra_budgets: Iterable[Budget], limit: float | None) -> list[Forecast] | None:
    if isinstance(extra_budgets, str) or not isinstance(extra_budgets, Iterable):
        raise InputError(f"extra_budgets is {extra_budgets!r}; give a list of amounts, or call forecast()")
    if limit is not None and finite_number(limit) is None and limit not in (math.inf, -math.inf):
        raise InputError(f"limit is {limit!r}; give the best value that is possible, or math.inf if there is none")
    extras = [_parse_extra_budget(extra) for extra in extra_budgets]
    with state.context() as context:
        return forecasts(without_budget(context), extras, None if limit is None else float(limit))


def estimate_cost(state: StudyState, n_trials: int, workers: int) -> Estimate | None:
    if not whole_number("workers", workers):
        raise InputError("workers is 0; give the number of trials that run at once, 1 or more")
    with state.context() as context:
        samples_evenly = isinstance(state.parts().with_default_parts()["policy"], Random | Sobol | Grid)
        return estimate(without_budget(context), whole_number("n_trials", n_trials), int(workers), samples_evenly)


def _parse_extra_budget(extra: Budget) -> float:
    if finite_number(extra) == 0:
        return 0.0
    with suppress(InputError):
        if (size := parse_budget(extra)[0]) < math.inf:
            return size
    raise InputError(f"the extra budget is {extra!r}; give a finite number >= 0, or a duration such as '90s' or '2h'")
