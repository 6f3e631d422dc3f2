"""JSON, TOML and YAML files in which chosen values can be replaced. A new value is always written as one literal."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any, NamedTuple, Protocol

KeyPath = tuple[str | int, ...]


class Entry(NamedTuple):
    """A value in a file, at any depth."""

    path: KeyPath
    text: str | None  # None for a list or a table


class Document(Protocol):
    """Creating one raises ValueError for invalid text, and so does `render` for a value that the format lacks."""

    entries: list[Entry]

    def render(self, changes: Mapping[int, Any]) -> str:
        """The file with new values, which are given by their position in `entries`."""

    def value(self, position: int) -> Any:
        """What the file has there. Raises ValueError if only the program can tell, as for a YAML tag of its own."""


class JsonDocument:
    def __init__(self, text: str) -> None:
        self._data = json.loads(text)
        self.entries = list(entries_of(self._data))

    def render(self, changes: Mapping[int, Any]) -> str:
        data = deepcopy(self._data)
        for position, value in changes.items():
            *parents, key = self.entries[position].path
            _at(data, parents)[key] = value
        return to_json(data)

    def value(self, position: int) -> Any:
        return _at(self._data, list(self.entries[position].path))


class TomlDocument:
    def __init__(self, text: str) -> None:
        import tomllib

        self._text, self._data = text, tomllib.loads(text)
        self.entries = list(entries_of(self._data))

    def render(self, changes: Mapping[int, Any]) -> str:
        import tomlkit

        document = tomlkit.parse(self._text)
        for position, value in changes.items():
            *parents, key = self.entries[position].path
            if value is None and isinstance(key, str):  # TOML has no null
                del _at(document, parents)[key]
            else:
                _at(document, parents)[key] = tomlkit.value(_toml_literal(value))
        return tomlkit.dumps(document)

    def value(self, position: int) -> Any:
        return _at(self._data, list(self.entries[position].path))


class _Span(NamedTuple):
    start: int
    end: int
    prefix: str = ""  # what the span holds before the value: a colon, an anchor, a tag
    node: Any = None  # the mark at which the value itself starts


class YamlDocument:
    """It is only parsed, never loaded, so comments, anchors and the program's own tags stay as they are."""

    def __init__(self, text: str) -> None:
        import yaml

        self._text, self.entries, self._spans = text, list[Entry](), list[_Span]()
        try:
            events = yaml.parse(text, yaml.BaseLoader)
            for event in events:
                if isinstance(event, yaml.NodeEvent):
                    self._read(event, events, ())
        except yaml.YAMLError as error:
            raise ValueError(re.sub(r' in "<unicode string>",|(?<=\d):\n.*\n.*\^', "", str(error))) from None

    def render(self, changes: Mapping[int, Any]) -> str:
        pieces, done = [], 0
        for position in sorted(changes):
            start, end, prefix, _ = self._spans[position]
            pieces += [self._text[done:start], prefix, _literal(changes[position], _yaml_scalar)]
            done = end
        return "".join([*pieces, self._text[done:]])

    def value(self, position: int) -> Any:
        import yaml

        _, end, _, node = self._spans[position]
        try:
            return yaml.safe_load(" " * node.column + self._text[node.index : end])
        except yaml.YAMLError:
            raise ValueError("it has an alias or a tag") from None

    def _read(self, event: Any, events: Iterator[Any], path: KeyPath, key_end: int | None = None) -> int:
        """Add a node and those inside it, and return where its text ends."""
        import yaml

        position, start, end = len(self.entries), event.start_mark.index, event.end_mark.index
        self.entries.append(Entry(path, getattr(event, "value", None)))
        self._spans.append(_Span(start, end))
        if isinstance(event, yaml.CollectionStartEvent):
            count = 0
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                if isinstance(event, yaml.SequenceStartEvent):
                    end, count = self._read(inner, events, (*path, count)), count + 1
                else:
                    known, end = len(self.entries), self._read(inner, events, path)
                    del self.entries[known:], self._spans[known:]
                    end = self._read(next(events), events, (*path, getattr(inner, "value", "?")), end)
            end = inner.end_mark.index if event.flow_style else end  # type: ignore[union-attr]
        elif getattr(event, "style", None) in ("|", ">"):
            end = start + len(self._text[start:end].rstrip())
        prefix = ""
        if not isinstance(event, yaml.AliasEvent):
            is_own_tag = event.tag and event.tag.startswith("!") and event.tag != "!"
            prefix = (f"&{event.anchor} " if event.anchor else "") + (f"{event.tag} " if is_own_tag else "")
        # A block list may be level with its key, where no other value can stand. So start at the colon.
        if key_end is not None and self._text[key_end:start].lstrip(" ").startswith(":"):
            start, prefix = key_end, f": {prefix}"
        elif start == end:
            prefix = " " if key_end is None else ": "
        self._spans[position] = _Span(start, end, prefix, event.start_mark)
        return int(end)


FORMATS: dict[str, Callable[[str], Document]] = {
    ".json": JsonDocument,
    ".toml": TomlDocument,
    ".yaml": YamlDocument,
    ".yml": YamlDocument,
}


def entries_of(data: Any, path: KeyPath = ()) -> Iterator[Entry]:
    is_nested = isinstance(data, dict | list)
    yield Entry(path, None if is_nested else str(data))
    for key, item in (data.items() if isinstance(data, dict) else enumerate(data)) if is_nested else ():
        yield from entries_of(item, (*path, key))


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def named(entries: list[Entry], name: str, fold: Callable[[str], str] = str) -> list[int]:
    """The positions of the entries with this dotted path or, if there are none, of those whose path ends with it."""
    paths, name = [fold(dotted(entry.path)) for entry in entries], fold(name)
    whole = [position for position, path in enumerate(paths) if path == name]
    return whole or [position for position, path in enumerate(paths) if path.endswith(f".{name}")]


def to_json(data: Any) -> str:
    """Indented JSON that a YAML reader also reads correctly."""
    text = json.dumps(data, indent=2)
    return re.sub(r"(?m)(?<= )(-?\d+)(e[-+]\d+,?)$", r"\1.0\2", text) + "\n"  # a string would end with a quote


def _at(data: Any, path: list[str | int]) -> Any:
    for key in path:
        data = data[key]
    return data


def _literal(value: Any, scalar: Callable[[Any], str], colon: str = ": ") -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(scalar(key) + colon + _literal(one, scalar, colon) for key, one in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_literal(item, scalar, colon) for item in value) + "]"
    return scalar(value)


def _yaml_scalar(value: Any) -> str:
    """Text is always quoted: which plain words are numbers or booleans differs between YAML 1.1 and 1.2."""
    import yaml

    style = '"' if isinstance(value, str) else None
    return str(yaml.safe_dump(value, default_style=style, width=math.inf)).partition("\n")[0]


def _toml_literal(value: Any) -> str:
    def scalar(item: Any) -> str:
        if item is None:
            raise ValueError("TOML has no null")
        if isinstance(item, float):
            return repr(item)
        return json.dumps(item, ensure_ascii=False).replace("\x7f", r"\u007f")

    return _literal(value, scalar, " = ")
