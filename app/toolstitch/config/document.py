"""YAML text to plain data, with `${VAR}` filled in and a line number for every key.

Scalars stay strings, and the model converts them. So `off` is no boolean, and a key of digits no number.
"""

import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

Location = tuple[str | int, ...]
# For the package's own files. It is ten times faster, but its errors say less, and deep nesting crashes it.
QUICK_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}|\$\{")
# How shells and other tools name a variable. Only capitals count, since `$ref` is a schema's keyword.
_OTHER_VARIABLE = re.compile(
    r"""(?: ^ | (?<=[\s:/=@]) )
    (?: \$(?:env:)?[A-Z][A-Z0-9_]+ | %[A-Z][A-Z0-9_]{2,}% | \$\(\w[^)]*\) | \{env:\w+\} | os\.environ/\w+ )
    (?= $ | [\s:/@.&] )""",
    re.VERBOSE,
)
_PROSE_KEYS = frozenset(("description", "sources"))
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*(?:_[0-9]+)*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_UNCLEAR_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:,[0-9]+)+(?:\.[0-9]+)?|\.inf|\.nan|Infinity|NaN)")
# Parameters whose values are words, so that `off` is one of those.
_takes_a_word = re.compile(r"(?:mode|effort|level|type)$").search
# Quotes do not make these text: "${VAR}" needs them inside { }.
_takes_a_number = re.compile(r"temperature|top_[pk]|min_p|seed|\w+_penalty|max_(?:\w+_)?tokens").fullmatch
# Below this key a value is any JSON, so only YAML can say what type it has.
UNTYPED_KEYS = frozenset(("set_params", "forced_params"))
_MAX_NODES = 100_000
_SYNTAX_HINTS = {
    "'\\t'": "Indent with spaces, not tabs.",
    "'`'": "Remove the Markdown fence around the file.",
    "but got '{'": 'Put quotes around "${VAR}" inside [ ] or { }.',
    "alias": 'Put quotes around a pattern that starts with "*".',
    "mapping values are not allowed": "Check the indentation, and quote any value that holds ': '.",
}


class ConfigError(Exception):
    """A mistake in the configuration. The message names the file, the line and the likely fix."""


def _is_stray(key: str) -> bool:
    """Whether this is what YAML makes a key of in `{temperature: 0,5}` or `{temperature:0.5}`."""
    return key.isdigit() or ":" in key or "=" in key


def read_document(path: Path, environ: Mapping[str, str] = os.environ) -> "Document":
    try:
        return Document(str(path), path.read_bytes(), environ)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None


