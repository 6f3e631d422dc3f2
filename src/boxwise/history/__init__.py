"""A study's history: its events, and the trials and costs that they add up to."""
