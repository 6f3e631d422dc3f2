"""A study's settings as a policy or a stopping rule sees them in `validate`, where it can refuse them early."""

from dataclasses import dataclass

from boxwise.errors import InputError
from boxwise.history.events import Configured
from boxwise.spaces import Space


@dataclass(frozen=True)
class StudySpec:
    space: Space
    settings: Configured
    model: str
    model_is_joint: bool
    part_label: str  # the part being checked, as in "policy 'kg'"

    def refuse(self, problem: str) -> InputError:
        return InputError(f"{self.part_label} {problem}")

    def needs_joint_model(self) -> None:
        if not self.model_is_joint:
            raise self.refuse(f"needs covariances between points, which model {self.model!r} lacks; use model 'gp'")

    def needs_budget(self) -> None:
        if not self.settings.budget:
            raise self.refuse("needs a budget, but the study has none; set budget")
