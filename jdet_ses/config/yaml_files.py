"""YAML from anyone: plain values only, within limits, with errors that name the line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from jdet_ses.errors import ConfigError

# Of a file in bytes, and of its keys and values in characters once every alias is written out.
MAX_SIZE = 256 * 1024
MAX_DEPTH = 32
_MAX_DIGITS = 100  # longer integers take quadratic time to convert
_LOOKALIKES = {
    "\t": "the tab with spaces",
    "\N{NO-BREAK SPACE}": "the no-break space with a plain one",
    "\N{FULLWIDTH COLON}": "the full-width colon with a plain one and a space",
}

Key = tuple[str, ...]


class Document(NamedTuple):
    """A file's value, and the line of each key in its nested mappings."""

    value: Any
    lines: dict[Key, int]


def read_yaml(path: Path, as_text: bool = False) -> Any:
    """A file's value. With `as_text` every scalar stays a string, even `no`, `007` or `null`."""
    return read_document(path, as_text).value


def read_document(path: Path, as_text: bool = False) -> Document:
    with path.open("rb") as file:
        content = file.read(MAX_SIZE + 1)
    return parse_yaml(content, str(path), as_text)


def parse_yaml(content: bytes | str, source: str, as_text: bool = False) -> Document:
    """`source` names the content in errors, with a line if it is a file's bytes."""
    if len(content) > MAX_SIZE:
        raise ConfigError(
            f"{source} is over the limit of {MAX_SIZE // 1024} KB for YAML. "
            "Check that it is the file you meant."
        )
    try:
        loader = _Loader(content, as_text)
        if (node := loader.get_single_node()) is None:
            return Document(None, {})
        lines = dict(_key_lines(node, ()))
        return Document(loader.construct_document(node), lines)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"{source}:{mark.line + 1}" if mark and isinstance(content, bytes) else source
        if isinstance(error, _Refusal):
            raise ConfigError(f"{place}: {error.problem}") from error
        start = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        context = f" ({error.context}{start})" if error.context else ""
        raise ConfigError(
            f"{place}: not valid YAML: {error.problem}{context}.{_hint(mark)}"
        ) from error
    except yaml.reader.ReaderError as error:
        raise ConfigError(
            f"{source} is not valid YAML: {error.reason} at position {error.position}. "
            "Save it as UTF-8 text."
        ) from error


def _hint(mark: Any) -> str:
    """Names a character on the error's line, or the one before, that looks like YAML's own."""
    nearby = (
        "".join(mark.buffer.splitlines()[max(mark.line - 1, 0) : mark.line + 1]) if mark else ""
    )
    return next((f" Replace {what}." for odd, what in _LOOKALIKES.items() if odd in nearby), "")


class _Refusal(yaml.MarkedYAMLError):
    def __init__(self, mark: Any, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=mark)


class _Loader(yaml.SafeLoader):
    """Measures each node as it is parsed, so that nothing past a limit is ever built."""

    def __init__(self, content: bytes | str, as_text: bool) -> None:
        super().__init__(content)
        self.as_text = as_text
        self.depth = self.deepest = self.size = 0
        self.extents: dict[object, tuple[int, int]] = {}  # size and height

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        plain = self.as_text and kind is yaml.ScalarNode and value != "<<"
        return self.DEFAULT_SCALAR_TAG if plain else super().resolve(kind, value, implicit)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            if node not in self.extents:
                raise _Refusal(event.start_mark, "an alias is inside its own value. Remove it.")
            self._grow(event, *self.extents[node])
            return node
        size, deepest, self.deepest = self.size, self.deepest, 0
        self._grow(event, max(len(getattr(event, "value", "")), 1), 1)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        self.extents[node] = self.size - size, self.deepest - self.depth
        self.deepest = max(self.deepest, deepest)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.rpartition(":")[2]
        if kind == "int" and len(node.value) > _MAX_DIGITS:
            raise _Refusal(node.start_mark, "this number is too long. If it is text, quote it.")
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, OverflowError) as error:
            # PyYAML's scalar constructors let Python's own errors through.
            problem = f"{str(node.value)[:40]!r} is not a valid {kind}. If it is text, quote it."
            raise _Refusal(node.start_mark, problem) from error

    def _grow(self, event: yaml.Event, size: int, height: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, self.depth + height)
        if self.deepest > MAX_DEPTH:
            problem = f"values nest deeper than the limit of {MAX_DEPTH} levels. Flatten them."
            raise _Refusal(event.start_mark, problem)
        if self.size > MAX_SIZE:
            problem = f"aliases expand past the limit of {MAX_SIZE // 1024} KB. Use fewer."
            raise _Refusal(event.start_mark, problem)


def _key_lines(node: yaml.Node, prefix: Key) -> Iterator[tuple[Key, int]]:
    seen = set()
    for name, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if not isinstance(name, yaml.ScalarNode):
            raise _Refusal(name.start_mark, "a key must be a single word or number.")
        key = (*prefix, name.value)
        if key in seen:  # PyYAML would silently drop the first
            raise _Refusal(name.start_mark, f"{'.'.join(key)} appears twice. Join the two.")
        seen.add(key)
        yield key, name.start_mark.line + 1
        yield from _key_lines(value, key)
