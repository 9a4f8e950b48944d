"""Declares a settings dataclass as a node's parameters, and keeps it up to date."""

import sys
from array import array
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from typing import Any, Generic, TypeVar

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node

from probloc_ros.errors import InputError
from probloc_ros.ros.internals import get_parameter_overrides
from probloc_ros.settings.declaration import Setting, get_declarations
from probloc_ros.settings.parsing import apply_file_values, filter_parameters, update_settings
from probloc_ros.settings.validation import describe_allowed_values

Group = TypeVar("Group")


class LiveSettings(Generic[Group]):
    """`value` holds the current settings. Invalid ones raise InputError at start, and are refused later.

    `on_change(old, new, names)` runs before a live change takes effect, and may refuse it with InputError.
    Without it every parameter is read-only.
    """

    def __init__(
        self, node: Node, defaults: Group, on_change: Callable[[Group, Group, Collection[str]], None] | None = None
    ) -> None:
        self._on_change = on_change
        self._entries = get_declarations(defaults.__class__)
        command_line_names = _get_command_line_names()
        given, notes = filter_parameters(
            defaults.__class__, _extract_values(get_parameter_overrides(node)), command_line_names, command_line_names
        )
        self.value = self._validate_topic_names(apply_file_values(defaults, given))
        for note in notes:
            node.get_logger().warning(note)
        for entry in self._entries.values():
            value = getattr(self.value, entry.attribute)
            declared_value = (list(value) or "") if entry.is_list else value
            node.declare_parameter(entry.name, declared_value, self._build_descriptor(entry), ignore_override=True)
        node.add_on_set_parameters_callback(self._apply_change)

    def _build_descriptor(self, entry: Setting) -> ParameterDescriptor:
        return ParameterDescriptor(
            description=entry.declaration.help,
            additional_constraints=describe_allowed_values(entry),
            read_only=not (entry.declaration.live and self._on_change),
            dynamic_typing=True,  # Otherwise rclpy refuses an integer for a double.
        )

    def _apply_change(self, parameters: list[Any]) -> SetParametersResult:
        values = _extract_values(
            {parameter.name: parameter for parameter in parameters if parameter.name in self._entries}
        )
        try:
            if unset := [name for name, value in values.items() if value is None]:
                raise InputError(f"{unset[0]}: it cannot be unset.")
            settings = self._validate_topic_names(update_settings(self.value, values))
            if self._on_change and values:
                self._on_change(self.value, settings, values.keys())
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.value = settings
        return SetParametersResult(successful=True)

    def _validate_topic_names(self, settings: Group) -> Group:
        """Return `settings`; raise InputError if ROS rejects one of its topic names."""
        for entry in self._entries.values():
            value = getattr(settings, entry.attribute)
            if entry.name.endswith(("_topic", "_topics")) and value:
                for topic in value if entry.is_list else [value]:
                    try:
                        expand_topic_name(topic, "node", "/")
                    except ValueError as error:
                        reason = str(error).splitlines()[0].split(", at ")[0].rstrip(":")
                        raise InputError(f'{entry.name}: "{topic}" is not allowed. {reason}.') from None
        return settings


def _get_command_line_names() -> set[str]:
    """Return the parameter names given by -p. ROS does not report the source of an override."""
    return {argument.partition(":=")[0] for option, argument in pairwise(sys.argv) if option in ("-p", "--param")}


def _extract_values(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: list(p.value) if isinstance(p.value, array) else p.value for name, p in parameters.items()}
