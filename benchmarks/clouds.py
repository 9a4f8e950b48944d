"""Time from the bytes of a 131,072-point cloud to a pose, against a NumPy projection of the cloud to a scan."""

from itertools import cycle
from math import pi, tau
from types import SimpleNamespace

import numpy as np

from benchmarks.halls import build_halls_map
from benchmarks.tables import Table, check_at_most
from benchmarks.timing import time_interleaved_ms
from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_matrix, to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.messages import reading_from
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.localizer.pairing import Pairing
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.settings import Settings

_RING_COUNT = 64
_COLUMN_COUNT = 2048
_BEARING_COUNT = 720
_SENSOR_HEIGHT = 0.9  # m
_CEILING_HEIGHT = 3.0  # m
_SPEED = 1.0  # m/s
_MOUNT = (0.0, 0.0, _SENSOR_HEIGHT, 0.0, 0.0, 0.0, 1.0)
_POINT_DTYPE = np.dtype(
    {"names": [*"xyzt"], "formats": ["f4", "f4", "f4", "u4"], "offsets": [0, 4, 8, 20], "itemsize": 48}
)


def get_true_pose(stamp: float) -> Pose:
    """Return the pose at `stamp` on a straight path through a hall."""
    return Pose(22 + _SPEED * stamp, 25.0)


def make_message(grid: OccupancyGrid, stamp: float) -> SimpleNamespace:
    """Return a PointCloud2 in the layout of the Ouster driver, in which every point is a return."""
    sweep_fractions = np.arange(_COLUMN_COUNT) / _COLUMN_COUNT
    bearings = -tau * sweep_fractions
    slopes = np.tan(np.linspace(0.39, -0.39, _RING_COUNT))[:, None]
    walls = grid.cast_rays(
        np.array([get_true_pose(stamp)]).T, np.array([_SPEED * sweep_fractions / 10, 0 * sweep_fractions, bearings])
    )
    ranges = np.minimum(walls, np.where(slopes > 0, _CEILING_HEIGHT - _SENSOR_HEIGHT, -_SENSOR_HEIGHT) / slopes)
    ranges = np.random.default_rng(0).normal(ranges, 0.02)
    points = np.zeros((_RING_COUNT, _COLUMN_COUNT), _POINT_DTYPE)
    points["x"] = ranges * np.cos(bearings)
    points["y"] = ranges * np.sin(bearings)
    points["z"] = ranges * slopes
    points["t"] = 1e8 * sweep_fractions
    return SimpleNamespace(
        header=SimpleNamespace(stamp=SimpleNamespace(sec=0, nanosec=round(1e9 * stamp)), frame_id="lidar"),
        height=_RING_COUNT,
        width=_COLUMN_COUNT,
        fields=[
            SimpleNamespace(name=name, offset=offset, datatype=7 if field_dtype.kind == "f" else 6, count=1)
            for name, (field_dtype, offset) in _POINT_DTYPE.fields.items()
        ],
        is_bigendian=False,
        point_step=_POINT_DTYPE.itemsize,
        row_step=_POINT_DTYPE.itemsize * _COLUMN_COUNT,
        data=points.tobytes(),
    )


def project_with_numpy(message: SimpleNamespace, is_tuned: bool) -> Floats:
    """Return the nearest transformed point per bearing. If `is_tuned`, use float32 and only a band of heights."""
    dtype = np.float32 if is_tuned else np.float64
    points = np.frombuffer(message.data, _POINT_DTYPE)
    mount = np.array(to_matrix(_MOUNT), dtype)
    x, y, z = np.array([points["x"], points["y"], points["z"]], dtype)
    x, y, z = (a * x + b * y + c * z + d for a, b, c, d in mount)  # A matrix product would wait for BLAS's threads.
    if is_tuned:
        is_kept = (z > 0.15) & (z < 1.5)
        x, y = x[is_kept], y[is_kept]
    nearest = np.full(_BEARING_COUNT + 1, np.inf, dtype)
    np.minimum.at(nearest, ((np.arctan2(y, x) + pi) * (_BEARING_COUNT / tau)).astype(np.intp), np.sqrt(x * x + y * y))
    return nearest


def build_table(rounds: int = 40) -> Table:
    """Time each method on messages that are not in the CPU caches. Fail if the last pose is 3 cm off."""
    np.ones(30_000_000, np.uint8)  # Once this is freed, malloc keeps its pages, which makes NumPy several times faster.
    grid = build_halls_map()
    settings = Settings(base_frame_id="base")
    messages = [make_message(grid, tick / 10) for tick in range(rounds + 1)]
    pairing = Pairing(settings)
    localizer = Localizer(grid, settings)
    pairing.add_transform(Transform(0.0, "base", "lidar", _MOUNT), static=True)
    for tick in range(-1, rounds + 3):
        pairing.add_transform(Transform(tick / 10, "odom", "base", to_se3(get_true_pose(tick / 10))))
    localizer.set_pose(get_true_pose(0))
    localizer_messages = iter(messages)
    numpy_messages = cycle(np.roll(messages, rounds // 2))
    estimates = []

    def localize() -> None:
        pairing.add_scan(reading_from(next(localizer_messages)))
        estimates.append(localizer.observe(pairing.take().observation))

    localizer_ms, plain_ms, tuned_ms = time_interleaved_ms(
        localize,
        lambda: project_with_numpy(next(numpy_messages), False),
        lambda: project_with_numpy(next(numpy_messages), True),
        rounds=rounds,
    )
    assert np.hypot(*get_true_pose(estimates[-1].stamp).between(estimates[-1].pose)[:2]) < 0.03
    return [
        {"Work": "probloc: bytes to pose", "ms": localizer_ms},
        {
            "Work": "NumPy: nearest point at each bearing",
            "ms": plain_ms,
            "Goal": check_at_most(localizer_ms / plain_ms, 1 / 3),
        },
        {
            "Work": "The same in float32, within a band of heights",
            "ms": tuned_ms,
            "Goal": check_at_most(localizer_ms / tuned_ms, 1 / 3),
        },
    ]
