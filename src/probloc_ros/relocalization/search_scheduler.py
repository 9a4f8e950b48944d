"""Decides when the map is searched."""

from probloc_ros.maps.coarse import CoarseMap
from probloc_ros.odometry.keyframes import Keyframe
from probloc_ros.relocalization.global_search import GlobalSearch
from probloc_ros.relocalization.parameters import BeliefParameters


class SearchScheduler:
    """The same surface gives the same peaks, so the exponential backoff is counted in novelty, not in time."""

    def __init__(self, parameters: BeliefParameters) -> None:
        self._parameters = parameters
        self.search: GlobalSearch | None = None  # that is running
        self.reset_backoff()

    def reset_backoff(self) -> None:
        """Let the next keyframe start a search, unless one is running."""
        self._delay = 0.0
        self._backoff = self._parameters.search_backoff[0]

    def cancel_search(self) -> None:
        """Drop any running search, and reset the backoff."""
        self.search = None
        self.reset_backoff()

    def schedule_search(self, keyframe: Keyframe, map: CoarseMap, threads: int, is_urgent: bool) -> None:
        """Start a search for `keyframe`, if none is running and the backoff has elapsed or the search `is_urgent`."""
        if self.search:
            return
        self._delay -= keyframe.novelty
        has_surface = keyframe.beams.surface >= self._parameters.min_search_surface
        if (self._delay <= 0 or is_urgent) and has_surface:
            self.search = GlobalSearch(self._parameters, keyframe, map, threads)
            self._delay = self._backoff
            self._backoff = min(2 * self._backoff, self._parameters.search_backoff[1])
