"""A study's parts (policy, stopping rule, model and cost model): their names, storage and compatibility."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from boxwise import models, policies, stopping
from boxwise.acquisition.compatibility import StudySpec
from boxwise.errors import InputError
from boxwise.history.events import Configured
from boxwise.options import build
from boxwise.spaces import Space
from boxwise.stopping.base import leaf_rules

REGISTRY: dict[str, dict[str, type]] = {
    "policy": {
        "pbgi": policies.PBGI,
        "pbgi-fixed": policies.PBGIFixed,
        "pbgi-decay": policies.PBGIDecay,
        "logei": policies.LogEI,
        "pi": policies.PI,
        "ucb": policies.UCB,
        "thompson": policies.Thompson,
        "kg": policies.KnowledgeGradient,
        "mes": policies.MES,
        "pes": policies.PES,
        "multistep-ei": policies.MultiStepEI,
        "budgeted-multistep-ei": policies.BudgetedMultiStepEI,
        "eipu": policies.EIPerCost,
        "alpha-ei": policies.AlphaEI,
        "ei-cool": policies.EICool,
        "contextual-ei": policies.ContextualEI,
        "ids": policies.IDS,
        "cost-ids": policies.CostIDS,
        "mf-mes": policies.MultiFidelityMES,
        "boca": policies.BOCA,
        "logehvi": policies.LogEHVI,
        "parego": policies.ParEGO,
        "random": policies.Random,
        "sobol": policies.Sobol,
        "grid": policies.Grid,
        "asha": policies.ASHA,
    },
    "stopping": {
        "gittins": stopping.Gittins,
        "gittins-published": stopping.PublishedGittins,
        "ucb-lcb": stopping.UCBLCB,
        "logeipc-med": stopping.LogEIPCMedian,
        "srgap-med": stopping.SRGapMedian,
        "prb": stopping.PRB,
        "gss": stopping.GSS,
        "convergence": stopping.Convergence,
        "target": stopping.Target,
    },
    "model": {"gp": models.GP, "forest": models.Forest, "ensemble": models.Ensemble},
    "cost_model": {"log-gp": models.LogCostGP, "linear": models.LinearCost},
}

_DEFAULT = {"policy": policies.PBGI(), "stopping": None, "model": models.GP(), "cost_model": models.LogCostGP()}
_REQUIRED_METHOD = {"policy": "propose", "stopping": "check", "model": "fit", "cost_model": "fit"}
_COMBINATIONS = {"AnyOf": stopping.AnyOf, "AllOf": stopping.AllOf}


def resolve(role: str, given: Any) -> Any:
    """The part for a name, or the user's object once it is checked. A list of stopping rules means any of them."""
    if isinstance(given, str):
        return build(role, given, REGISTRY[role])
    if role == "stopping" and isinstance(given, list | tuple):
        return stopping.AnyOf(*(resolve(role, rule) for rule in given)) if given else None
    if isinstance(given, type) or not hasattr(given, _REQUIRED_METHOD[role]):
        raise InputError(f"{role} is {given!r}; give a name, or an instance with a {_REQUIRED_METHOD[role]}() method")
    for other, kinds in REGISTRY.items():
        if other != role and type(given) in kinds.values():
            raise InputError(f"{role} is {given!r}, which is a {other}; pass it as {other}=")
    return given


def name_of(role: str, part: Any) -> str:
    return next((name for name, kind in REGISTRY[role].items() if type(part) is kind), type(part).__name__)


def to_json(role: str, part: Any) -> dict[str, Any] | None:
    """Code is never stored. If a part is a custom class or holds a function, only its name is kept."""
    if part is None:
        return None
    if type(part) in _COMBINATIONS.values():
        return {"name": type(part).__name__, "rules": [to_json(role, rule) for rule in part.rules]}
    is_data = type(part) in REGISTRY[role].values() and not any(map(callable, vars(part).values()))
    return {"name": name_of(role, part), "settings": asdict(part) if is_data else None}


class MissingPartError(InputError):
    """A stored study names a part that this process has not been given."""


def _from_json(role: str, stored: dict[str, Any]) -> Any:
    name = stored["name"]
    if "rules" in stored:
        return _COMBINATIONS[name](*(_from_json(role, rule) for rule in stored["rules"]))
    if stored["settings"] is None or name not in REGISTRY[role]:
        raise MissingPartError(f"this study's {role} is {name}, whose code is not stored; pass it again as {role}=")
    return REGISTRY[role][name](**stored["settings"])


@dataclass(frozen=True)
class Parts:
    """A study's parts by role: the object given to this process, or else the stored one, or else the default."""

    settings: Configured
    given: dict[str, Any]

    def __getitem__(self, role: str) -> Any:
        stored = self.settings.parts.get(role)
        return self.given[role] if role in self.given else _from_json(role, stored) if stored else _DEFAULT[role]

    def with_default_parts(self) -> "Parts":
        """With the default in place of each part whose code is missing."""
        given = dict(self.given)
        for role in REGISTRY:
            try:
                self[role]
            except MissingPartError:
                given[role] = _DEFAULT[role]
        return replace(self, given=given)

    @property
    def rule(self) -> stopping.StoppingRule | None:
        """The stopping rule. The Gittins rule is added if `min_gain_per_cost` is set and no rule uses it."""
        rule: stopping.StoppingRule | None = self["stopping"]
        uses_price = rule is not None and any(getattr(leaf, "uses_price", False) for leaf in leaf_rules(rule))
        if uses_price or not self.settings.min_gain_per_cost:
            return rule
        return stopping.Gittins() if rule is None else stopping.AnyOf(rule, stopping.Gittins())

    def validate(self, space: Space) -> None:
        try:
            model, policy, rule = self["model"], self["policy"], self.rule
        except MissingPartError:
            return  # the study can be read but not run, and this is checked again once the part is given
        spec = StudySpec(space, self.settings, name_of("model", model), getattr(model, "joint", False), "")
        for role, part in [("policy", policy), *(("stopping", leaf) for leaf in (leaf_rules(rule) if rule else []))]:
            part_spec = replace(spec, part_label=f"{role} {name_of(role, part)!r}")
            if self.settings.fidelity and not getattr(part, "uses_fidelity", False):
                remedy = "use policy 'mf-mes' or 'boca'" if role == "policy" else "use a budget or a target"
                raise part_spec.refuse(f"does not support fidelity; {remedy}, or remove fidelity")
            if self.settings.other_objectives and not getattr(part, "several_objectives", False):
                able = [name for name, kind in REGISTRY[role].items() if getattr(kind, "several_objectives", False)]
                own = "" if type(part) in REGISTRY[role].values() else ", or give your class several_objectives = True"
                raise part_spec.refuse(f"does not support several objectives; use one of {', '.join(able)}{own}")
            if hasattr(part, "validate"):
                part.validate(part_spec)
        if self.settings.cost_is_known and ("cost_model" in self.settings.parts or self.settings.cost_prior):
            raise InputError(
                "cost is known, so cost_model and cost_prior would go unused; remove either cost or those settings"
            )
