"""`Study`, and the functions that create one.

`Study` documents the API and delegates. One `ask` goes from study.py to ask.py, then to decide.py and the policy. One
`tell` goes from study.py to tell.py, then to tell_events.py. Both end by appending events to the journal.
"""

from boxwise.study.shortcuts import load, maximize, minimize
from boxwise.study.study import Study

__all__ = ["Study", "load", "maximize", "minimize"]
