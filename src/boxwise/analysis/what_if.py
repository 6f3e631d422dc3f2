"""The context that a decision would have under other settings. The study itself does not change."""

from copy import copy
from dataclasses import replace
from typing import Any

from boxwise.acquisition.candidates import CandidateSearch
from boxwise.acquisition.context import Context

_UNLIMITED = 1e200  # not None, because a timed study with no budget does not fit a cost model


def with_settings(context: Context, **settings: Any) -> Context:
    history = copy(context.history)
    history.settings = replace(history.settings, **settings)
    surrogates = replace(context.surrogates, history=history, memo_updates={})
    return Context(CandidateSearch(surrogates, context.search.effort, fantasize_pending=False))


def without_budget(context: Context) -> Context:
    """The context with an unlimited budget, and no fantasized results for pending trials."""
    return with_settings(context, budget=_UNLIMITED)
