"""The view of one decision that policies and stopping rules are given."""

from dataclasses import dataclass, is_dataclass, replace
from typing import Any, cast

import numpy as np

from boxwise.acquisition.candidates import THOROUGH_EFFORT, CandidateSearch, feasibility_threshold
from boxwise.acquisition.improvement import Improvement
from boxwise.acquisition.optimize import Optimum
from boxwise.acquisition.scores import AcquisitionFunction, Outlook
from boxwise.history.history import History
from boxwise.maths.numerics import Array, round_mantissa
from boxwise.models.base import JointPosterior, Posterior
from boxwise.spaces import Space
from boxwise.surrogates.costs import Costs
from boxwise.surrogates.fitted import Surrogates
from boxwise.surrogates.observations import Observations
from boxwise.surrogates.request import AskRequest
from boxwise.surrogates.runs import RunSurrogates


@dataclass(frozen=True)
class Context:
    """What a policy or a stopping rule sees when it makes one decision.

    The study builds it. It is a thin view: the models are in `surrogates`, and the candidates are in `search`. Each
    model is fitted on first use. Scores are in the model's units, where larger is always better. Log costs are
    relative to `costs.unit`.

    Parameters
    ----------
    search : CandidateSearch
        The fitted surrogates, and the options of the search for candidates.

    Examples
    --------
    >>> import boxwise as bw
    >>> class FirstAllowed:
    ...     def propose(self, context):
    ...         candidates = context.candidates
    ...         return bw.policies.Proposal(candidates.points[candidates.allowed][0])
    >>> bw.Study({"n": bw.Int(1, 3)}, policy=FirstAllowed()).ask().params
    {'n': 1}
    """

    search: CandidateSearch

    # The study

    @property
    def history(self) -> History:
        """The study's trials, settings and spend. Do not change it."""
        return self.surrogates.history

    @property
    def space(self) -> Space:
        """The search space, with the values given to `ask(fixed=...)` held."""
        return self.surrogates.space

    @property
    def observations(self) -> Observations:
        """The trials as arrays of features, scores and costs."""
        return self.surrogates.observations

    @property
    def request(self) -> AskRequest:
        """What the caller of `ask` is able to run."""
        return self.surrogates.request

    @property
    def is_multistage(self) -> bool:
        """Whether the study has steps and a policy that can pause runs."""
        return self.surrogates.is_multistage

    @property
    def available(self) -> float:
        """The most that the next trial may cost, in the user's unit. Infinite without a budget."""
        return self.surrogates.reservation.available

    @property
    def dimensions(self) -> int:
        return self.space.layout.dimensions

    @property
    def n_model_trials(self) -> int:
        """The number of results that the policy chose after its initial design."""
        return self.history.n_model_trials

    # The surrogates

    @property
    def surrogates(self) -> Surrogates:
        """All the models of this decision."""
        return self.search.surrogates

    @property
    def has_model(self) -> bool:
        """Whether two results differ. Until then, `objective` cannot be fitted."""
        return self.surrogates.has_model

    @property
    def objective(self) -> Posterior:
        """The objective's posterior. `objective.best` is the score to beat.

        For a policy under `ask(fixed=...)`, that is the best predicted score with those values.
        """
        return self.search.objective

    @property
    def joint(self) -> JointPosterior:
        """The objective's posterior with covariances, for parts whose `validate` calls `needs_joint_model`."""
        return cast(JointPosterior, self.objective)

    @property
    def costs(self) -> Costs:
        """The known or learned cost of a trial."""
        return self.surrogates.costs

    @property
    def runs(self) -> RunSurrogates:
        """In a study with steps, the models of learning curves and of their costs."""
        return self.search.runs

    @property
    def improvement(self) -> Improvement:
        """What a trial may gain: a better value, or with several objectives more hypervolume."""
        return self.search.improvement

    @property
    def log_ei(self) -> AcquisitionFunction:
        """The log of expected improvement, as an acquisition function. With several objectives, of hypervolume."""
        return self.improvement.log_expected()

    def log_rate(self, rate: float | None) -> float:
        """Convert a gain per cost from the user's units to a log in the model's. None and 0 give minus infinity."""
        if not rate:
            return -np.inf
        return float(np.log(round_mantissa(np.clip(rate * self.costs.unit / self.improvement.unit, 1e-300, 1e100))))

    # The search

    @property
    def candidates(self) -> Outlook:
        """The points at which every search of this decision starts, with the predictions for them."""
        return self.search.candidates

    def outlook(self, points: Array, gradient: bool = False) -> Outlook:
        """Predict the objective, the cost and the feasibility of `points`, with gradients if asked."""
        return self.search.outlook(points, gradient)

    def maximize(self, score: AcquisitionFunction, affordable: bool = True) -> Optimum:
        """Find the untried point with the highest `score`, as `(point, value)`.

        With `affordable`, only points that the budget can pay for count. The value is minus infinity if there is none.
        """
        return self.search.maximize(score, affordable)

    def with_search(self, **changes: Any) -> "Context":
        """The same decision with other fields of `CandidateSearch`. The fitted models are shared."""
        return replace(self, search=replace(self.search, **changes))

    def with_candidates(self, *points: Array) -> "Context":
        """The same decision with more candidates."""
        return self.with_search(points=np.vstack([self.candidates.points, *points]))

    def thorough(self) -> "Context":
        """The same decision with a much wider search."""
        return self.with_search(effort=THOROUGH_EFFORT, points=None)

    def likely_feasible(self) -> "Context":
        """The same decision without the points that are likely to fail or to break a constraint."""
        if self.surrogates.feasibility is None:
            return self
        log_feasibility = self.candidates.log_feasibility.values[self.candidates.allowed]
        return self.with_search(min_log_feasibility=feasibility_threshold(log_feasibility))

    def without_fantasies(self) -> "Context":
        """The same decision on real results alone, with nothing assumed about pending trials."""
        return self.with_search(fantasize_pending=False, avoid_probed=False) if self.history.pending else self

    # Randomness and state that survive a restart

    def rng(self, purpose: str) -> np.random.Generator:
        """A random generator that depends only on the seed, the trial number and the text `purpose`."""
        return self.surrogates.rng(purpose)

    def remember(self, owner: object, state: Any) -> None:
        """Keep the JSON value `state` for later decisions. It is stored with the trial that this decision starts."""
        self.surrogates.memo_updates[_memo_key(owner)] = state

    def recall(self, owner: object, default: Any = None) -> Any:
        """Return what `owner` gave to `remember` in an earlier decision, or else `default`."""
        return self.history.memos.get(_memo_key(owner), default)


def _memo_key(owner: object) -> str:
    """The same in every process: a dataclass's repr holds its settings, but a plain object's holds its address."""
    if isinstance(owner, tuple):
        return " ".join(map(_memo_key, owner))
    return repr(owner) if isinstance(owner, str) or is_dataclass(owner) else type(owner).__name__
