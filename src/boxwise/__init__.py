"""Cost-aware Bayesian optimization: tune within a budget, and stop when it no longer pays."""

import lazy_loader

# The public names are listed in __init__.pyi. They load on first use, so `boxwise --help` needs no SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
