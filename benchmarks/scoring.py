"""Speed of the scoring kernel against a NumPy implementation of the same model."""

import numpy as np

from benchmarks.halls import build_halls_map, simulate_scans
from benchmarks.tables import Row, Table, check_at_least
from benchmarks.timing import time_interleaved_ms
from probloc_ros.arrays import Floats
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.surface import DISTANCE_BIT, DISTANCE_UNITS, NORMAL_UNITS
from probloc_ros.models.beams import select_beams
from probloc_ros.registration.likelihood_field import FieldLikelihood, LikelihoodFieldModel

SIZES = (2000, 60), (2000, 360), (20000, 360)  # particles and beams


def score_with_numpy(scan: FieldLikelihood, poses: Floats) -> Floats:
    """Return `scan.log_sensor(poses)` by broadcasting over poses and beams. The map must not be rotated."""
    field = scan.field
    x, y = scan.beams.points[:2]
    width, peak, power = scan.model
    rows, columns = field.lines.shape
    px, py, yaw = poses[:, :, None]
    u = ((px + np.cos(yaw) * x - np.sin(yaw) * y - field.origin.x) / field.resolution).clip(0, columns - 1)
    v = ((py + np.sin(yaw) * x + np.cos(yaw) * y - field.origin.y) / field.resolution).clip(0, rows - 1)
    column, row = u.astype(int), v.astype(int)
    lines = field.lines[row, column]
    offset = lines.astype(np.int8) * (u - column - 0.5) + (lines >> 8).astype(np.int8) * (v - row - 0.5)
    distance = ((lines >> DISTANCE_BIT) / DISTANCE_UNITS + offset / NORMAL_UNITS) * field.resolution
    cauchy_weight = 1 / (1 + (distance / width) ** 2)
    return power * np.log(1 + peak * cauchy_weight * cauchy_weight * cauchy_weight).sum(axis=1)


def compare_with_numpy(particles: int, beams: int) -> Row:
    """Check that both implementations agree on one set of poses, then time them."""
    grid = build_halls_map()
    observation = simulate_scans(grid, beams)[0]
    scan = LikelihoodFieldModel(DistanceField(grid)).given(select_beams(observation, 10_000))
    poses = np.random.default_rng(0).normal(observation.odometry, (0.1, 0.1, 0.05), (particles, 3)).T.copy()
    np.testing.assert_allclose(scan.log_sensor(poses), score_with_numpy(scan, poses), rtol=0.01, atol=0.5)
    kernel_ms, numpy_ms = time_interleaved_ms(
        lambda: scan.log_sensor(poses), lambda: score_with_numpy(scan, poses), rounds=9
    )
    return {
        "Particles x beams": f"{particles} x {beams}",
        "Kernel, ms": kernel_ms,
        "ns per particle and beam": 1e6 * kernel_ms / (particles * scan.beams.points.shape[1]),
        "NumPy, ms": numpy_ms,
        "Times faster": numpy_ms / kernel_ms,
        "Goal": check_at_least(numpy_ms / kernel_ms, 10),
    }


def build_table() -> Table:
    """Return one row per size, on one thread."""
    return [compare_with_numpy(*size) for size in SIZES]
