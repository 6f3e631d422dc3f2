"""Ready-made search spaces for common models, with cost hints. This module imports none of their libraries."""

from dataclasses import replace
from typing import Any

from boxwise.errors import InputError, one_of
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter
from boxwise.spaces.parameters import UNSET

__all__ = ["names", "space"]

_FOREST: dict[str, Parameter] = {
    "n_estimators": Int(16, 512, log=True, cheap=16, cost_power=1, default=100),
    "max_features": Float(0.05, 1, log=True, cost_power=0.7),
    "min_samples_leaf": Int(1, 64, log=True, cost_power=-0.2, default=1),
}
_SVM: dict[str, Parameter] = {
    "C": Float(0.01, 1000, log=True, cheap=1, cost_power=0.15, default=1),
    "gamma": Float(1e-5, 10, log=True, cost_power=0.05),
}
_LAYERS = [(16,), (32,), (64,), (100,), (128, 64), (256, 128), (512, 256)]

# Each `default` is the library's own, so a partial baseline is completed with those.
_SPACES: dict[str, dict[str, Parameter]] = {
    "lightgbm": {
        "n_estimators": Int(16, 4096, log=True, cheap=16, cost_power=1, default=100),
        "learning_rate": Float(0.015, 0.3, log=True, cost_power=0, default=0.1),
        "num_leaves": Int(4, 256, log=True, cheap=4, cost_power=0.5, default=31),
        "min_child_samples": Int(2, 128, log=True, cost_power=0, default=20),
        "colsample_bytree": Float(0.4, 1, cost_power=0.3, default=1),
        "subsample": Float(0.6, 1, cost_power=0, default=1),
        "subsample_freq": Choice([1]),  # without this, LightGBM ignores subsample
        "reg_lambda": Float(0.01, 100, log=True, cost_power=0, default=0),
    },
    "xgboost": {
        "n_estimators": Int(16, 4096, log=True, cheap=16, cost_power=1, default=100),
        "learning_rate": Float(0.015, 0.3, log=True, cost_power=0, default=0.3),
        "max_depth": Int(3, 10, log=True, cheap=3, cost_power=1, default=6),
        "min_child_weight": Float(0.1, 32, log=True, cost_power=-0.05, default=1),
        "colsample_bytree": Float(0.4, 1, cost_power=0.3, default=1),
        "subsample": Float(0.6, 1, cost_power=0, default=1),
        "reg_lambda": Float(0.01, 100, log=True, cost_power=0, default=1),
    },
    "hist_gradient_boosting": {
        "max_iter": Int(16, 2048, log=True, cheap=16, cost_power=0.9, default=100),
        "learning_rate": Float(0.015, 0.3, log=True, cost_power=0, default=0.1),
        "max_leaf_nodes": Int(4, 256, log=True, cheap=4, cost_power=0.6, default=31),
        "min_samples_leaf": Int(2, 128, log=True, cost_power=0, default=20),
        "max_features": Float(0.4, 1, cost_power=0, default=1),
        "l2_regularization": Float(0.01, 100, log=True, cost_power=0, default=0),
    },
    "random_forest": _FOREST,
    "extra_trees": _FOREST,
    "svm": _SVM,
    "svr": _SVM | {"epsilon": Float(0.001, 1, log=True, cost_power=-0.1, default=0.1)},
    "mlp": {
        "hidden_layer_sizes": Ordinal(_LAYERS, cheap=(16,), default=(100,)),
        "learning_rate_init": Float(1e-4, 0.03, log=True, cost_power=-0.2, default=1e-3),
        "alpha": Float(1e-6, 1, log=True, cost_power=0, default=1e-4),
        "batch_size": Int(16, 512, log=True, cost_power=-0.5, default=200),
        "activation": Choice(["relu", "tanh"], default="relu"),
    },
}


def names() -> list[str]:
    """Return the names of the presets.

    Returns
    -------
    list of str
        Each can be given to `space`.

    Examples
    --------
    >>> import boxwise as bw
    >>> bw.presets.names()[:2]
    ['lightgbm', 'xgboost']
    """
    return list(_SPACES)


def space(name: str, /, **changes: Any) -> dict[str, Parameter]:
    """Return a ready-made search space, with cost hints and the library's defaults.

    The parameters have the names that the model's scikit-learn class takes.

    Parameters
    ----------
    name : str
        `"lightgbm"`, `"xgboost"`, `"hist_gradient_boosting"`, `"random_forest"`, `"extra_trees"`, `"svm"`, `"svr"` or
        `"mlp"`.
    **changes
        By parameter: a `Float`, `Int`, `Ordinal` or `Choice` replaces it or adds it, None drops it, and any other value
        fixes it. A new range keeps the preset's `cost_power` and `default`, unless it has its own.

    Returns
    -------
    dict
        A new dict of parameters, which you may change.

    Raises
    ------
    InputError
        If there is no such preset, or it lacks a parameter that you drop.

    Examples
    --------
    >>> import boxwise as bw
    >>> space = bw.presets.space("svm", C=bw.Float(1, 100, log=True), gamma=None, kernel="linear")
    >>> space
    {'C': Float(1.0, 100.0, default=1.0, log=True, cost_power=0.15), 'kernel': Choice(['linear'])}
    >>> bw.Study(bw.presets.space("lightgbm")).ask().params["n_estimators"]
    16
    """
    if not isinstance(name, str) or name not in _SPACES:
        raise InputError(f"there is no preset {name!r:.60}; {one_of(name, _SPACES)}")
    parameters = dict(_SPACES[name])
    for key, change in changes.items():
        if change is None and key not in parameters:
            raise InputError(f"the preset {name!r} has no parameter {key!r} to drop; {one_of(key, parameters)}")
        if change is None:
            del parameters[key]
        elif isinstance(change, Parameter):
            parameters[key] = _with_hints(change, parameters.get(key))
        else:
            parameters[key] = Choice([change])
    return parameters


def _with_hints(new: Parameter, old: Parameter | None) -> Parameter:
    if not (isinstance(new, Float | Int) and isinstance(old, Float | Int) and type(new) is type(old)):
        return new
    cost_power = old.cost_power if new.cost_power is None and new.low > 0 else new.cost_power
    return replace(new, cost_power=cost_power, default=old.default if new.default is UNSET else new.default)
