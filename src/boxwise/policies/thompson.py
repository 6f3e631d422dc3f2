"""Thompson sampling."""

from dataclasses import dataclass

from boxwise.acquisition.context import Context
from boxwise.acquisition.scores import AcquisitionFunction, Outlook
from boxwise.maths.numerics import Scores
from boxwise.policies.model_based import ScoredPolicy


@dataclass(frozen=True)
class Thompson(ScoredPolicy):
    """Draw one function from the posterior, and choose its maximizer. Its name is `"thompson"`.

    With the GP, the function is a sum of 1,024 Fourier features, corrected by the data. Cost is ignored.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.Thompson()
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    def score(self, context: Context) -> AcquisitionFunction:
        path = context.objective.paths(context.rng("thompson"), 1)

        def sampled_value(outlook: Outlook) -> Scores:
            values, gradient = path(outlook.features, outlook.gradient)
            return Scores(values[:, 0], gradient)

        return sampled_value
