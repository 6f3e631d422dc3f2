"""Track which one-time purchases are paid, and so what a trial with known costs will be charged."""

import numpy as np

from boxwise.history.history import History
from boxwise.history.trials import State, Trial
from boxwise.maths.numerics import Indices
from boxwise.surrogates.costs import KnownCosts


def has_bought(trial: Trial) -> bool:
    """A trial is charged for its purchases when it is first told."""
    return bool(trial.curve) or trial.state not in (State.PENDING, State.LOST)


def granted_share(trial: Trial) -> float:
    """The share of a full run that the trial's current steps make up."""
    return ((trial.until or trial.steps) - trial.step) / trial.steps if trial.steps else 1.0


class PurchaseLedger:
    """The trials that use each item, updated one trial at a time."""

    def __init__(self, history: History, costs: KnownCosts) -> None:
        self.history, self.costs, self._changes_read = history, costs, 0
        self._uses: dict[int, tuple[Indices, tuple[bool, bool]]] = {}
        # For each item: how many trials will use it, and how many have paid. The last row stands for no item.
        self._users = np.zeros((len(costs.purchases or []) + 1, 2), dtype=np.intp)

    def for_new_trial(self) -> KnownCosts:
        """Costs for a new trial, which can rely on what pending trials will buy."""
        return self._costs_after(0)

    def for_result(self) -> KnownCosts:
        """Costs for a result: the first result that uses an item pays for it."""
        return self._costs_after(1)

    def unreserved_cost(self) -> float:
        """What pending trials will cost beyond their `expected_cost`, if that relied on a lost trial's purchase."""
        pending = [self.history.trials[number] for number in self.history.pending]
        if not self.costs.purchases or not pending:
            return 0.0
        params, costs = [dict(trial.params) for trial in pending], self.for_result()
        due = costs.running_cost(params) @ [granted_share(trial) for trial in pending] + costs.joint_purchase_cost(
            params
        )
        return max(float(due) - sum(trial.expected_cost or 0.0 for trial in pending), 0.0)

    def _costs_after(self, column: int) -> KnownCosts:
        if not self.costs.purchases:
            return self.costs
        trials = [self.history.trials[number] for number in set(self.history.changes[self._changes_read :])]
        for trial, items in zip(trials, self.costs.purchases_needed([trial.params for trial in trials]), strict=True):
            if earlier := self._uses.get(trial.number):
                self._users[earlier[0]] -= earlier[1]
            self._uses[trial.number] = items, (counts := (trial.state != State.LOST, has_bought(trial)))
            self._users[items] += counts
        self._changes_read = len(self.history.changes)
        return self.costs.with_purchased(np.flatnonzero(self._users[:, column]))
