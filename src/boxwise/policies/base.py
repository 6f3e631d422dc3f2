"""The interface of a policy."""

from typing import NamedTuple, Protocol

from boxwise.acquisition.context import Context
from boxwise.history.trials import StopReason
from boxwise.maths.numerics import Array


class Proposal(NamedTuple):
    """A policy's choice of a new trial.

    Attributes
    ----------
    point : numpy.ndarray
        An allowed point, such as a row of `context.candidates.points` or `context.maximize(score).point`.
    origin : str, optional
        What chose the point, such as "design". It becomes `Trial.origin`. The default is the policy's name.
    until : int, optional
        In a study with steps, the step at which the run pauses. By default it runs to its end.

    Examples
    --------
    >>> import boxwise as bw
    >>> class Largest:
    ...     def propose(self, context):
    ...         points = context.candidates.points[context.candidates.allowed]
    ...         return bw.policies.Proposal(points[points[:, 0].argmax()], origin="largest")
    >>> trial = bw.Study({"n": bw.Int(1, 5)}, policy=Largest()).ask()
    >>> trial.params, trial.origin
    ({'n': 5}, 'largest')
    """

    point: Array
    origin: str | None = None
    until: int | None = None


class Resumption(NamedTuple):
    """A policy's choice to resume a paused run. Its `advance` method returns it.

    Attributes
    ----------
    number : int
        The number of the paused trial.
    until : int
        The step at which the run pauses again, or ends.

    Examples
    --------
    >>> import boxwise as bw
    >>> class OneStepAtATime:
    ...     def propose(self, context):
    ...         return bw.policies.Random().propose(context)._replace(until=1)
    ...
    ...     def advance(self, context):
    ...         for number in context.history.paused:
    ...             return bw.policies.Resumption(number, context.history.trials[number].step + 1)
    ...         return self.propose(context)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, steps=4, policy=OneStepAtATime(), seed=0)
    >>> _ = study.tell(study.ask(), [0.5], cost=1)
    >>> trial = study.ask()
    >>> trial.number, trial.until
    (0, 2)
    """

    number: int
    until: int


class Policy(Protocol):
    """The interface of a policy: any object with a `propose(context)` method.

    To use a model, it is easier to subclass `FormulaPolicy`, `ScoredPolicy` or `ModelPolicy`. Take random numbers from
    `context.rng(purpose)`, and keep state with `context.remember` and `context.recall`. Then a reopened study makes
    the same choices.

    These methods are optional:

    - `validate(setup)` runs when the study is created. It raises `setup.refuse(problem)` for unusable settings.
    - `advance(context)` lets the policy pause runs. In a study with steps it is called instead of `propose`. It returns
      a `Proposal`, a `Resumption`, or None if nothing can run.
    - `extend(context, number)` is called for a run that cannot be resumed later. It returns the step up to which
      the run should continue now, or None to drop it.

    Examples
    --------
    >>> import boxwise as bw
    >>> class Cheapest:
    ...     def propose(self, context):
    ...         allowed = context.candidates.allowed
    ...         costs = context.candidates.cost.median[allowed]
    ...         return bw.policies.Proposal(context.candidates.points[allowed][costs.argmin()])
    >>> bw.Study({"n": bw.Int(1, 5)}, cost=lambda p: 10 - p["n"], policy=Cheapest()).ask().params
    {'n': 5}
    """

    def propose(self, context: Context) -> Proposal | StopReason:
        """Return an allowed point, or a reason to stop. At least one of `context.candidates` is allowed."""
