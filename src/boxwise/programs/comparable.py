"""Turning a printed value into a number that means the same in every trial of a study."""

import math
from contextlib import suppress
from pathlib import Path

from boxwise.errors import TrialError
from boxwise.execution.disk import read_json, write_json
from boxwise.execution.tasks import PossibleSetupError
from boxwise.programs.labels import Kind, PrintedValue
from boxwise.programs.output import to_number, unit_of

_MULTIPLIERS = {"k", "m", "g"}  # as in 1.2k, where a bare number is in another unit


def comparable_number(name: str, printed_value: PrintedValue, study_folder: Path, cost: float | None) -> float:
    """Parse the value, and check that its label and unit match the first trial's.

    Those are stored in `study_folder`, so that every worker and later search sees them.
    """
    number = _plain_number(printed_value, cost)
    if not math.isfinite(number):
        return number
    file, unit = study_folder / "printed.json", unit_of(printed_value.text)
    known = read_json(file) or {}
    if name not in known:
        with suppress(OSError):  # a full disk must not lose the result
            write_json(file, known | {name: [printed_value.label, printed_value.kind, unit]})
        return number
    first_label, first_kind, first_unit = known[name]
    printed = f"the program printed {printed_value.label}={printed_value.text}"
    if unit != first_unit and ((unit and first_unit) or {unit, first_unit} & _MULTIPLIERS):
        earlier = f"in {first_unit}" if first_unit else "with no unit"
        raise TrialError(
            f"{printed}, but earlier trials printed {name} {earlier}; always print it {earlier}",
            cost,
            fatal=True,
        )
    if printed_value.kind < first_kind and (printed_value.kind != Kind.PLAIN or not printed_value.stands_alone):
        raise TrialError(f"{printed}, but not {first_label!r} as earlier trials did; print that in every run", cost)
    if printed_value.kind > first_kind and first_kind < Kind.PLAIN:
        raise TrialError(
            f"{printed}, but earlier trials printed only {first_label!r}, which cannot be compared with it; "
            "print it in every run, and start a new study",
            cost,
            fatal=True,
        )
    return number


def _plain_number(printed_value: PrintedValue, cost: float | None) -> float:
    printed = f"{printed_value.label}={printed_value.text}"
    if printed_value.tied_with:
        raise PossibleSetupError(
            f"the program printed both {printed_value.tied_with} and {printed}; "
            f"give the full name of the one that you mean, as in {printed_value.label!r}",
            cost,
        )
    if (number := to_number(printed_value.text)) is None:
        raise PossibleSetupError(
            f"the program printed {printed}; print one plain number, with a decimal point and no thousands separator",
            cost,
        )
    return number
