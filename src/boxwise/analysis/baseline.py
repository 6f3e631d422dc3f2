"""How much the best result gains over the baseline, and whether that is more than the noise."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from boxwise.acquisition.gain import MIN_RESULTS
from boxwise.formatting import Line
from boxwise.history.front import best_without_loss
from boxwise.history.history import History
from boxwise.history.trials import UNFINISHED, State, Trial, copy_trial
from boxwise.maths.threads import one_blas_thread
from boxwise.models.gp.noise_average import NoiseAverage
from boxwise.models.gp.objective import GP
from boxwise.surrogates.fitted import fit_objective
from boxwise.surrogates.observations import Observations
from boxwise.values import Params, format_params, to_builtin

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Baseline:
    """A study's baseline, and what the search has gained over it. `Study.baseline` returns it.

    `str(baseline)` says the same in one sentence.

    Attributes
    ----------
    params : dict
        The settings, with any that were left out filled in.
    trial : Trial or None
        The trial that ran them. None until it starts.
    value : float or None
        Its result, or the mean if they ran more than once. None until there is one.
    gain : float or None
        How much better the best result is, so it is positive in either direction. It is 0 if the baseline is the best,
        and may be negative if the baseline breaks a constraint. With several objectives, it is the gain in the first,
        among results that are no worse in the others.
    probability : float or None
        The probability that the best params are really better than the baseline, and not just lucky.
    exceeds_noise : bool or None
        True if `probability` is at least 95%, False if noise could explain the gain, and None if there are too few
        results to tell.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, baseline={"x": 0.9}, seed=0)
    >>> _ = study.tell(study.ask(), 0.75, stderr=0.01)
    >>> _ = study.tell(study.ask(), 0.5, stderr=0.01)
    >>> print(study.baseline)
    0.75 in trial 0; the best is 0.25 better (33%), which is more than the noise
    """

    params: Params
    trial: Trial | None = field(default=None, repr=False)
    value: float | None = None
    gain: float | None = None
    probability: float | None = None
    exceeds_noise: bool | None = None

    def __str__(self) -> str:
        return self.describe(f"trial {self.trial.number}" if self.trial else "")

    def describe(self, name: str) -> str:
        """Return the sentence, with your own name for the baseline's trial.

        Parameters
        ----------
        name : str
            What to call the trial.

        Returns
        -------
        str
            The baseline's result and the gain over it.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, baseline={"x": 0.9})
        >>> _ = study.tell(study.ask(), 0.75)
        >>> study.baseline.describe("run A")
        '0.75 in run A; nothing has beaten it'
        """
        if self.trial is None:
            return "it has not run yet"
        if self.value is None:
            state = "has not finished" if self.trial.state in UNFINISHED else self.trial.state.value
            return f"{name} {state}, so there is nothing to compare with"
        text = f"{self.value:.6g} in {name}" + ("" if self.trial.feasible else ", which does not meet the constraints")
        if not self.gain:
            return text + ("; nothing has beaten it" if self.gain == 0 else "")
        share = f" ({float(f'{100 * abs(self.gain / self.value):.2g}'):g}%)" if self.value else ""
        text += f"; the best is {abs(self.gain):.3g} {'better' if self.gain > 0 else 'worse'}{share}"
        verdicts = {
            True: ", which is more than the noise",
            False: ", which may be noise",
            None: "; it is too early to tell that from noise",
        }
        return text + verdicts[self.exceeds_noise] * (self.gain > 0)


def compare_to_baseline(observations: Observations) -> Baseline | None:
    """None if the study has no baseline."""
    history = observations.history
    if history.settings.baseline is None:
        return None
    params = to_builtin(history.space.restore(history.settings.baseline))
    runs = [history.trials[number] for number in history.baseline_trials]
    results = [run for run in runs if run.value is not None]
    if not results:
        started = [run for run in runs if run.state != State.LOST]
        return Baseline(params, copy_trial(started[-1]) if started else None)
    trial, value, best = (
        copy_trial(results[0]),
        fmean(run.value or 0.0 for run in results),
        best_without_loss(history, results[0]),
    )
    if best is None:
        return Baseline(params, trial, value, 0.0 if history.is_eligible(trial) else None)
    if best.number in history.baseline_trials:
        return Baseline(params, trial, value, 0.0)
    if (gain := history.score(best) - history.sign * value) <= 0:
        return Baseline(params, trial, value, gain + 0.0)
    return Baseline(params, trial, value, gain, *_against_noise(observations, best, trial, gain))


def _against_noise(observations: Observations, best: Trial, baseline: Trial, gain: float) -> tuple[float, bool | None]:
    """The best of many noisy results is partly luck, so its gain is judged by the posterior, which takes that out."""
    history = observations.history
    with one_blas_thread():
        average: NoiseAverage = fit_objective(GP(), history, observations).noise_average  # type: ignore[attr-defined]
        if average.is_deterministic:
            return 1.0, True
        features = observations.features
        probability = float(average.probability_better(features[[best.number]], features[baseline.number])[0])
        # A few results fit a smooth function whatever their noise, so they would pass for a real gain.
        knows_noise = average.data.stderrs is not None or len(average.data.values) >= MIN_RESULTS
        if probability >= _CONFIDENCE and knows_noise:
            return probability, True
        return probability, False if average.is_noisy and probability < _CONFIDENCE else None


def baseline_lines(history: History, baseline: Baseline | None) -> list[Line]:
    if baseline is None:
        return []
    text, condition = str(baseline), []
    if history.has_several_objectives and baseline.trial and baseline.value is not None:
        (first, _), *others = baseline.trial.values.items()
        limits = " and ".join(f"{name} {value:.6g}" for name, value in others if value is not None)
        text, condition = f"{first} {text}", [("", f"among results that are no worse than its {limits}")] * bool(limits)
    return [("Baseline", text), *condition, *[("", format_params(baseline.params))] * (baseline.gain != 0)]


def baseline_json(baseline: Baseline | None) -> dict[str, Any] | None:
    if baseline is None:
        return None
    fields = {name: value for name, value in vars(baseline).items() if name != "trial"}
    finite = {name: None for name, value in fields.items() if isinstance(value, float) and not math.isfinite(value)}
    return {"number": baseline.trial and baseline.trial.number, **fields, **finite, "text": str(baseline)}
