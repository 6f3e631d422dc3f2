"""The preset for an estimator. Estimators are recognized by name, so that no library is imported."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from boxwise import presets
from boxwise.errors import InputError, one_of
from boxwise.integrations.sklearn.early_stopping import EARLY_STOPPING, ROUNDS
from boxwise.integrations.sklearn.slow_run import LOWER_RATE, MORE_TREES, Slowdown
from boxwise.spaces import Choice, Float, Int, Parameter
from boxwise.spaces.parameters import UNSET
from boxwise.values import Params

_KINDS = {
    "lightgbm": "LGBM",
    "xgboost": "XGB",
    "hist_gradient_boosting": "HistGradientBoosting",
    "random_forest": "RandomForest",
    "extra_trees": "ExtraTrees",
    "mlp": "MLP",
}
_PRESET_OF: dict[str, str | None] = {
    **{prefix + role: name for name, prefix in _KINDS.items() for role in ("Classifier", "Regressor")},
    **{"SVC": "svm", "LinearSVC": "svm", "SVR": "svr", "LinearSVR": "svr"},
    **{"XGBRFClassifier": None, "XGBRFRegressor": None},  # subclasses that are forests, and not boosting
}
# A setting, its value, and the preset's parameters that then have no effect or are refused
_UNUSED = [
    ("kernel", "linear", ["gamma"]),
    ("kernel", "precomputed", ["gamma"]),
    ("solver", "lbfgs", ["learning_rate_init", "batch_size"]),
    ("boosting_type", "goss", ["subsample", "subsample_freq"]),
    ("data_sample_strategy", "goss", ["subsample", "subsample_freq"]),
    ("booster", "gblinear", ["max_depth", "min_child_weight", "colsample_bytree", "subsample"]),
]
# LightGBM's own names, which win over those of its scikit-learn classes
_ALIASES = {
    "num_iterations": "n_estimators",
    "min_data_in_leaf": "min_child_samples",
    "feature_fraction": "colsample_bytree",
    "bagging_fraction": "subsample",
    "bagging_freq": "subsample_freq",
    "lambda_l2": "reg_lambda",
}
_MAX_RATE = 0.2  # with early stopping: above it, scores are too noisy to rank the other settings
_TREE_SIZES = {"num_leaves", "max_depth", "colsample_bytree"}  # smaller trees need more rounds, so they save no time
# XGBoost scores better in the same time if it grows trees as LightGBM does.
_LEAF_WISE: dict[str, Parameter] = {
    "grow_policy": Choice(["lossguide"]),
    "max_depth": Choice([0]),
    "max_leaves": Int(4, 256, log=True, cost_power=0),
}
# The first candidates after the baseline: many small trees, larger trees, and strong regularization for noisy data.
_SHARED = ("learning_rate", "colsample_bytree", "subsample", "reg_lambda")
_STARTS: dict[str, tuple[tuple[str, ...], list[tuple[float, ...]]]] = {
    "lightgbm": (
        ("num_leaves", "min_child_samples", *_SHARED),
        [(12, 5, 0.15, 0.9, 1.0, 1.0), (48, 5, 0.12, 0.7, 1.0, 3.0), (6, 20, 0.15, 0.5, 1.0, 5.0)],
    ),
    "xgboost": (
        ("max_leaves", "max_depth", "min_child_weight", *_SHARED),
        [(12, 4, 1.0, 0.15, 0.8, 1.0, 1.0), (48, 7, 3.0, 0.12, 0.7, 1.0, 3.0), (6, 3, 5.0, 0.15, 0.5, 1.0, 5.0)],
    ),
}
_FORESTS = ("random_forest", "extra_trees")
_FOREST_STARTS = (("n_estimators", "max_features", "min_samples_leaf"), [(24, 0.6, 1), (24, 0.35, 5), (24, 0.6, 25)])


class Preset(NamedTuple):
    """Parameters have their full names, such as `model__num_leaves` in a pipeline."""

    name: str
    space: dict[str, Any]
    starts: list[Params]
    quiet: Params  # settings that silence the library during the search
    slowdown: Slowdown | None


def preset_for(estimator: Any, changes: Any, can_stop_early: bool) -> Preset:
    """`changes` replace or add parameters, and None drops one."""
    if not isinstance(changes := {} if changes is None else changes, Mapping):
        raise InputError(f"space is {changes!r:.60}; with preset=True, give one dict of the parameters to change")
    prefix, model = final_step(estimator)
    name, settings = _preset_name(model), model.get_params()
    unused = {
        one
        for key, value, names in _UNUSED
        if isinstance(settings.get(key), str) and settings[key] == value
        for one in names
    }
    unused |= {one for alias, one in _ALIASES.items() if alias in settings}
    space = {key: one for key, one in presets.space(name).items() if key in settings and key not in unused}
    boosts_plainly = settings.get("boosting_type", settings.get("booster")) in (None, "gbdt", "goss", "gbtree")
    stops_early = (
        can_stop_early
        and name in _STARTS
        and boosts_plainly
        and ROUNDS in space
        and prefix + ROUNDS not in changes
        and (estimator is model or (type(estimator) is Pipeline and estimator[-1] is model))
    )
    if stops_early:
        rate = space["learning_rate"]
        assert isinstance(rate, Float)
        space |= {ROUNDS: Choice([EARLY_STOPPING]), "learning_rate": replace(rate, high=_MAX_RATE, cost_power=-0.9)}
        for key in space.keys() & _TREE_SIZES:
            size = space[key]
            assert isinstance(size, Float | Int)
            space[key] = replace(size, cheap=None, cost_power=0)
        is_depth_wise = settings.get("grow_policy") == "depthwise" or settings.get("tree_method") == "exact"
        if name == "xgboost" and not is_depth_wise and not any(prefix + key in changes for key in _LEAF_WISE):
            space |= _LEAF_WISE
    full: dict[str, Any] = {prefix + key: one for key, one in space.items()}
    for key in changes.keys() - estimator.get_params().keys():
        if prefix and key in settings:
            raise InputError(f"space names {key!r}, which the pipeline does not have; write {prefix + key!r}")
        if changes[key] is None:
            raise InputError(f"space drops {key!r}, which the estimator does not have; {one_of(key, full)}")
    full = {key: one for key, one in (full | dict(changes)).items() if one is not None}
    keys, rows = _STARTS[name] if stops_early else _FOREST_STARTS if name in _FORESTS else ((), [])
    starts = [
        {
            prefix + key: value
            for key, value in zip(keys, row, strict=True)
            if key in space and space[key].contains(value) and prefix + key not in changes
        }
        for row in rows
    ]
    is_talkative = name == "lightgbm" and not settings.keys() & {"verbose", "verbosity"}
    slowdown = LOWER_RATE if stops_early else MORE_TREES if name in _FORESTS else None
    if slowdown:  # a parameter that the user changed is left to the search
        slowdown = None if prefix + slowdown.name in changes else slowdown._replace(name=prefix + slowdown.name)
    return Preset(name, full, starts, {prefix + "verbose": -1} if is_talkative else {}, slowdown)


def current_settings(estimator: Any, names: list[str]) -> Params:
    """The estimator's value of each parameter. XGBoost's None, which means its default, becomes that value."""
    settings, (prefix, model) = estimator.get_params(), final_step(estimator)
    if any(kind.__name__ == "XGBModel" for kind in type(model).__mro__) and "XGBRF" not in type(model).__name__:
        defaults: dict[str, Parameter] = presets.space("xgboost")
        for key in (key for key in defaults if settings[prefix + key] is None and defaults[key].default is not UNSET):
            settings[prefix + key] = defaults[key].default
    return {key: settings[key] for key in names if key in settings}


def final_step(estimator: Any) -> tuple[str, Any]:
    """The model at the end of any pipelines, and the prefix of its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        step, estimator = estimator.steps[-1]
        prefix += f"{step}__"
    return prefix, estimator


def _preset_name(model: Any) -> str:
    name = next((_PRESET_OF[kind.__name__] for kind in type(model).__mro__ if kind.__name__ in _PRESET_OF), None)
    if name is None:
        raise InputError(
            f"there is no preset for {type(model).__name__}; give a space, such as "
            f"{{'alpha': bw.Float(0.01, 100, log=True)}}. There are presets for {', '.join(presets.names())}, "
            "also as the last step of a Pipeline"
        )
    return name
