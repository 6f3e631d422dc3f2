"""The errors of a study's trials, grouped by their text."""

from collections import defaultdict
from typing import NamedTuple

from boxwise.formatting import shortened
from boxwise.report.view import View
from boxwise.values import count_of

_MAX_GROUPS = 10
_MAX_HEADING = 160


class ErrorGroup(NamedTuple):
    heading: str
    text: str
    numbers: list[int]


class Failures(NamedTuple):
    sentence: str
    groups: list[ErrorGroup]


def failures(view: View) -> Failures:
    """The most frequent errors. Among equally frequent ones, the earliest, so that the list is steady while live."""
    numbers = defaultdict[str, list[int]](list)
    for trial in view.trials:
        if trial.error:
            numbers[trial.error].append(trial.number)
    frequent = sorted(numbers, key=lambda text: -len(numbers[text]))[:_MAX_GROUPS]
    sentence = f"{count_of(sum(map(len, numbers.values())), 'trial')} ended with an error."
    if len(numbers) > len(frequent):
        sentence += f" These are {len(frequent)} of the {len(numbers):,} different ones; the table has them all."
    groups = [ErrorGroup(shortened(" ".join(text.split()), _MAX_HEADING), text, numbers[text]) for text in frequent]
    return Failures(sentence, groups)
