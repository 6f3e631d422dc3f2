"""Which value is meant when a program prints one name under several labels: `train loss`, `val loss`, `best loss`."""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from boxwise.programs.output import Pair, counter_in, pairs_in


class Kind(IntEnum):
    """What a value was measured on. A higher one is preferred."""

    REFERENCE = 0  # not a result of this run
    TRAINING = 1
    PLAIN = 2
    TEST = 3
    VALIDATION = 4


_WORDS = {
    Kind.REFERENCE: r"initial|baseline|previous|prev|target",
    Kind.TRAINING: r"train|training|trn",
    Kind.TEST: r"test|testing",
    Kind.VALIDATION: r"val|valid|validation|validating|dev|eval|evaluation|holdout|held-out|cv|cv_agg|oob",
}
_SPLITS = "|".join(words for kind, words in _WORDS.items() if kind != Kind.REFERENCE)
# A heading applies to the values after it, as in "Test set: ...", "[train] ..." or "val loss: 0.5 acc: 0.9".
_HEADING = re.compile(
    rf"""(?<![\w/-])({_SPLITS})(?: (?:set|data|epoch|step|results?|metrics|loss)\b|["']?(?:[\])]| ?[:|] | - )(?!\d))""",
    re.IGNORECASE,
)
_QUALIFIERS = re.compile(r"(?<![^\s:])[\[(]?((?:[A-Za-z][\w'@-]* ){1,3}) *$")
_BEST = {"best", "lowest", "highest"}
_PARTIAL = {"batch", "minibatch", "running", "smoothed"}
_PROGRESS_BAR = re.compile(r"\d\s*(?:\w+/s|s/\w+)[,\]]")
_MAX_LABELS = 50


class PrintedValue(NamedTuple):
    """One printed value of a name."""

    label: str  # the name with the words that qualify it
    text: str
    kind: Kind
    is_current: bool  # False for a best so far, or the value of one batch
    stands_alone: bool = False  # its line states a result, and is not part of a log of steps
    tied_with: str = ""  # another value on its line that fits equally well

    @property
    def rank(self) -> tuple[Kind, bool]:
        return self.kind, self.is_current


class PrintedValues:
    """The latest value under each label of one name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._latest: dict[str, PrintedValue] = {}

    def read(self, line: str) -> PrintedValue | None:
        """Record a line's values, and return the preferred one. If the line was redrawn, its last version counts."""
        for version in reversed(line.split("\r")):
            if self.name.lower() in version.lower() and (pairs := pairs_in(version, self.name)):
                break
        else:
            return None
        is_bar = bool(_PROGRESS_BAR.search(version))
        printed_values = [_labelled(pair, is_bar) for pair in pairs]
        best = _best_of_line(printed_values, self.name)
        if len(pairs) == 1 and not re.search(r"\d", pairs[0].before) and not counter_in(version):
            best = best._replace(stands_alone=True)
        latest = dict(self._latest)  # another thread reads it
        for printed_value in [*printed_values, best]:
            latest.pop(printed_value.label, None)
            latest[printed_value.label] = printed_value
        if len(latest) > _MAX_LABELS:
            del latest[min(latest.values(), key=lambda printed_value: printed_value.rank).label]
        self._latest = latest
        return best

    @property
    def chosen(self) -> PrintedValue | None:
        """The value to use: a final line with the plain name, or else the one measured on held-out data."""
        if not (printed_values := list(self._latest.values())):
            return None
        last = printed_values[-1]
        return last if last.stands_alone and last.rank == (Kind.PLAIN, True) else _last_of_highest_rank(printed_values)

    def replaces(self, preferred: "PrintedValues") -> bool:
        """Whether to use this stream because `preferred` has no value, or only a training or reference one."""
        mine, theirs = self.chosen, preferred.chosen
        return mine is not None and (theirs is None or theirs.kind < min(mine.kind, Kind.PLAIN))

    @property
    def unused_labels(self) -> list[str]:
        """The labels that differ from the chosen one in more than a word such as `final` or `INFO`."""
        chosen = self.chosen
        return [
            printed_value.label
            for printed_value in self._latest.values()
            if chosen
            and printed_value is not chosen
            and (printed_value.rank != chosen.rank or _are_different_metrics(printed_value, chosen))
        ]


def _labelled(pair: Pair, is_bar: bool) -> PrintedValue:
    words = qualifiers[1].split() if (qualifiers := _QUALIFIERS.search(pair.before)) else []
    lowered = {word.lower() for word in words}
    kinds = [_kind(word) for word in words]
    known = [n for n, word in enumerate(words) if kinds[n] != Kind.PLAIN or word.lower() in _BEST | _PARTIAL]
    label = " ".join([*words[known[0] if known else -1 :], pair.name])
    kinds += map(_kind, re.split(r"[ _/.-]", pair.name)[:-1])  # as in val_loss
    kind = min((kind for kind in kinds if kind != Kind.PLAIN), default=Kind.PLAIN)
    if kind == Kind.PLAIN and (headings := _HEADING.findall(pair.before)):
        kind, label = _kind(headings[-1]), f"{headings[-1]} ... {label}"
    is_partial = is_bar or bool(lowered & _PARTIAL)
    if kind == Kind.PLAIN and is_partial:
        kind = Kind.TRAINING
    label += " (in a progress bar)" if is_bar else ""
    return PrintedValue(label, pair.text, kind, not (is_partial or lowered & _BEST))


def _kind(word: str) -> Kind:
    stem = re.sub(r"(?:_?\d+)?(?:'s)?$", "", word.lower(), count=1)  # LightGBM prints "valid_0's l2"
    return next((kind for kind, words in _WORDS.items() if re.fullmatch(words, stem)), Kind.PLAIN)


def _best_of_line(printed_values: list[PrintedValue], name: str) -> PrintedValue:
    best = _last_of_highest_rank(printed_values)
    equals = [printed_value for printed_value in printed_values if printed_value.rank == best.rank]
    if bare := [printed_value for printed_value in equals if printed_value.label.lower() == name.lower()]:
        return bare[-1]
    ties = [other for other in equals if other.label != best.label]
    return best._replace(tied_with=f"{ties[0].label}={ties[0].text.rstrip(',')}") if ties else best


def _last_of_highest_rank(printed_values: Iterable[PrintedValue]) -> PrintedValue:
    return max(reversed(list(printed_values)), key=lambda printed_value: printed_value.rank)


def _are_different_metrics(one: PrintedValue, other: PrintedValue) -> bool:
    """Whether the labels name different metrics, as `top-1 accuracy` and `top-5 accuracy` do."""
    neutral = re.compile(r"(?:(?:final|last|epoch|info|debug|warning) )?\S+", re.IGNORECASE)
    return not (neutral.fullmatch(one.label) or neutral.fullmatch(other.label))
