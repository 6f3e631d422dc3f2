"""Gaussian processes: kernels, exact inference, hyperparameter fitting and the models built on them."""
