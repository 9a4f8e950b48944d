"""Simulation of a 2D lidar on a moving base, with walls, glass and people."""

from math import tau

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.models.scan import Mount, Observation, Scan
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.obstacles import cast_to_cover, cast_to_people, cast_to_walls
from probloc_ros.simulation.ramp import cast_to_floor
from probloc_ros.simulation.sensing import RayMotionModel, WorldState, compute_true_mount

RANGE_MIN = 0.05  # m
_SWEEP_POSE_COUNT = 4


def compute_ray_schedule(settings: SimulatorSettings) -> tuple[Floats, Floats]:
    """Return the angle in rad of each ray, and its time offset in s from the start of the sweep."""
    ray_count = settings.rays
    field_of_view = settings.field_of_view
    angles = -field_of_view / 2 + np.arange(ray_count) * _compute_angle_increment(settings)
    return angles, np.arange(ray_count) * (settings.sweep / settings.scan_rate / ray_count)


class Lidar:
    """A 2D lidar whose ranges follow REP 117: -inf is too close, +inf is no return and NaN is a dropout."""

    def __init__(
        self, settings: SimulatorSettings, opaque: Segments, glass: Segments, rng: np.random.Generator
    ) -> None:
        self._settings = settings
        self._opaque = opaque
        self._glass = glass
        self._rng = rng
        self.mount = Mount.level(settings.mount_x, settings.mount_y, settings.mount_yaw, settings.upside_down)
        angles, delays = compute_ray_schedule(settings)
        self._delays = delays * settings.sweep_reported  # as reported in the message
        times = (delays[::-1] if settings.reversed_rays else delays) - settings.stamp_at_end * delays[-1]
        x, y, yaw = compute_true_mount(settings)
        self._angles = yaw + angles * (-1 if settings.upside_down else 1)
        self._ray_motion = RayMotionModel(np.array(np.broadcast_arrays(x, y, self._angles)), times, settings)

    def measure_scan(self, state: WorldState) -> tuple[Observation, None]:
        """Return the observation, and None because a 2D lidar has no point cloud."""
        settings = self._settings
        rays = self._ray_motion.advance_rays(state.twist)
        ranges = cast_to_walls(
            state.pose, rays, self._opaque, self._glass, state.trailer, settings.range_max * settings.map_scale
        )
        ranges = np.minimum(ranges, cast_to_people(state.pose, rays, state.people)) / settings.map_scale
        if state.cover_opening is not None:
            ranges = np.minimum(ranges, cast_to_cover(self._angles, state.cover_opening, settings.cover_opening))
        if settings.ramp:
            ranges = np.minimum(ranges, cast_to_floor(state.pose, rays, settings.ramp, settings.mount_z))
        noise = self._rng.normal(0.0, settings.range_noise, len(ranges))
        if settings.noisy_range_limit:
            ranges = np.minimum(ranges, settings.range_max) + noise
        else:
            ranges = np.where(ranges + noise > settings.range_max, np.inf, ranges + noise)
        ranges[ranges < RANGE_MIN] = -np.inf
        ranges[self._rng.random(len(ranges)) < settings.dropouts] = np.nan
        angles = -settings.field_of_view / 2, _compute_angle_increment(settings)
        scan = Scan(
            state.stamp, ranges.astype(np.float32), *angles, RANGE_MIN, settings.range_max, float(self._delays[1])
        )
        return Observation(scan, state.odometry, self.mount, self._compute_sweep_odometry(state)), None

    def _compute_sweep_odometry(self, state: WorldState) -> tuple[Pose, ...]:
        if not (interval := float(self._delays[-1]) / _SWEEP_POSE_COUNT):
            return ()
        return tuple(
            state.odometry.compose(state.odometry_twist.integrate(interval * (i + 1))) for i in range(_SWEEP_POSE_COUNT)
        )


def _compute_angle_increment(settings: SimulatorSettings) -> float:
    return min(settings.field_of_view / (settings.rays - 1), tau / settings.rays)
