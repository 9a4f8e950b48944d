"""Disables a user's moves and sensor model once one of them has raised an exception."""

from dataclasses import replace
from traceback import format_exception, walk_tb
from typing import Any

from probloc_ros.errors import InputError
from probloc_ros.settings.node import Parameters


class PluginGuard:
    """All are disabled together: an invalid result raises later, in the filter, where its origin is unknown."""

    def __init__(self, logger: Any) -> None:
        self._logger = logger
        self.failure = ""  # one line, from the first failure on

    def filter_settings(self, settings: Parameters) -> Parameters:
        """Return `settings`, without the plugins if they are disabled."""
        if not self.failure:
            return settings
        plugins = _get_plugin_names(settings)
        model = Parameters().sensor_model if settings.sensor_model in plugins else settings.sensor_model
        return replace(settings, sensor_model=model, remedies=tuple(r for r in settings.remedies if r not in plugins))

    def disable_failed_plugins(self, error: Exception, settings: Parameters) -> bool:
        """Return whether a plugin may have caused `error`. If so, log it and disable all plugins."""
        plugins = _get_plugin_names(self.filter_settings(settings))
        cause = error.__cause__ or error  # A failed set-up comes wrapped.
        modules = {name.partition(":")[0] for name in plugins}
        is_inside = any(frame.f_globals.get("__name__") in modules for frame, _ in walk_tb(cause.__traceback__))
        is_bad_scan = isinstance(cause, InputError) and not is_inside
        if not plugins or is_bad_scan:
            return False
        reason = f"{type(cause).__name__}: {cause}".splitlines()[0]
        self.failure = f"Going on without {' and '.join(plugins)} until the node restarts, after {reason}"
        self._logger.error(f"{self.failure}\n{''.join(format_exception(cause)).rstrip()}")
        return True


def _get_plugin_names(settings: Parameters) -> list[str]:
    return [name for name in (*settings.remedies, settings.sensor_model) if ":" in name]
