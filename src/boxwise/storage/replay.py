"""Rebuilding a history from a log of events, in the latest of the log's search spaces."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from boxwise.errors import InputError
from boxwise.history.events import Configured, Created, Enqueued, Event, Finished, Reshaped, Resumed, Started
from boxwise.history.history import History
from boxwise.spaces import Pool, Space, space_from_json, tree_from_json
from boxwise.spaces.parameters import UNSET
from boxwise.spaces.translation import SpaceTranslation, to_runnable
from boxwise.values import Params, typed_value_key, value_key


class Replay:
    """`events` is a whole log. `space` saves building its latest space again."""

    def __init__(self, events: Sequence[Event], space: Space | None = None) -> None:
        shapes = {place: event for place, event in enumerate(events) if isinstance(event, Created | Reshaped)}
        created, last = shapes[0], max(shapes)
        assert isinstance(created, Created)
        self.history = History(space or space_from_json(shapes[last].space), created.direction)
        self._is_reshaped = last > 0
        self._keeps_results = isinstance(latest := shapes[last], Reshaped) and latest.keeps_results
        self._spaces = [tree_from_json(shape.space).parameters for shape in shapes.values()]
        self.defaults = {  # the latest that was given for each parameter
            name: parameter.default
            for parameters in self._spaces
            for name, parameter in parameters.items()
            if parameter.default is not UNSET
        }
        prices = [event.cost_column for event in events[:last] if isinstance(event, Configured)] or [None]
        for start, end in zip(shapes, list(shapes)[1:], strict=False):
            translate = SpaceTranslation(shapes[start].space, self.history.space, self.defaults, prices[-1])
            for event in events[start:end]:
                self.apply(self._translated(event, translate))
        self.history.stop_reason = None
        for event in events[last:]:
            self.apply(event)

    def apply(self, event: Event) -> None:
        history = self.history
        waiting = len(history.queue)
        if isinstance(event, Finished) and event.params is not None and event.number in history.left_out:
            self._update_left_out(event.number, event.params, event.row)  # its params are corrected
        history.apply(event)
        if self._is_reshaped and len(history.queue) > waiting and not isinstance(event, Enqueued):
            # A lost trial has gone back to the front of the queue, and may be from an earlier space.
            returned = slice(len(history.queue) - waiting)
            points = [to_runnable(history.space, one.params, one.row) for one in history.queue[returned]]
            history.queue[returned] = [Enqueued(*point) for point in points if point]

    def _translated(self, event: Event, translate: SpaceTranslation) -> Event:
        """Memos are dropped, since they describe other features."""
        space = self.history.space
        match event:
            case Started():
                params, row = translate(event.params, event.row)
                self._update_left_out(len(self.history.trials), params, row)
                if event.origin == "enqueued":
                    self._dequeue(params, row)
                return replace(event, params=params, row=row, memos={})
            case Resumed():
                return replace(event, memos={})
            case Finished() if event.params is not None:
                params, row = translate(event.params, event.row)
                self._update_left_out(event.number, params, row)
                return replace(event, params=params, row=row)
            case Enqueued():
                point = to_runnable(space, *translate(event.params, event.row))
                return Enqueued(*point) if point else self.history.settings  # which changes nothing
            case Configured():
                purchases = [bought for bought in event.purchases or [] if _is_available(space, *bought[:2])]
                prior = [[translate(params, None).params, cost] for params, cost in event.cost_prior or []]
                if event.baseline is not None:
                    params, row = translate(event.baseline, event.baseline_row)
                    event = replace(event, baseline=params, baseline_row=row)
                return replace(event, purchases=purchases or None, cost_prior=prior or None)
        return event

    def _update_left_out(self, number: int, params: Params, row: int | None) -> None:
        """Leave a trial out if a later space dropped its row, or one of its values that an earlier space allowed.

        A value that no space allowed, such as the default of a new parameter, is not one that the user has ruled out.
        """
        space = self.history.space
        if isinstance(space, Pool):
            is_left_out = row is None and not self._keeps_results
        else:
            is_left_out = any(
                name in earlier and earlier[name].contains(params[name])
                for name, parameter in space.parameters.items()
                if name in params and not parameter.contains(params[name])
                for earlier in self._spaces
            )
        (self.history.left_out.add if is_left_out else self.history.left_out.discard)(number)

    def _dequeue(self, params: Params, row: int | None) -> None:
        """A history finds a trial in its queue by equal params, but the queue holds what would run now."""
        point = to_runnable(self.history.space, params, row)
        if point and typed_value_key(point.params) != typed_value_key(params):
            with suppress(ValueError):
                self.history.queue.remove(Enqueued(*point))


def _is_available(space: Space, name: str, value: Any) -> bool:
    if not isinstance(space, Pool):
        return name in space.parameters and space.parameters[name].contains(value)
    with suppress(InputError):
        return value_key(value) in map(value_key, space.column(name))
    return False
