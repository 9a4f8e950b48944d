"""The node's current problems. Each is logged once, however often it recurs."""

from collections.abc import Mapping
from math import inf
from time import monotonic
from typing import Any

_EVENT_LIFETIME = 2.5  # s for which an event stays current; over two rounds of diagnostics
_RELOG_DELAY = 60.0  # s without a problem, after which it is logged again


class ProblemLog:
    """Problems by a short name, such as "map". Any thread may report one."""

    def __init__(self, logger: Any) -> None:
        self._logger = logger
        self._last_seen: dict[str, float] = {}
        self._events: dict[str, str] = {}
        self._persistent: Mapping[str, str] = {}

    def report(self, name: str, text: str, once: bool = True) -> None:
        """Record an event. With `once` false it is always logged, as the response to a user's request."""
        self._log_problem("".join(filter(str.isalpha, text)), text, once)  # The key ignores numbers.
        self._last_seen[name] = monotonic()
        self._events[name] = text

    def set_persistent(self, problems: Mapping[str, str]) -> None:
        """Replace the problems that last until their cause is fixed."""
        for name, text in problems.items():
            self._log_problem(name, text, once=True)
        self._persistent = problems

    def get_current(self) -> dict[str, str]:
        """Return the persistent problems and the recent events."""
        events = self._events.copy().items()
        recent = {name: text for name, text in events if monotonic() - self._last_seen[name] <= _EVENT_LIFETIME}
        return {**recent, **self._persistent}

    def _log_problem(self, name: str, text: str, once: bool) -> None:
        if not once or monotonic() - self._last_seen.get(name, -inf) > _RELOG_DELAY:
            self._logger.warning(text)
        self._last_seen[name] = monotonic()
