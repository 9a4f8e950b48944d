"""The tutorial's model and its five datasets: two that fit the model and three that violate it."""

from dataclasses import replace
from math import pi, radians
from typing import Any, NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.programs import Program
from probloc_ros.maps.world import WallWorld
from probloc_ros.models.path_model import PathModel
from probloc_ros.models.ray_sensor import RaySensor
from probloc_ros.models.scan import Observation, Scan

LOW_MOTION_NOISE: dict[str, Any] = {"position_noise": 0.05, "heading_noise": radians(0.1)}
_ASKEW_YAW_OFFSET = 0.55  # rad
_DETOUR = (1.8, 0.0), (0.0, -pi / 2), (4.0, 0.0), (0.0, pi / 2)  # unobserved controls that replace the first four
_SECONDS_PER_STEP = 3.0


class Dataset(NamedTuple):
    """The true path (3, steps) and its readings, with the model that the filters assume."""

    name: str
    model: PathModel
    truth: Floats
    readings: Floats

    def truncate_steps(self, steps: int) -> "Dataset":
        """Return the dataset truncated to its first `steps` steps."""
        return Dataset(self.name, self.model.first(steps), self.truth[:, :steps], self.readings[:steps])

    def to_observations(self) -> list[Observation]:
        """Return the data as `Localizer` input, with the integrated controls as odometry from `model.start`."""
        angles = self.model.rays[2].tolist()
        odometry = self.model.integrate(walls=False).T.tolist()
        scan_geometry = angles[0], angles[1] - angles[0], 0.0, self.model.sensor.max_range
        return [
            Observation(Scan(step * _SECONDS_PER_STEP, ranges, *scan_geometry), Pose(*pose))
            for step, (ranges, pose) in enumerate(zip(self.readings, odometry, strict=True))
        ]


def build_tutorial_model(world: WallWorld, program: Program) -> PathModel:
    """Return the assumed model: 41 beams over 240 degrees with 0.1 m noise, and 0.5 m and 1 degree step noise."""
    low, high = world.walls.compute_bounds()
    return PathModel(program.start, program.controls, RaySensor(world, max_range=2 * float((high - low).max())))


def generate_datasets(world: WallWorld, program: Program, seed: int = 0) -> dict[str, Dataset]:
    """Return the datasets "low noise", "high noise", "askew", "kidnapped" and "cluttered" by name."""
    model = build_tutorial_model(world, program)
    rng = np.random.default_rng(seed)
    x, y, yaw = program.start
    low_noise_model = replace(model, **LOW_MOTION_NOISE)
    detour = _DETOUR[: len(model) // 2]
    true_models = {
        "low noise": low_noise_model,
        "high noise": replace(model, position_noise=0.25),
        "askew": replace(low_noise_model, start=Pose(x, y, yaw + _ASKEW_YAW_OFFSET)),
        "kidnapped": replace(
            low_noise_model, controls=(*detour, *low_noise_model.controls[len(detour) :])[: len(model) - 1]
        ),
        "cluttered": replace(
            low_noise_model, sensor=low_noise_model.sensor._replace(world=WallWorld(world.walls + world.clutter))
        ),
    }
    traces = {name: true_model.simulate(rng) for name, true_model in true_models.items()}
    nominal_trace = low_noise_model.simulate(rng)
    kidnapped = traces["kidnapped"]
    kidnapped.poses[:, : len(detour)] = nominal_trace.poses[:, : len(detour)]
    kidnapped.readings[: len(detour)] = nominal_trace.readings[: len(detour)]
    return {name: Dataset(name, model, trace.poses, trace.readings) for name, trace in traces.items()}
