"""Turning a printed value into a number that means the same in every trial of a study."""

import math
from contextlib import suppress
from pathlib import Path

from boxwise.errors import TrialError
from boxwise.execution.disk import read_json, write_json
from boxwise.execution.tasks import PossibleSetupError
from boxwise.programs.labels import Kind, Mention
from boxwise.programs.output import to_number, unit_of

_MULTIPLIERS = {"k", "m", "g"}  # as in 1.2k, where a bare number is in another unit


def comparable_number(name: str, mention: Mention, study_folder: Path, cost: float | None) -> float:
    """The first trial's label and unit are kept in `study_folder`, where every worker and later search finds them."""
    number = _plain_number(mention, cost)
    if not math.isfinite(number):
        return number
    file, unit = study_folder / "printed.json", unit_of(mention.text)
    known = read_json(file) or {}
    if name not in known:
        with suppress(OSError):  # a full disk must not cost the result
            write_json(file, known | {name: [mention.label, mention.kind, unit]})
        return number
    first_label, first_kind, first_unit = known[name]
    printed = f"the program printed {mention.label}={mention.text}"
    if unit != first_unit and ((unit and first_unit) or {unit, first_unit} & _MULTIPLIERS):
        earlier = f"in {first_unit}" if first_unit else "with no unit"
        raise TrialError(
            f"{printed}, but earlier trials printed {name} {earlier}; always print it {earlier}",
            cost,
            fatal=True,
        )
    if mention.kind < first_kind and (mention.kind != Kind.PLAIN or not mention.stands_alone):
        raise TrialError(f"{printed}, but not {first_label!r} as earlier trials did; print that in every run", cost)
    if mention.kind > first_kind and first_kind < Kind.PLAIN:
        raise TrialError(
            f"{printed}, but earlier trials printed only {first_label!r}, which cannot be compared with it; "
            "print it in every run, and start a new study",
            cost,
            fatal=True,
        )
    return number


def _plain_number(mention: Mention, cost: float | None) -> float:
    printed = f"{mention.label}={mention.text}"
    if mention.rival:
        raise PossibleSetupError(
            f"the program printed both {mention.rival} and {printed}; "
            f"give the full name of the one that you mean, as in {mention.label!r}",
            cost,
        )
    if (number := to_number(mention.text)) is None:
        raise PossibleSetupError(
            f"the program printed {printed}; print one plain number, with a decimal point and no thousands separator",
            cost,
        )
    return number
