"""The user's own config file, with a trial's values in it."""

import re
import secrets
import stat
from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from boxwise.errors import InputError, one_of
from boxwise.programs.arguments import PLACEHOLDER, as_text
from boxwise.programs.config_formats import FORMATS, dotted, named

MAX_TEMPLATE_BYTES = 1_000_000


class Template:
    """A parameter fills its `{name}` placeholders. If none is a whole value, it also fills the key of its name.

    `built_in` names further placeholders, which never fill a key.
    """

    def __init__(self, path: Path, names: Collection[str], built_in: Collection[str] = ()) -> None:
        self.path = path
        if (kind := FORMATS.get(path.suffix.lower())) is None:
            raise InputError(f"the template is {path}; give a file whose name ends with {', '.join(FORMATS)}")
        # Before parsing, each placeholder becomes a long number, which is valid anywhere in all the formats.
        stem = str(10**13 + secrets.randbelow(9 * 10**13))
        marks = {name: f"{stem}{place:04}" for place, name in enumerate([*names, *built_in])}
        self._marks, self._any_mark = {mark: name for name, mark in marks.items()}, re.compile(rf"{stem}\d{{4}}")
        text = PLACEHOLDER.sub(lambda match: marks.get(match[1], match[0]), self._read())
        self.mode = stat.S_IMODE(path.stat().st_mode)
        try:
            self._document = kind(text)
        except (ValueError, RecursionError) as error:
            problem = self._unmarked(" ".join(str(error).split()))
            raise InputError(f"{path} is not valid {path.suffix[1:].upper()}: {problem}; correct it") from None
        entries = self._document.entries
        self._texts = {n: one.text for n, one in enumerate(entries) if one.text and self._any_mark.search(one.text)}
        self._whole = {n: self._marks[text] for n, text in self._texts.items() if text in self._marks}
        unplaced = [name for name in names if name not in self._whole.values()]
        self._keys = {position: name for name in unplaced if (position := self._key_of(name)) is not None}
        self._check_places()

    @property
    def names(self) -> set[str]:
        """The parameters and built-in placeholders that it uses."""
        marks = {mark for text in self._texts.values() for mark in self._any_mark.findall(text)}
        return {*self._keys.values(), *(self._marks[mark] for mark in marks)}

    @property
    def nested_keys(self) -> dict[str, str]:
        """The key that each parameter fills, where that is not simply its name."""
        keys = {name: dotted(self._document.entries[position].path) for position, name in self._keys.items()}
        return {name: key for name, key in keys.items() if key != name}

    def is_section(self, name: str) -> bool:
        """Whether the parameter fills a key that has keys of its own."""
        entries = self._document.entries
        paths = {entries[position].path for position, one in self._keys.items() if one == name}
        return any(one.path[:-1] in paths and isinstance(one.path[-1], str) for one in entries if one.path)

    def current_values(self, besides: Collection[str]) -> dict[str, Any]:
        """What the file has in the keys that the parameters fill."""
        values: dict[str, Any] = {}
        for position, name in self._keys.items():
            try:
                values |= {} if name in besides else {name: self._document.value(position)}
            except ValueError as error:
                raise InputError(f"cannot read {name} from {self.path}: {error}; give it in the baseline") from None
        return values

    def remedy(self, name: str) -> str:
        """For a parameter that it does not use."""
        paths = [entry.path for entry in self._document.entries if entry.path]
        close = one_of(name, dict.fromkeys([*(str(path[-1]) for path in paths), *map(dotted, paths)]))
        fix = f"{self.path.name} has no key {name} and no {{{name}}}"
        return f"{fix}; {close if close.startswith('did you') else 'add one of them'}"

    def fill(self, values: Mapping[str, Any]) -> str:
        """An inactive parameter leaves its key as it is. In a placeholder it is null, or nothing inside text."""
        changes = {
            position: values.get(self._whole[position])
            if position in self._whole
            else self._any_mark.sub(lambda match: as_text(values.get(self._marks[match[0]], "")), text)
            for position, text in self._texts.items()
        }
        changes |= {position: values[name] for position, name in self._keys.items() if name in values}
        try:
            return self._unmarked(self._document.render(changes))  # those in comments
        except ValueError as error:
            raise InputError(f"cannot fill {self.path}: {error}; change the value, or use YAML or JSON") from None

    def _read(self) -> str:
        try:
            with self.path.open("rb") as file:
                content = file.read(MAX_TEMPLATE_BYTES + 1)
            if len(content) > MAX_TEMPLATE_BYTES:
                raise OSError(0, f"it is over {MAX_TEMPLATE_BYTES // 10**6} MB")
            return content.decode("utf-8-sig").replace("\r\n", "\n")
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}; check that it is the template") from None
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not UTF-8 text; save it as UTF-8") from None

    def _key_of(self, name: str) -> int | None:
        entries = self._document.entries
        if len(found := named(entries, name)) > 1:
            keys = [dotted(entries[position].path) for position in found]
            rename = f", or name the parameter {keys[0]}" if keys.count(keys[0]) == 1 else ""
            raise InputError(
                f"{self.path} has {name} in several places: {', '.join(keys):.200}; write {{{name}}} where it belongs"
                + rename
            )
        return found[0] if found else None

    def _check_places(self) -> None:
        entries = self._document.entries
        for entry in entries:
            if entry.path and self._any_mark.search(str(entry.path[-1])):
                key = self._unmarked(dotted(entry.path))
                raise InputError(f"{self.path} has a placeholder in the key {key}; put it in a value, in single braces")
        if 0 in self._texts:
            raise InputError(f"{self.path} has no keys; give a file of settings, as in lr: 0.1")
        places = sorted([*self._keys.items(), *((n, self._unmarked(text)) for n, text in self._texts.items())])
        for (outer, first), (inner, second) in pairwise(places):
            path = entries[outer].path
            if outer == inner or (len(entries[inner].path) > len(path) and entries[inner].path[: len(path)] == path):
                raise InputError(f"{first} and {second} both fill {dotted(path)} in {self.path}; keep one")

    def _unmarked(self, text: str) -> str:
        return self._any_mark.sub(lambda match: f"{{{self._marks[match[0]]}}}", text)
