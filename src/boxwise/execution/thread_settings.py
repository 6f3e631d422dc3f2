"""Settings that libraries keep for each thread. A script makes them once, at its top, and means them for every run."""

import sys
from collections.abc import Callable
from functools import partial


def copy_thread_settings() -> list[Callable[[], object]]:
    """Functions that give another thread this thread's settings."""
    setters: list[Callable[[], object]] = []
    if sklearn := sys.modules.get("sklearn"):
        setters.append(partial(sklearn.set_config, **sklearn.get_config()))
    if xgboost := sys.modules.get("xgboost"):
        setters.append(partial(xgboost.set_config, **xgboost.get_config()))
    if keras := sys.modules.get("keras"):
        setters.append(partial(keras.mixed_precision.set_global_policy, keras.mixed_precision.global_policy()))
    if torch := sys.modules.get("torch"):
        if torch.cuda.is_initialized():
            setters.append(partial(torch.cuda.set_device, torch.cuda.current_device()))
        if (device := torch.get_default_device()).type != "cpu":  # setting any device slows every call of PyTorch
            setters.append(partial(torch.set_default_device, device))
    return setters
