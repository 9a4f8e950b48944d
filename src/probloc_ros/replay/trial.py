"""Replays a recording again with a suggested change, so that advice can check the change before recommending it."""

from dataclasses import replace
from typing import Any

from probloc_ros.errors import InputError
from probloc_ros.replay.run import Replay
from probloc_ros.report.suggestion import Suggestion, TrialResult


def run_trial(replay: Replay, suggestion: Suggestion) -> TrialResult | None:
    """Return the result of `replay`'s request with `suggestion` applied, or None if replay refuses that."""
    request = replay.request
    overrides = request.overrides
    if suggestion.mount:
        overrides = replace(overrides, mount=suggestion.mount, upside_down=suggestion.upside_down)
    if "motion_source" in suggestion.settings:
        overrides = replace(overrides, odom_topic=None)
    values: dict[str, Any] = dict(suggestion.settings)
    explicit_settings = *request.explicit_settings, *values
    try:
        settings = replace(request.settings, **values)
        request = replace(request, settings=settings, overrides=overrides, explicit_settings=explicit_settings)
        trial = Replay(request, replay.bag, replay.map)
        return TrialResult.from_results(trial.run(), trial.localizer.lidar_calibrations())
    except InputError:
        return None
