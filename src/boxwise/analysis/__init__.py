"""Summaries, forecasts, estimates and advice about a study."""
