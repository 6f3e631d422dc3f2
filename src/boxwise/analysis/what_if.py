"""What a decision would see under other settings. The study itself is left as it is."""

from copy import copy
from dataclasses import replace
from typing import Any

from boxwise.acquisition.candidates import CandidateSearch
from boxwise.acquisition.context import Context

_AMPLE = 1e200  # a budget and not None, since a timed study with no limit does not bother to learn its costs


def with_settings(context: Context, **settings: Any) -> Context:
    history = copy(context.history)
    history.settings = replace(history.settings, **settings)
    surrogates = replace(context.surrogates, history=history, memo_updates={})
    return Context(CandidateSearch(surrogates, context.search.effort, fantasize_pending=False))


def without_budget(context: Context) -> Context:
    """With no budget in the way, and real results only."""
    return with_settings(context, budget=_AMPLE)
