"""The study that users hold."""

from boxwise.study.study import Study, load, maximize, minimize

__all__ = ["Study", "load", "maximize", "minimize"]
