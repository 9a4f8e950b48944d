"""Reads a ROS 2 parameter file, such as a Nav2 file with an `amcl` section, or plain `name: value` lines."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from probloc_ros.errors import InputError
from probloc_ros.io.documents import MappingEntries, read_yaml
from probloc_ros.settings.node import Parameters
from probloc_ros.settings.parsing import apply_file_values, filter_parameters

_PARAMETERS_KEY = "ros__parameters"
_LOCALIZER_NODES = ("localizer", "probloc", "amcl")  # in order of preference
_WILDCARDS = ("**", "*")
_MAX_ENTRIES = 100_000  # YAML aliases can make a small file expand exponentially.


def load_settings(path: str | Path) -> Parameters:
    """Return the settings in a file, and log the names in it that have no effect."""
    document = _read_document(path)
    try:
        values, exclusive_names = _collect_localizer_values(document)
        values, warnings = filter_parameters(Parameters, values, exclusive_names)
        settings = apply_file_values(Parameters(), values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not (values or warnings):
        warnings = ["It sets no parameter, so the defaults apply."]
    for warning in warnings:
        logging.getLogger(__name__).warning("%s: %s", path, warning)
    return settings


def list_setting_names(path: str | Path) -> set[str]:
    """Return the names that a valid file sets for the localizer."""
    return set(_collect_localizer_values(_read_document(path))[0])


def is_written_for_amcl(path: str | Path) -> bool:
    """Return whether the file's section for the localizer is named `amcl`."""
    try:
        nodes = _select_sections(list(_split_sections(_read_document(path)).keys() - {""}))
    except InputError:
        return False
    return _get_base_name(nodes[-1]) == "amcl"


def _read_document(path: str | Path) -> Any:
    document = read_yaml(path, keep_repeated_keys=True)  # ROS merges the sections that have the same name.
    return MappingEntries() if document is None else document


def _collect_localizer_values(document: Any) -> tuple[dict[str, Any], set[str]]:
    """Return the localizer's values by dotted name, and those of the names that no other program reads."""
    sections = _split_sections(document)
    top_level = sections.pop("", {})
    for name in top_level:
        if _get_base_name(name.split(".")[0]) in (*_LOCALIZER_NODES, *_WILDCARDS):
            raise InputError(
                f'"{name}" is outside "{_PARAMETERS_KEY}". Check the indentation and spelling of that line.'
            )
    if not sections:
        return top_level, set(top_level)
    selected = _select_sections(list(sections))
    values = {name: value for node in selected for name, value in sections[node].items()}
    exclusive_nodes = [node for node in selected if _get_base_name(node) not in (*_WILDCARDS, "amcl")]
    return values, {name for node in exclusive_nodes for name in sections[node]}


def _split_sections(document: Any) -> dict[str, dict[str, Any]]:
    """Return the values of each node. Values outside any node's section are under the key ""."""
    if not isinstance(document, MappingEntries):
        raise InputError('not a parameter file. It should contain "name: value" lines.')
    sections: dict[str, dict[str, Any]] = {}
    for count, (keys, value) in enumerate(_flatten_mapping(document, ())):
        if count > _MAX_ENTRIES:
            raise InputError(f"more than {_MAX_ENTRIES} entries. Is it the right file?")
        split = keys.index(_PARAMETERS_KEY) if _PARAMETERS_KEY in keys else -1
        section = sections.setdefault("/".join(keys[: max(split, 0)]).strip("/"), {})
        if name := ".".join(keys[split + 1 :]):
            section[name] = value
    return sections


def _select_sections(nodes: list[str]) -> list[str]:
    """Return the sections that apply to the localizer, the most specific last."""
    wildcard_nodes = [node for node in nodes if _get_base_name(node) in _WILDCARDS]
    matches = ([node for node in nodes if _get_base_name(node) == name] for name in _LOCALIZER_NODES)
    named_nodes = next(filter(None, matches), [])
    if len([node for node in named_nodes if "*" not in node]) > 1:
        raise InputError(f"there are sections for several robots: {', '.join(named_nodes)}. Keep one.")
    if not wildcard_nodes and not named_nodes:
        raise InputError(f'no section for the localizer among {", ".join(nodes)}. Name it "amcl" or "localizer".')
    return wildcard_nodes + sorted(named_nodes, key=lambda node: "*" not in node)


def _get_base_name(node: str) -> str:
    return node.rpartition("/")[2]


def _flatten_mapping(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not isinstance(value, MappingEntries):
        yield keys, value
    elif len(keys) > 100:
        raise InputError("a YAML alias refers to itself.")
    else:
        for key, child in value:
            yield from _flatten_mapping(child or None if key == _PARAMETERS_KEY else child, (*keys, str(key)))