class Document:
    """A parsed YAML file: its `data`, and `where` each key stands."""

    def __init__(self, source: str, data: bytes, environ: Mapping[str, str], loader: Any = yaml.SafeLoader) -> None:
        self.source = source
        self._environ = environ
        self._lines: dict[Location, int] = {}
        try:
            root = yaml.compose(self._decode(data), loader)
            self.data = None if root is None else self._value(root, ())
        except yaml.MarkedYAMLError as error:
            said = f"{error.context or ''} {error.problem}".strip()
            hint = next((hint for clue, hint in _SYNTAX_HINTS.items() if clue in said), "")
            if "\xa0" in self._decode(data):
                hint = "The file holds a non-breaking space, as text pasted from a page often does. Retype it."
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ConfigError(f"{source}:{line}: not valid YAML: {said}. {hint}".strip()) from None
        except yaml.YAMLError as error:
            raise ConfigError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None
        except RecursionError:
            raise ConfigError(f"{source}: an anchor refers to itself, or the nesting is too deep.") from None

    def where(self, location: Location) -> str:
        """`file:line` of a key, or of the nearest one above it."""
        while location and location not in self._lines:
            location = location[:-1]
        return f"{self.source}:{self._lines.get(location, 1)}"

    def _decode(self, data: bytes) -> str:
        try:
            return data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            line = data[: error.start].count(b"\n") + 1
            raise ConfigError(f"{self.source}:{line}: the text is not UTF-8. Save the file as UTF-8.") from None

    def _value(self, node: yaml.Node, location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        if len(self._lines) > _MAX_NODES:
            raise ConfigError(f"{self.source}: its anchors expand to more than {_MAX_NODES} values.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*location, at)) for at, item in enumerate(node.value)]
        if node.tag.endswith(":null"):
            return None
        text = _VARIABLE.sub(lambda found: self._variable(found, node), node.value)
        if UNTYPED_KEYS.intersection(location):
            is_quoted = isinstance(node, yaml.ScalarNode) and node.style
            is_text = is_quoted and not _takes_a_number(str(location[-1]))
            return text if is_text else self._typed(text, location)
        if _OTHER_VARIABLE.search(_VARIABLE.sub("", node.value)) and _PROSE_KEYS.isdisjoint(location):
            raise self._mistake(location, "seems to name an environment variable. Write that as ${NAME}.")
        return text

    def _typed(self, text: str, location: Location) -> Any:
        """The JSON value that a scalar means."""
        word, key = text.lower(), location[-1]
        if word in ("true", "false"):
            return word == "true"
        may_be_a_switch = isinstance(key, str) and key != "stop" and not _takes_a_word(key)
        if may_be_a_switch and word in ("yes", "no"):
            return word == "yes"
        # Elsewhere it stays a word, which some providers take. A template would read either word as true.
        is_likely_a_switch = "chat_template_kwargs" in location or str(key).startswith(("enable", "include", "use_"))
        if may_be_a_switch and is_likely_a_switch and word in ("on", "off"):
            raise self._mistake(location, f'may be a switch or a word. Write true or false, or else "{text}".')
        if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
            return float(text) if re.search("[.e]", word) else int(text)
        if _UNCLEAR_NUMBER.fullmatch(text):
            raise self._mistake(location, "is no JSON number. Write one like 0.5 or 8000, or put quotes around it.")
        try:
            return json.loads(text)
        except ValueError:
            return text

    def _mistake(self, location: Location, problem: str) -> ConfigError:
        return ConfigError(f"{self.where(location)}: {'.'.join(map(str, location))} {problem}")

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        first_lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise ConfigError(f"{self.source}:{line}: a key must be plain text. Put quotes around it.")
            if key in first_lines:
                problem = f"{key!r} is already set on line {first_lines[key]}. Remove one, or merge the two."
                raise ConfigError(f"{self.source}:{line}: {problem}")
            first_lines[key] = line
            if node.flow_style and value_node.value == "" and value_node.tag.endswith(":null") and _is_stray(key):
                problem = "Put a space after each colon, a point in a number, and quotes around text with a comma."
                raise ConfigError(f"{self.source}:{line}: a key inside {{ }} has no value. {problem}")
            if key_node.tag.endswith(":merge"):
                bases = value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]
                if not all(isinstance(base, yaml.MappingNode) for base in bases):
                    raise ConfigError(f"{self.source}:{line}: << takes an anchor of a mapping, or a list of them.")
                for base in reversed(bases):
                    merged.update(self._mapping(base, location))
            else:
                self._lines[(*location, key)] = line
                own[key] = self._value(value_node, (*location, key))
        return {**merged, **own}

    def _variable(self, found: re.Match[str], node: yaml.Node) -> str:
        name, default = found.groups()
        where = f"{self.source}:{node.start_mark.line + 1}"
        if found.group() == "$${":
            return "${"
        if name is None:
            raise ConfigError(f"{where}: write a variable as ${{NAME}} or ${{NAME:-default}}, or a literal as $${{.")
        value = self._environ.get(name)
        if default is not None:
            return value or default
        if value is None:
            problem = f"the environment variable {name} is not set. Set it, or write ${{{name}:-default}}."
            raise ConfigError(f"{where}: {problem}")
        return value
