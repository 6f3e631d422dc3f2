"""Whether a decision is still valid after the events that other processes logged while it was computed."""

from collections.abc import Sequence

from boxwise.history.events import Enqueued, Event, Finished, Noted, Released, Resumed, Started, Stepped
from boxwise.history.history import History
from boxwise.history.trials import State
from boxwise.values import typed_value_key


class PendingDecision:
    """New results do not invalidate a decision: its trial could equally have started just before them."""

    def __init__(self, events: Sequence[Event], history: History) -> None:
        self._events, self._available = events, history.available

    def is_still_valid(self, missed: Sequence[Event], history: History) -> bool:
        if not missed:
            return True
        match self._events:
            case [Started() | Resumed() as grant]:
                needed = min(grant.expected_cost or 0.0, self._available)
                is_affordable = history.remaining > 0 and history.available >= needed
                return is_affordable and all(_is_harmless(event, grant, history) for event in missed)
        return False  # any new event can reverse a decision to stop


def _is_harmless(event: Event, grant: Started | Resumed, history: History) -> bool:
    if isinstance(grant, Resumed) and getattr(event, "number", None) == grant.number:
        return isinstance(event, Noted)
    match event:
        case Noted() | Stepped() | Released() | Enqueued():
            return True
        case Started(origin="added") | Finished():
            undoes_purchase = isinstance(event, Finished) and event.state == State.LOST and history.settings.purchases
            return not (undoes_purchase or (isinstance(grant, Started) and _has_same_point(event, grant, history)))
    return False  # another worker's choice, made from the same history, is probably very close to this one


def _has_same_point(event: Started | Finished, grant: Started, history: History) -> bool:
    """This can happen if a result was added, told with other params, or told after its trial was marked lost."""
    ran = history.trials[event.number] if isinstance(event, Finished) else event
    if grant.row is not None:
        return ran.row == grant.row
    return all(typed_value_key(ran.params.get(name)) == typed_value_key(value) for name, value in grant.params.items())
