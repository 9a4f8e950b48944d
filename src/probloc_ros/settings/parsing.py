"""Conversion of named values from parameter files and ROS to settings."""

import reprlib
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from probloc_ros.errors import InputError
from probloc_ros.settings.amcl import AmclTuning, is_cpp_motion_model, translate_value
from probloc_ros.settings.declaration import Setting, get_declarations
from probloc_ros.settings.validation import find_closest_name

Group = TypeVar("Group")

_MIN_TYPO_SIMILARITY = 0.8  # `max_beam` scores 0.94 against `max_beams`; `robot_radius` scores below 0.6 against all.
_LEGACY_MINIMUMS = {"beams": 2}  # Lower bounds of release 0.1.0 that have since been raised.
_ROS_PARAMETER_PREFIXES = (
    "use_sim_time",
    "start_type_description_service",
    "qos_overrides.",
    "/bond_disable_heartbeat_timeout",
)


def update_settings(settings: Group, values: Mapping[str, object]) -> Group:
    """Return a copy of `settings` with `values` applied. Raise InputError for an unknown name or an invalid value."""
    declarations = get_declarations(settings.__class__)
    changes = {}
    for name, value in values.items():
        if name not in declarations:
            raise InputError(
                f'{name}: there is no such setting. The nearest is "{find_closest_name(name, declarations)}".'
            )
        entry = declarations[name]
        changes[entry.attribute] = _as_list(value) if entry.is_list else translate_value(name, value)
    return replace(settings, **changes)  # type: ignore[type-var]


def apply_file_values(settings: Group, values: Mapping[str, object]) -> Group:
    """Like `update_settings`, but parse strings such as "0.5" and "true", and skip the parameters of ROS itself."""
    declarations = get_declarations(settings.__class__)
    setting_values = {name: value for name, value in values.items() if not name.startswith(_ROS_PARAMETER_PREFIXES)}
    return update_settings(
        settings,
        {
            name: _parse_scalars(declarations[name], value) if name in declarations else value
            for name, value in setting_values.items()
        },
    )


def filter_parameters(
    group: type, values: Mapping[str, Any], strict_names: Container[str], explicit_names: Container[str] = ()
) -> tuple[dict[str, Any], list[str]]:
    """Return the `values` to apply, and one log message for each category of ignored or migrated parameter.

    Invalid parameters in `strict_names` are kept, so that validation rejects them. Others may be meant for another node
    or for nav2_amcl, which ignores unknown names and repairs some values. A value that release 0.1.0 accepted is raised
    to the current minimum, unless its name is in `explicit_names`.
    """
    declarations = get_declarations(group)
    tuning = [name for name in values if name in declarations and name in get_declarations(AmclTuning)]
    unknown = [
        name
        for name in values
        if name not in declarations and name not in strict_names and not name.startswith(_ROS_PARAMETER_PREFIXES)
    ]
    rejected = [
        name
        for name in values
        if name in declarations and name not in strict_names and _is_ignorable_amcl_value(group, name, values)
    ]
    migrated = {
        name: minimum
        for name in values
        if name not in explicit_names and (minimum := _migrate_minimum(declarations, name, values[name]))
    }
    names_by_reason = {
        "nav2_amcl's tuning is not needed and has no effect": tuning,
        "Unknown, and so ignored": [_format_with_suggestion(name, declarations) for name in unknown],
        "Not allowed here, and so ignored": [f"{name} ({reprlib.repr(values[name])})" for name in rejected],
        "Too low to work, and so raised": [
            f"{name} (from {values[name]} to {minimum})" for name, minimum in migrated.items()
        ],
    }
    notes = [f"{reason}: {', '.join(sorted(names))}." for reason, names in names_by_reason.items() if names]
    ignored = {*unknown, *rejected}
    return {name: value for name, value in values.items() if name not in ignored} | migrated, notes


def _migrate_minimum(declarations: Mapping[str, Setting], name: str, value: Any) -> float | None:
    if name in _LEGACY_MINIMUMS and name in declarations and (bounds := declarations[name].declaration.bounds):
        return (
            bounds[0]
            if _parse_scalars(declarations[name], value) in range(_LEGACY_MINIMUMS[name], int(bounds[0]))
            else None
        )
    return None


def _is_ignorable_amcl_value(group: type, name: str, values: Mapping[str, Any]) -> bool:
    """Return whether the value of `name` is invalid here, but unused here and possibly accepted by nav2_amcl."""
    if name not in get_declarations(AmclTuning) and not is_cpp_motion_model(name, values[name]):
        return False
    try:
        apply_file_values(group(), {name: values[name]})
    except InputError:
        return True
    return False


def _format_with_suggestion(name: str, names: Iterable[str]) -> str:
    suggestion = find_closest_name(name, names, _MIN_TYPO_SIMILARITY)
    return f'{name} (is "{suggestion}" meant?)' if suggestion else name


def _as_list(value: object) -> object:
    """Return `value` as a list. A scalar is one element; "" and [""] are the empty list, which ROS cannot express."""
    elements = value if isinstance(value, list | tuple) else [value]
    return [element for element in elements if element not in ("", None)]


def _parse_scalars(entry: Setting, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_parse_scalars(entry, element) for element in value]
    if isinstance(value, str) and entry.value_type is bool:
        return {"true": True, "false": False}.get(value.strip().lower(), value)
    if isinstance(value, str) and entry.value_type in (int, float):
        with suppress(ValueError):
            value = float(value)
    return int(value) if entry.value_type is int and isinstance(value, float) and value.is_integer() else value
