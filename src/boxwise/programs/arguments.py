"""The placeholders of a program's command. Values go into its arguments directly, so no shell ever reads them."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from boxwise.errors import InputError
from boxwise.values import Params

PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")
FLAG = re.compile(r"--?[A-Za-z][\w.-]*")

_IS_ON = {"true": True, "on": True, "yes": True, "1": True, "false": False, "off": False, "no": False, "0": False}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def fill_text(text: str, values: Mapping[str, Any]) -> str:
    return PLACEHOLDER.sub(lambda match: as_text(values.get(match[1], match[0])), text)


def are_flags(values: Iterable[Any]) -> bool:
    """Whether a parameter's values are themselves flags, as in `--augment` or nothing."""
    given = [value for value in values if value != ""]
    return bool(given) and all(isinstance(value, str) and FLAG.match(value) for value in given)


class CommandLine:
    """Besides `{name}` in any word, a whole word may be `{--name}`, a flag, or `{name...}`, the items of a list.

    `listed` has each parameter's values, or none for a range.
    """

    def __init__(self, words: list[str], listed: Mapping[str, list[Any]]) -> None:
        self.words, self._listed = words, listed
        self._switches, self._lists = dict[str, str](), dict[str, str]()  # the parameter, by word
        by_flag = {name.replace("_", "-"): name for name in listed}
        for word in words:
            for inner in (inner for inner in PLACEHOLDER.findall(word) if inner not in listed):
                is_flag = FLAG.fullmatch(inner) and (inner.startswith("--") or word == f"{{{inner}}}")  # not f"{-x}"
                if is_flag and (name := by_flag.get(inner.lstrip("-").replace("_", "-"))):
                    self._check_switch(word, name)
                    self._switches[word] = name
                elif inner.endswith("...") and inner[:-3] in listed:
                    self._lists[word] = inner[:-3]
                else:
                    continue
                if word != f"{{{inner}}}":
                    raise InputError(f"the command has {word!r}; make {{{inner}}} an argument of its own")

    @property
    def names(self) -> set[str]:
        """What its placeholders name, whether that is a parameter or not."""
        return {name for word in self.words for name in self._names_in(word)}

    def fill(self, values: Params, keep: Collection[str] = ()) -> list[str]:
        """An inactive parameter drops its argument, and the flag before a bare one. Those in `keep` stay unfilled."""
        arguments: list[str] = []
        for before, word in zip(["", *self.words], self.words, strict=False):
            names = self._names_in(word)
            is_bare = bool(PLACEHOLDER.fullmatch(word))
            is_flag = is_bare and (word in self._switches or are_flags(self._listed.get(names[0], ())))
            if any(name in self._listed and name not in values and name not in keep for name in names):
                if is_bare and not is_flag and FLAG.fullmatch(before):
                    arguments.pop()
            elif is_bare and names[0] not in values:
                arguments.append(word)
            elif word in self._switches:
                arguments += [word[1:-1]] if _is_on(values[names[0]]) else []
            elif word in self._lists:
                items = values[names[0]]
                arguments += map(as_text, items if isinstance(items, list | tuple) else [items])
            elif (text := fill_text(word, values)) or not is_flag:
                arguments.append(text)
        return arguments

    def switch_hint(self, error: str, params: Params) -> str:
        """The remedy if the error shows that the program's parser refused a value after an on/off flag."""
        for flag, word in zip(self.words, self.words[1:], strict=False):
            name = word[1:-1]
            is_two_way = self._listed.get(name) and None not in map(_is_on, self._listed[name])
            if is_two_way and name in params and FLAG.fullmatch(flag):
                value = re.escape(as_text(params[name]))
                if re.search(rf"(unrecognized|unexpected extra) arguments?:? .*(?<![\w.]){value}(?![\w.])", error):
                    is_named_alike = flag.lstrip("-").replace("-", "_") == name.replace("-", "_")
                    rename = "" if is_named_alike else f", and name the parameter {flag.lstrip('-')}"
                    return f"if {flag} takes no value, write {{{flag}}} in place of {flag} {word}{rename}"
        return ""

    def _names_in(self, word: str) -> list[str]:
        name = self._switches.get(word) or self._lists.get(word)
        return [name] if name else PLACEHOLDER.findall(word)

    def _check_switch(self, word: str, name: str) -> None:
        if not self._listed[name] or None in map(_is_on, self._listed[name]):
            raise InputError(f"{word} is an on/off flag, but {name} has other values; write --param {name}=true,false")


def _is_on(value: Any) -> bool | None:
    return _IS_ON.get(as_text(value).lower())
