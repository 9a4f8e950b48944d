"""A 3D room of axis-aligned boxes, and synthetic point clouds of it."""

from types import SimpleNamespace

import numpy as np
from scipy.spatial.transform import Rotation

from probloc_ros.geometry.pose import Pose
from probloc_ros.maps.grid import OccupancyGrid

# Each box is its minimum corner followed by its maximum corner.
GROUND, ROOF = (-50, -50, -1, 50, 50, 0), (-50, -50, 3, 50, 50, 4)
WALLS = [
    (-5, -5, -2, -4, 5, 3),
    (6, -5, -2, 7, 5, 3),
    (-5, -4, -2, 7, -3, 3),
    (-5, 4, -2, 7, 5, 3),
    (3, 2, -2, 6, 4, 3),
]
ROOM = [GROUND, ROOF, *WALLS]


def make_transform(x=0.0, y=0.0, z=0.0, roll=0.0, pitch=0.0, yaw=0.0):
    return (x, y, z, *Rotation.from_euler("xyz", [roll, pitch, yaw]).as_quat().tolist())


def make_ring_directions(ring_count=16, column_count=600, max_elevation=0.26):
    """Return the ray directions (n, 3) of a ring lidar, column by column, clockwise."""
    azimuth, elevation = np.meshgrid(
        -2 * np.pi * np.arange(column_count) / column_count,
        np.linspace(-max_elevation, max_elevation, ring_count),
        indexing="ij",
    )
    return np.stack(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], -1
    ).reshape(-1, 3)


def make_camera_directions():
    """Return the ray directions (n, 3) of a depth camera in its optical frame."""
    u, v = np.meshgrid(np.linspace(-0.9, 0.9, 160), np.linspace(-0.55, 0.55, 90))
    rays = np.stack([u, v, np.ones_like(u)], -1).reshape(-1, 3)
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def cast_cloud(rays, sensor, boxes=ROOM, noise=0.01):
    """Return points (3, n) in the sensor frame, NaN for no return. `sensor` is one transform, or one per ray."""
    sensor = np.atleast_2d(sensor)
    directions = Rotation.from_quat(sensor[:, 3:]).apply(rays) + 1e-12
    ranges = np.full(len(rays), np.nan)
    for box in np.array(boxes, float):
        low, high = ((corner - sensor[:, :3]) / directions for corner in (box[:3], box[3:]))
        near, far = np.minimum(low, high), np.maximum(low, high)
        entry_ranges = near.max(axis=1)
        ranges = np.fmin(ranges, np.where((entry_ranges > 0) & (entry_ranges < far.min(axis=1)), entry_ranges, np.nan))
    return (rays.T * (ranges + np.random.default_rng(0).normal(0, noise, len(rays)))).astype(np.float32)


def compute_box_distances(points, boxes=WALLS):
    """Return the planar distance from each finite point (2, n) to the outline of the nearest box."""
    points, boxes = points[:, np.isfinite(points[0])].T[:, None], np.array(boxes, float)
    outside = np.maximum(boxes[:, :2] - points, points - boxes[:, 3:5])
    return np.abs(np.linalg.norm(np.maximum(outside, 0), axis=2) + np.minimum(outside.max(axis=2), 0)).min(axis=1)


def make_room_grid():
    """Return the room's walls as an occupancy grid."""
    centres = (np.mgrid[:220, :260][::-1].reshape(2, -1) * 0.05).T - (5.5, 5.5)
    cells = np.where(compute_box_distances(centres.T) < 0.01, 100, 0).astype(np.int8).reshape(220, 260)
    return OccupancyGrid(cells, 0.05, Pose(-5.525, -5.525))


def make_cloud_message(records, stamp=0.0, frame="lidar", **changes):
    """Return the structured array `records` as a PointCloud2-like object."""
    records = np.atleast_2d(records)
    codes = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8, "i8": 9, "u8": 10}
    fields = [
        SimpleNamespace(name=name, offset=offset, datatype=codes[dtype.str[1:]], count=1)
        for name, (dtype, offset) in records.dtype.fields.items()
    ]
    time = SimpleNamespace(sec=int(stamp), nanosec=round(stamp % 1 * 1e9))
    parts = {
        "header": SimpleNamespace(stamp=time, frame_id=frame),
        "height": records.shape[0],
        "width": records.shape[1],
        "fields": fields,
        "is_bigendian": records.dtype[0].byteorder == ">",
        "point_step": records.itemsize,
        "row_step": records.itemsize * records.shape[1],
        "data": np.frombuffer(records.tobytes(), np.uint8),
        "is_dense": True,
    }
    return SimpleNamespace(**parts | changes)
