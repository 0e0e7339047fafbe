"""YAML as people mean it: only plain numbers, true, false and null are anything but text."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from calibrated_sizing._support.errors import InputError

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 1_000_000, 20, 100_000

_DIGITS = r"(?:0|[1-9][0-9]*(?:_[0-9]{3})*)"
_TYPES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": rf"[-+]?{_DIGITS}",
    "float": rf"[-+]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{name}", re.compile(f"(?:{form})$")) for name, form in _TYPES.items()]
    }

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._depth = self._values = 0
        self._expanded: dict[int, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Counts what aliases would expand to, without expanding them."""
        event, before = self.peek_event(), self._values  # type: ignore[no-untyped-call]
        mark, is_alias = event.start_mark, isinstance(event, yaml.AliasEvent)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested over {MAX_DEPTH} deep; flatten it", problem_mark=mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._values += self._expanded.get(id(node), MAX_VALUES) if is_alias else 1
        self._expanded[id(node)] = self._values - before
        if self._values > MAX_VALUES:
            problem = f"over {MAX_VALUES:,} values once aliases are expanded; use fewer"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        if isinstance(node, yaml.MappingNode) and not is_alias:
            _check_keys(node)
        return node


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in seen:
            problem = f"the key {key.value!r} appears twice; keep one"
            if not isinstance(key, yaml.ScalarNode):
                problem = "a key must be a plain name"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        seen.add(key.value)
        if key.value != "<<":
            key.tag = "tag:yaml.org,2002:str"


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "" if ";" in str(error.problem) else "; check the indentation (spaces, not tabs) and the quotes"
        if fix and error.problem_mark and error.problem_mark.buffer:
            typed = error.problem_mark.buffer.split("\n")[error.problem_mark.line :][:1]
            fix = f" in {''.join(typed).strip(chr(0))[:60]!r}{fix}"
        raise InputError(f"{source}{line}: {error.problem}{fix}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: {str(error).splitlines()[0]}; save it as plain UTF-8 YAML") from None


def parse_assignments(texts: list[str] | None) -> dict[str, Any]:
    """Settings typed as KEY=VALUE. A value is YAML, unless it begins with a character that no YAML does."""
    settings = {}
    for text in texts or []:
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {text}: write KEY=VALUE, such as rules.kelly.fraction=0.5")
        settings[key.strip()] = value if value.startswith(("%", ",", "@")) else parse_yaml(value, f"--set {key}")
    return settings


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: over {MAX_BYTES:,} bytes, too large for a config; check the path")
    if (content := parse_yaml(text, str(path))) is None:
        raise InputError(f"{path} is empty; it needs at least `prices` and `signals`")
    return content


class _Dumper(yaml.SafeDumper):
    """Quotes any text that either this reader or a standard one would take for something else."""


for _name, _form in _TYPES.items():
    _Dumper.add_implicit_resolver(f"tag:yaml.org,2002:{_name}", re.compile(f"(?:{_form})$"), None)


def dump_yaml(content: Any) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
