"""Formulas on arrays, which know nothing of studies."""
