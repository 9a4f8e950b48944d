"""Validation of values against their declarations."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches
from math import isfinite
from numbers import Integral, Real
from typing import Any

from probloc_ros.errors import InputError
from probloc_ros.settings.declaration import Setting, get_declarations

_TYPES: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
}


class ValidatedSettings:
    """Base class of settings dataclasses.

    Construction and `dataclasses.replace` raise InputError for invalid values.
    """

    def __post_init__(self) -> None:
        for entry in get_declarations(self.__class__).values():
            object.__setattr__(self, entry.attribute, validate_value(entry, getattr(self, entry.attribute)))


def validate_value(entry: Setting, value: object) -> Any:
    """Return `value` converted to the declared type. Raise InputError if it is not allowed."""
    if not entry.is_list:
        return _validate_scalar(entry, value)
    if not isinstance(value, list | tuple | range):
        raise _make_error(entry, value)
    return tuple(_validate_scalar(entry, element) for element in value)


def describe_allowed_values(entry: Setting) -> str:
    """Return a description of the values that `entry` allows, for error messages."""
    declaration = entry.declaration
    description = _TYPES[entry.value_type][1]
    if declaration.choices:
        description = "one of " + ", ".join(choice or '""' for choice in declaration.choices)
    elif declaration.bounds:
        low, high = declaration.bounds
        description += f" from {low:.10g} to {high:.10g} {declaration.unit}".rstrip()
    elif _is_required_name(entry):
        description = "a name"
    return f"a list; each entry is {description}" if entry.is_list else description


def find_closest_name(name: str, names: Iterable[str], min_similarity: float = 0.0) -> str | None:
    """Return the one of `names` most similar to `name`, or None if none reaches `min_similarity` (0 to 1)."""
    return next(iter(get_close_matches(name.lower(), list(names), n=1, cutoff=min_similarity)), None)


def _validate_scalar(entry: Setting, value: Any) -> Any:
    bounds = entry.declaration.bounds
    choices = entry.declaration.choices
    has_type = isinstance(value, _TYPES[entry.value_type][0]) and isinstance(value, bool) == (entry.value_type is bool)
    if (
        not has_type
        or (bounds and not bounds[0] <= value <= bounds[1])
        or (entry.value_type is float and not isfinite(value))
        or (choices and value not in choices)
        or (value == "" and _is_required_name(entry))
    ):
        raise _make_error(entry, value)
    return entry.value_type(value)


def _is_required_name(entry: Setting) -> bool:
    return entry.name.endswith(("_frame_id", "_topic")) and bool(entry.default)


def _make_error(entry: Setting, value: object) -> InputError:
    return InputError(f"{entry.name}: {reprlib.repr(value)} is not allowed. Give {describe_allowed_values(entry)}.")
