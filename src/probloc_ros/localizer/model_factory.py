"""Builds the moves and the sensor model that the settings name."""

from collections.abc import Callable
from typing import cast

from probloc_ros.inference.backtracking import Backtrack
from probloc_ros.inference.moves.block import Block
from probloc_ros.inference.moves.drift import Drift, Rule
from probloc_ros.inference.moves.grid import Grid
from probloc_ros.inference.moves.move import Move
from probloc_ros.inference.proposal import Proposal
from probloc_ros.maps.world import Map
from probloc_ros.models.ray_sensor import RaySensor
from probloc_ros.models.sensor import SensorModel
from probloc_ros.settings import Settings
from probloc_ros.settings.plugins import MOVE, SENSOR_MODEL

_RAY_OUTLIER_SHARE = 0.3
_TARGET_ACCEPTANCE_RATE = 0.25
_GRID_SPACINGS = ((0.02, 0.02, 0.008),)  # about the motion's noise between keyframes, which bounds a move
_BACKTRACKING_PROPOSAL = Proposal(starts=4)  # The nearest optimum has already failed.


def build_moves(settings: Settings) -> list[Move]:
    """Return the moves of `settings.remedies`, in their order."""
    rule = cast(Rule, settings.drift_rule)
    factories: dict[str, Callable[[], Move]] = {
        "drift": lambda: Drift((1.0,), rule),
        "grid": lambda: Grid(_GRID_SPACINGS),
        "block": lambda: Block(target_rate=_TARGET_ACCEPTANCE_RATE),
        "backtrack": lambda: Backtrack(settings.backtrack_schedule, (), _BACKTRACKING_PROPOSAL),
    }
    names = [name for name in settings.remedies if name != "search"]
    return [factories[name]() if name in factories else MOVE.create_instance(name) for name in names]


def build_sensor_model(map: Map, settings: Settings) -> SensorModel | None:
    """Return the model of `settings.sensor_model`, or None for the default likelihood field."""
    if settings.sensor_model == "field":
        return None
    if settings.sensor_model == "ray":
        beams = settings.independent_beams
        return RaySensor(map, settings.ray_sigma, 100.0, beams, settings.threads, _RAY_OUTLIER_SHARE)
    model: SensorModel = SENSOR_MODEL.create_instance(settings.sensor_model, map, settings)
    return model
