"""Parses YAML and JSON. Both parsers receive bytes, and so handle the encoding and line endings themselves."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import yaml

from probloc_ros.errors import InputError
from probloc_ros.settings.limits import MAX_DOCUMENT_BYTES, MAX_NESTING


class _Loader(yaml.CSafeLoader):
    """Parses `5e-2` as a number, as ROS does. YAML 1.1 requires a decimal point and a signed exponent."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


class MappingEntries(list[tuple[Any, Any]]):
    """The keys and values of a YAML mapping in file order, including those of repeated keys."""


class _EntriesLoader(_Loader):
    def construct_entries(self, node: yaml.MappingNode) -> Iterator[MappingEntries]:
        yield (entries := MappingEntries())
        self.flatten_mapping(node)
        entries.extend(self.construct_pairs(node))


_EntriesLoader.add_constructor("tag:yaml.org,2002:map", _EntriesLoader.construct_entries)


def read_bytes(path: str | Path) -> bytes:
    """Return the contents of a file of at most MAX_DOCUMENT_BYTES."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise _make_read_error(path, error) from None
    if len(data) > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_DOCUMENT_BYTES // 10**6} MB. Is it the right file?")
    return data


def read_lines(path: str | Path) -> Iterator[str]:
    """Yield the lines of a numeric table of any size. Invalid UTF-8, which can only be a comment, is replaced."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig", errors="replace") as file:
            yield from file
    except OSError as error:
        raise _make_read_error(path, error) from None


def read_yaml(path: str | Path, keep_repeated_keys: bool = False) -> Any:
    """Return the value in a YAML file, or None if it is empty. With `keep_repeated_keys`, see MappingEntries."""
    data = read_bytes(path)
    try:
        # The event parser does not recurse, so the depth is checked before the loader can overflow the stack.
        depth_changes = (
            isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            for event in yaml.parse(data, _Loader)
        )
        if any(depth > MAX_NESTING for depth in accumulate(depth_changes)):
            raise _make_nesting_error(path)
        return yaml.load(data, _EntriesLoader if keep_repeated_keys else _Loader)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "cannot start any token" in str(error) and b"\t" in data else ""
        hint += " Replace its no-break spaces with plain spaces." if "\xa0".encode() in data else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not YAML text in UTF-8: {str(error).splitlines()[0]}.") from None


def read_json(path: str | Path) -> Any:
    """Return the value in a JSON file."""
    data = read_bytes(path)
    if not data.strip():
        raise InputError(f"{path}: the file is empty.")
    try:
        value = json.loads(data, object_pairs_hook=_reject_duplicate_keys)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise _make_nesting_error(path) from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except ValueError as error:
        raise InputError(f"{path}: not JSON text in UTF-8: {error}.") from None
    values = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [
            item.values() if isinstance(item, dict) else item for item in values if isinstance(item, dict | list)
        ]
        values = [item for container in containers for item in container]
    if containers:
        raise _make_nesting_error(path)
    return value


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object. A duplicate key, such as a copied room, would otherwise silently replace the first."""
    if len(mapping := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f'"{key}" is given twice. Rename or remove one.')
    return mapping


def _make_nesting_error(path: str | Path) -> InputError:
    return InputError(f"{path}: nested deeper than the limit of {MAX_NESTING} levels. Is it the right file?")


def _make_read_error(path: str | Path, error: OSError) -> InputError:
    return InputError(f"{path}: {error.strerror}. Check the path.")
