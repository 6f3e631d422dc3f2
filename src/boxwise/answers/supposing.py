"""What a decision would see under other settings. The study itself is left as it is."""

from copy import copy
from dataclasses import replace
from typing import Any

from boxwise.context import Context

_AMPLE = 1e200  # a budget and not None, since a timed study with no limit does not bother to learn its costs


def supposing(context: Context, **settings: Any) -> Context:
    history = copy(context.history)
    history.settings = replace(history.settings, **settings)
    return Context(replace(context.beliefs, history=history, remembered={}, signals={}), context.breadth, False)


def unlimited(context: Context) -> Context:
    """With no budget in the way, and real results only."""
    return supposing(context, budget=_AMPLE)
