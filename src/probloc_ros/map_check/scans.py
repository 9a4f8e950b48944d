"""A simulated scan at each floor sample, and the kernels that compare scans with the map."""

from math import ceil, cos, floor, isfinite, radians, sin, tau
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.geometry.symmetric import Symmetric, Vector
from probloc_ros.jit import kernel
from probloc_ros.map_check.floor import Floor, get_surface_line
from probloc_ros.map_check.parameters import CheckParameters
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.maps.surface import Lines

_MIN_RAYS_PER_TURN = 180
_MIN_RAYS_IN_VIEW = 45
_MIN_INLIER_DISTANCE = 0.15  # m
_CHUNK_SIZE = 4096  # samples cast at a time, which bounds the temporary memory


class ScanTable(NamedTuple):
    """Full-circle scans, in the frame of the distance field. A heading selects the rays in the field of view."""

    lines: Lines  # of the distance field
    scale: float  # field cells per metre
    inlier_distance: float  # m within which an endpoint lies on a surface
    spacing: float  # as in Floor
    sample_indices: Ints
    positions: Floats
    ranges: Floats  # (samples, rays), m; inf for no return
    directions: Floats  # (rays, 2): cos and sin, from angle 0
    view_ray_count: int  # rays in the field of view
    axes: Floats  # (samples,), rad modulo pi / 2: the dominant orientation of the visible surfaces


def cast_scans(grid: OccupancyGrid, field: DistanceField, floor: Floor, parameters: CheckParameters) -> ScanTable:
    """Simulate a noise-free scan of `grid` at every sample of `floor`."""
    view_fraction = radians(parameters.field_of_view) / tau
    ray_count = max(_MIN_RAYS_PER_TURN, 4 * ceil(_MIN_RAYS_IN_VIEW / view_fraction / 4))
    angles = np.arange(ray_count) * tau / ray_count
    rays = np.outer([0, 0, 1], angles)
    poses = np.vstack(
        [field.origin.transform_points(floor.positions.T), np.full(len(floor.positions), field.origin.yaw)]
    )
    ranges = np.empty((len(floor.positions), ray_count), np.float32)
    for first in range(0, len(ranges), _CHUNK_SIZE):
        chunk = np.s_[first : first + _CHUNK_SIZE]
        ranges[chunk] = grid.cast_rays(poses[:, chunk], rays, parameters.range)
    table = ScanTable(
        lines=field.lines,
        scale=1 / field.resolution,
        inlier_distance=max(_MIN_INLIER_DISTANCE, 1.5 * field.resolution),
        spacing=floor.spacing,
        sample_indices=floor.sample_indices,
        positions=floor.positions,
        ranges=ranges,
        directions=np.column_stack([np.cos(angles), np.sin(angles)]),
        view_ray_count=round(ray_count * view_fraction),
        axes=np.empty(len(ranges)),
    )
    _filter_returns_and_find_axes(table)
    return table


@kernel
def get_first_ray(table: ScanTable, heading: float) -> int:
    """Return the index of the first ray in view at `heading`. The following indices wrap around."""
    ray_count = len(table.directions)
    return (floor(heading / tau * ray_count + 0.5) - table.view_ray_count // 2) % ray_count


@kernel
def gather_endpoints(table: ScanTable, sample: int, heading: float, stride: int, endpoints: Floats) -> int:
    """Write every `stride`-th return in view to `endpoints`, relative to the sample's position. Return their count."""
    ranges, directions = table.ranges, table.directions
    count, ray = 0, get_first_ray(table, heading)
    for _ in range(0, table.view_ray_count, stride):
        distance = ranges[sample, ray]
        if isfinite(distance):
            endpoints[count, 0], endpoints[count, 1] = distance * directions[ray, 0], distance * directions[ray, 1]
            count += 1
        ray += stride
        ray -= len(directions) * (ray >= len(directions))
    return count


@kernel
def count_outliers(table: ScanTable, endpoints: Floats, count: int, x: float, y: float, rotation: float) -> int:
    """Count the first `count` endpoints that lie on no surface once rotated by `rotation` and moved to (x, y)."""
    lines, c, s = table.lines, cos(rotation), sin(rotation)
    outlier_count = 0
    for i in range(count):
        u, v = endpoints[i, 0], endpoints[i, 1]
        distance = get_surface_line(lines, table.scale, x + c * u - s * v, y + s * u + c * v)[2]
        outlier_count += abs(distance) > table.inlier_distance
    return outlier_count


@kernel
def build_normal_equations(
    table: ScanTable, endpoints: Floats, count: int, x: float, y: float, rotation: float
) -> tuple[Symmetric, Vector, int]:
    """Return J'WJ and J'Wr of the point-to-line residuals with Cauchy weights W, and the number of outliers."""
    lines, scale, inlier_distance, c, s = table.lines, table.scale, table.inlier_distance, cos(rotation), sin(rotation)
    xx = xy = xt = yy = yt = tt = gx = gy = gt = 0.0
    outlier_count = 0
    for i in range(count):
        u, v = c * endpoints[i, 0] - s * endpoints[i, 1], s * endpoints[i, 0] + c * endpoints[i, 1]
        nx, ny, distance = get_surface_line(lines, scale, x + u, y + v)
        outlier_count += abs(distance) > inlier_distance
        weight, lever = 1 / (1 + (distance / inlier_distance) ** 2), u * ny - v * nx
        wx, wy, wt = weight * nx, weight * ny, weight * lever
        xx, xy, xt, yy, yt, tt = (
            xx + wx * nx,
            xy + wx * ny,
            xt + wx * lever,
            yy + wy * ny,
            yt + wy * lever,
            tt + wt * lever,
        )
        gx, gy, gt = gx + wx * distance, gy + wy * distance, gt + wt * distance
    return (xx, xy, xt, yy, yt, tt), (gx, gy, gt), outlier_count


@kernel
def _filter_returns_and_find_axes(table: ScanTable) -> None:
    """Drop returns that the field has no surface for, as on the unobserved back of a wall, and fill in `axes`."""
    lines, ranges, directions = table.lines, table.ranges, table.directions
    for sample in range(len(ranges)):
        resultant = 0j
        for ray in range(len(directions)):
            if isfinite(ranges[sample, ray]):
                x = table.positions[sample, 0] + ranges[sample, ray] * directions[ray, 0]
                y = table.positions[sample, 1] + ranges[sample, ray] * directions[ray, 1]
                nx, ny, distance = get_surface_line(lines, table.scale, x, y)
                if abs(distance) > table.inlier_distance:
                    ranges[sample, ray] = np.inf
                squared = complex(nx, ny) * complex(nx, ny)
                resultant += squared * squared
        table.axes[sample] = np.arctan2(resultant.imag, resultant.real) / 4
