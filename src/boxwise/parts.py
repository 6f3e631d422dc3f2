"""The table of named parts, and how a study's choice of parts is stored."""

from dataclasses import asdict, dataclass
from typing import Any

from boxwise import models, policies, stopping
from boxwise.errors import InputError, one_of
from boxwise.events import Configured

# In each role the first entry is the default.
NAMED: dict[str, dict[str, type]] = {
    "policy": {
        "pbgi": policies.PBGI,
        "logei": policies.LogEI,
        "eipu": policies.EIPerCost,
        "random": policies.Random,
    },
    "stopping": {"gittins": stopping.Gittins},
    "model": {"gp": models.GP},
    "cost_model": {"log-gp": models.LogCostGP},
}

_METHOD = {"policy": "propose", "stopping": "check", "model": "fit", "cost_model": "fit"}


@dataclass(frozen=True)
class Parts:
    """Each part as it was given to this process, or else as stored, or else the default."""

    stored: dict[str, Any]
    given: dict[str, Any]

    def has(self, role: str) -> bool:
        return role in self.given or role not in self.stored or self.stored[role]["settings"] is not None

    def __getitem__(self, role: str) -> Any:
        if role in self.given:
            return self.given[role]
        if role not in self.stored:
            return next(iter(NAMED[role].values()))()
        name = self.stored[role]["name"]
        if not self.has(role) or name not in NAMED[role]:
            raise InputError(f"this study's {role} is {name}, which is not built in; pass it again as {role}=")
        return NAMED[role][name](**self.stored[role]["settings"])


def resolve(role: str, given: Any) -> Any:
    """The part for a name, or the user's object once it is checked."""
    if isinstance(given, str):
        if given.lower() not in NAMED[role]:
            raise InputError(f"{role} is {given!r}; {one_of(given, NAMED[role])}")
        return NAMED[role][given.lower()]()
    if isinstance(given, type) or not hasattr(given, _METHOD[role]):
        raise InputError(f"{role} is {given!r}; give a name, or an instance with a {_METHOD[role]}() method")
    return given


def name_of(role: str, part: Any) -> str:
    return next((name for name, kind in NAMED[role].items() if type(part) is kind), type(part).__qualname__)


def to_json(role: str, part: Any) -> dict[str, Any]:
    """Code is never stored, so of a user's own part only the name is kept."""
    built_in = type(part) in NAMED[role].values()
    return {"name": name_of(role, part), "settings": asdict(part) if built_in else None}


def check_together(settings: Configured) -> None:
    if settings.parts.get("stopping", {}).get("name") == "gittins" and not settings.min_gain_per_cost:
        raise InputError("stopping is 'gittins', which needs min_gain_per_cost; say what a unit of cost is worth")
