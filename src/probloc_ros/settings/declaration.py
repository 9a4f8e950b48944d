"""Declaration of a setting: its type, default, bounds, unit and help text."""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

Value = TypeVar("Value")


@dataclass(frozen=True)
class Declaration:
    """The metadata of a setting, apart from its attribute name, type and default."""

    help: str
    unit: str = ""
    bounds: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    name: str = ""  # the name in ROS and in files, if it is not a Python identifier
    live: bool = True  # whether a running node can change it


def setting(
    default: Value,
    help: str,
    unit: str = "",
    bounds: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
    *,
    name: str = "",
    live: bool = True,
) -> Value:
    """Declare a field of a frozen settings dataclass: a bool, int, float or str, or a tuple of one of those."""
    return field(default=default, metadata={"declaration": Declaration(help, unit, bounds, choices, name, live)})


class Setting(NamedTuple):
    """A declaration with the name, type and default of its dataclass field."""

    name: str
    attribute: str
    value_type: type  # of the value, or of each element of a list
    is_list: bool
    default: Any
    declaration: Declaration


def get_declarations(group: type) -> dict[str, Setting]:
    """Return the settings of the dataclass `group`, keyed by their names in ROS and in files."""
    return _collect_declarations(group)


@cache
def _collect_declarations(group: type) -> dict[str, Setting]:
    hints = get_type_hints(group)
    declarations = {}
    for dataclass_field in fields(group):
        if declaration := dataclass_field.metadata.get("declaration"):
            name = declaration.name or dataclass_field.name
            hint = hints[dataclass_field.name]
            is_list = get_origin(hint) is tuple
            value_type = get_args(hint)[0] if is_list else hint
            declarations[name] = Setting(
                name, dataclass_field.name, value_type, is_list, dataclass_field.default, declaration
            )
    return declarations
