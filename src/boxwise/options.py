"""The options of a policy, model or stopping rule: declared with their ranges, validated, and parsed from text."""

import math
from dataclasses import MISSING, dataclass, field, fields
from types import NoneType
from typing import Any, get_args

from boxwise.errors import InputError, any_of, one_of
from boxwise.values import finite_number, parse_number


def between(low: float, high: float, default: Any) -> Any:
    """A dataclass field for a number from `low` to `high`, both included."""
    limits = f">= {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    return field(default=default, metadata={"allows": lambda value: low <= value <= high, "limits": limits})


def positive(default: Any) -> Any:
    """A dataclass field for a number above 0."""
    return field(default=default, metadata={"allows": lambda value: value > 0, "limits": "above 0"})


def among(default: str, *others: str) -> Any:
    """A dataclass field for one of these strings."""
    return field(default=default, metadata={"choices": (default, *others)})


@dataclass(frozen=True)
class ValidatedOptions:
    """A frozen dataclass whose numbers, switches and choices are checked against their declarations."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, kinds = getattr(self, setting.name), get_args(setting.type) or (setting.type,)
            problem = f"{setting.name} of {type(self).__name__} is {value!r}"
            if value is None and NoneType in kinds:
                continue
            if "choices" in setting.metadata and value not in setting.metadata["choices"]:
                raise InputError(f"{problem}; {one_of(value, setting.metadata['choices'])}")
            if bool in kinds and not isinstance(value, bool):
                raise InputError(f"{problem}; give true or false")
            if kind := next((kind for kind in (float, int) if kind in kinds), None):
                number = finite_number(value)
                if (
                    number is None
                    or number != kind(number)
                    or not setting.metadata.get("allows", math.isfinite)(number)
                ):
                    wanted = "a number" if kind is float else "a whole number"
                    raise InputError(f"{problem}; give {wanted} {setting.metadata.get('limits', '')}".rstrip())
                object.__setattr__(self, setting.name, kind(number))


def build(role: str, text: str, named: dict[str, type]) -> Any:
    """Create the object described by `name` or `name:setting=value,setting=value`. `named` maps names to classes."""
    name, _, rest = (part.strip() for part in text.partition(":"))
    if (kind := named.get(name.lower().replace("_", "-"))) is None:
        # List every name: the closest spelling may be a different method, such as `eipu` for `ei`.
        raise InputError(f"{role} is {name!r}; {any_of(named)}")
    declared = {setting.name: setting for setting in fields(kind)}
    given: dict[str, Any] = {}
    for pair in filter(None, rest.replace(":", ",").split(",")):
        key, _, value = (part.strip() for part in pair.lower().partition("="))
        if (key := key.replace("-", "_")) not in declared:
            remedy = f"write {name}:SETTING=VALUE and {one_of(key, declared)}" if declared else "it has none"
            raise InputError(f"{name} has no setting {key!r}; {remedy}")
        if key in given:
            raise InputError(f"{role} is {text!r}, which gives {key} twice; keep one")
        number = parse_number(value)
        given[key] = {"true": True, "false": False, "none": None}.get(value, value if number is None else number)
    for key, setting in declared.items():
        if key not in given and setting.default is MISSING:
            raise InputError(f"{role} is {text!r}, which needs a setting; write {name}:{key}=...")
    return kind(**given)
