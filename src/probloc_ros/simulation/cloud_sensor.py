"""Simulation of a ring lidar or a depth camera between a floor and a ceiling. Rays can pass over people and clutter."""

from math import radians, tan

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se3 import compose, to_matrix, to_se3
from probloc_ros.geometry.segments import Segments
from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import Observation
from probloc_ros.preprocessing.cloud_projection import Flattener
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.lidar import RANGE_MIN, compute_ray_schedule
from probloc_ros.simulation.obstacles import cast_to_cover, cast_to_people, cast_to_walls
from probloc_ros.simulation.sensing import (
    SENSOR_FRAMES,
    RayMotionModel,
    WorldState,
    compute_nominal_mount,
    compute_sensor_transform,
    compute_true_mount,
)

CEILING_HEIGHT = 2.8  # m
PERSON_HEIGHT = 1.75  # m
CLUTTER_HEIGHT = 0.8  # m
_MAX_ELEVATION = radians(15)  # of the top and bottom rings
_IMAGE_SIZE = (96, 54)  # pixels: width, height
_CAMERA_FIELD_OF_VIEW = (radians(87), radians(58))  # horizontal, vertical
_CAMERA_MAX_RANGE = 6.0  # m
_CAMERA_NOISE_REFERENCE_RANGE = 2.0  # m; the noise is `range_noise` at this range, and is proportional to range squared


class CloudSensor:
    """A 3D range sensor. The last segments of `opaque` must be those of `clutter`. A missing return is NaN."""

    def __init__(
        self,
        settings: SimulatorSettings,
        opaque: Segments,
        glass: Segments,
        clutter: Segments,
        rng: np.random.Generator,
    ) -> None:
        self._settings = settings
        self._glass = glass
        self._clutter = clutter
        self._rng = rng
        self._walls = Segments(opaque.ends[: len(opaque) - len(clutter)])
        self._is_camera = settings.sensor == "depth"
        self._max_range = min(settings.range_max, _CAMERA_MAX_RANGE) if self._is_camera else settings.range_max
        self._directions, self._times = _compute_camera_rays() if self._is_camera else _compute_ring_rays(settings)
        self._mount = compute_nominal_mount(settings)
        self._flattener = Flattener()
        mount = compute_true_mount(settings)
        x, y, self._vertical_component = (
            np.array(to_matrix(compute_sensor_transform(mount, settings)))[:, :3] @ self._directions
        )
        self._horizontal_component = np.maximum(np.hypot(x, y), 1e-9)  # of each unit ray direction
        self._angles = np.arctan2(y, x)
        self._ray_motion = RayMotionModel(
            np.array(np.broadcast_arrays(mount.x, mount.y, self._angles)), self._times, settings
        )

    def measure_scan(self, state: WorldState) -> tuple[Observation, Cloud]:
        """Return the observation that the localizer projects from the point cloud, and the cloud."""
        settings = self._settings
        ranges = self._cast_rays(state)
        noise = settings.range_noise * ((ranges / _CAMERA_NOISE_REFERENCE_RANGE) ** 2 if self._is_camera else 1.0)
        is_return = (
            (ranges > RANGE_MIN) & (ranges < self._max_range) & (self._rng.random(len(ranges)) >= settings.dropouts)
        )
        ranges = np.where(is_return, ranges, np.nan) + noise * self._rng.standard_normal(len(ranges))
        times = self._times.astype(np.float32) if self._times.any() and settings.sweep_reported else None
        cloud = Cloud(
            state.stamp, (self._directions * ranges).astype(np.float32), times, SENSOR_FRAMES[settings.sensor]
        )
        path = [
            compose(to_se3(state.odometry_twist.integrate(time)), self._mount)
            for time in np.linspace(*cloud.get_time_span(), 3).tolist()
        ]
        return self._flattener.observation(cloud, state.odometry, self._mount, path), cloud

    def _cast_rays(self, state: WorldState) -> Floats:
        settings = self._settings
        rays = self._ray_motion.advance_rays(state.twist)
        height = self._settings.mount_z
        max_range = self._max_range * settings.map_scale
        layers = [
            (cast_to_walls(state.pose, rays, self._walls, self._glass, state.trailer, max_range), CEILING_HEIGHT),
            (cast_to_people(state.pose, rays, state.people), PERSON_HEIGHT),
            (self._clutter.cast_rays(np.array(state.pose)[:, None], rays, max_range)[0], CLUTTER_HEIGHT),
        ]
        if state.cover_opening is not None:
            layers.append(
                (cast_to_cover(self._angles, state.cover_opening, self._settings.cover_opening), CEILING_HEIGHT)
            )
        vertical_component = np.where(abs(self._vertical_component) < 1e-9, 1e-9, self._vertical_component)
        ranges: Floats = np.where(vertical_component > 0, CEILING_HEIGHT - height, -height) / vertical_component
        for distances, obstacle_height in layers:
            hit_ranges = distances / settings.map_scale / self._horizontal_component
            ranges = np.where(
                height + hit_ranges * vertical_component <= obstacle_height, np.minimum(ranges, hit_ranges), ranges
            )
        return ranges


def _compute_ring_rays(settings: SimulatorSettings) -> tuple[Floats, Floats]:
    """Return the unit ray directions (3, n) in column-major order, and their time offsets from the stamp in s."""
    angles, delays = compute_ray_schedule(settings)
    elevation, azimuth = (
        grid.ravel() for grid in np.meshgrid(np.linspace(-_MAX_ELEVATION, _MAX_ELEVATION, settings.rings), angles)
    )
    times = np.repeat(delays - settings.stamp_at_end * delays[-1], settings.rings)
    return np.array(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    ), times


def _compute_camera_rays() -> tuple[Floats, Floats]:
    """Return the unit ray directions (3, n) in the optical frame in row-major order, and zero time offsets."""
    right, down = np.meshgrid(
        *(
            np.linspace(-1, 1, count) * tan(field_of_view / 2)
            for count, field_of_view in zip(_IMAGE_SIZE, _CAMERA_FIELD_OF_VIEW, strict=True)
        )
    )
    rays = np.array([right.ravel(), down.ravel(), np.ones(right.size)])
    return rays / np.linalg.norm(rays, axis=0), np.zeros(right.size)


def get_cloud_fields(cloud: Cloud) -> dict[str, Floats]:
    """Return the PointCloud2 fields of `cloud`. `time` is in s after the stamp, as in the Velodyne driver."""
    return dict(zip("xyz", cloud.points, strict=True)) | ({} if cloud.times is None else {"time": cloud.times})
