"""Loading of user classes that a setting names as `module:Class`."""

from collections.abc import Collection
from inspect import isabstract, isclass, signature
from pkgutil import resolve_name
from typing import Any, NamedTuple

from probloc_ros.errors import InputError


class Plugin(NamedTuple):
    """A plugin point: `setting` takes one of `builtin_names`, or a class with `methods` and these `arguments`."""

    setting: str
    builtin_names: Collection[str]
    methods: tuple[str, ...]
    arguments: tuple[str, ...]
    advice: str

    def load_class(self, name: str) -> Any:
        """Import and validate the class `name` without instantiating it."""
        if ":" not in name:
            raise self._make_error(
                name, f"is not known. Give one of {', '.join(self.builtin_names)}, or your own as module:Class"
            )
        try:
            plugin_class = resolve_name(name)
        except Exception as error:  # Importing runs the user's code, which may raise anything.
            raise self._make_error(name, f"cannot be imported ({error!r}). Check the name, and PYTHONPATH") from error
        if (
            not isclass(plugin_class)
            or isabstract(plugin_class)
            or not all(hasattr(plugin_class, method) for method in self.methods)
        ):
            raise self._make_error(name, f"is of the wrong kind. {self.advice}")
        try:
            signature(plugin_class).bind(*self.arguments)
        except (TypeError, ValueError):
            raise self._make_error(name, f"takes other arguments. {self.advice}") from None
        return plugin_class

    def create_instance(self, name: str, *arguments: object) -> Any:
        """Instantiate the class `name` with `arguments`."""
        plugin_class = self.load_class(name)
        try:
            return plugin_class(*arguments)
        except Exception as error:
            raise self._make_error(name, f"failed to set itself up ({error!r})") from error

    def _make_error(self, name: str, reason: str) -> InputError:
        return InputError(f"{self.setting}: {name!r} {reason}.")


MOVE = Plugin(
    "remedies",
    ("drift", "grid", "block", "backtrack", "search"),
    ("apply", "run", "reset"),
    (),
    "Give a subclass of Move that has apply(filter) and is made with no arguments",
)
SENSOR_MODEL = Plugin(
    "sensor_model",
    ("field", "ray"),
    ("given",),
    ("map", "settings"),
    "Give a class that has given(beams) and is made from (map, settings)",
)
