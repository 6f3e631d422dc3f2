"""Numerical functions on arrays. Nothing here depends on a study."""
