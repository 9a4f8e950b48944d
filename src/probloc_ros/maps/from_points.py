"""Projects a 3D map to an occupancy grid of the vertical surfaces near the ground."""

from math import ceil, degrees, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.maps import point_checks
from probloc_ros.maps.grid import FREE, OCCUPIED, UNKNOWN, WALL_BAND, OccupancyGrid
from probloc_ros.maps.ground import GROUND_RESOLUTION, compute_cell_indices, estimate_ground
from probloc_ros.settings.limits import MAX_MAP_CELLS

# For each up axis, the rotation that turns it into z, as the rows of a matrix.
UP_AXES = {
    "z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "-y": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "x": ((0, 0, -1), (0, 1, 0), (1, 0, 0)),
    "-x": ((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
}
_FINEST_RESOLUTION = 0.05  # m
_TARGET_CELL_COUNT = 30_000_000  # A larger map gets a coarser resolution.
_MAX_POINTS = 15_000_000  # Each takes over 100 bytes of memory.
_OUTLIER_MARGIN = 20.0  # m beyond the 0.1 % and 99.9 % quantiles
_SAMPLE_SIZE = 300_000  # points
_TILE_SIZE = 4.0  # m
_NORMAL_VOXEL_SIZE = 0.15  # m
_NORMAL_NEIGHBOR_COUNT = 12
_MIN_TILT = 0.005  # rad; a map that is tilted less keeps its frame exactly
_MIN_WALL_HEIGHT = 0.15  # m of vertical extent within the band, which a floor or a table top lacks
_MIN_RELATIVE_DENSITY = 0.4  # A cell with fewer points, relative to its densest neighbour, has only that one's noise.
_MAX_FLOOR_GAP = 1.0  # m between observed cells, across which the floor counts as observed


class GridOptions(NamedTuple):
    """The user's choices for the projection. None selects the default."""

    resolution: float | None = None  # m
    up_axis: str | None = None  # a key of UP_AXES; the default is z, after a check
    z_range: tuple[float, float] | None = None  # m along the up axis; other points are dropped


class ProjectedMap(NamedTuple):
    """A grid, and the notes that its user should see."""

    grid: OccupancyGrid
    tilt: float  # rad by which the points were levelled
    notes: list[str]


def build_grid_from_points(points: Floats, options: GridOptions = GridOptions()) -> ProjectedMap:  # noqa: B008
    """Project `points` (n, 3), in metres. Raise InputError if they are no usable map."""
    points = _select_points(points, options)
    subsample = points[:: 1 + len(points) // _SAMPLE_SIZE]
    point_checks.check_precision(subsample)
    point_checks.check_units(subsample)
    tile_sample = _sample_tiles(points)
    spacing = float(np.median(KDTree(tile_sample).query(tile_sample[:: 1 + len(tile_sample) // 5000], 2)[0][:, 1]))
    surface_points, normals = _estimate_normals(tile_sample)
    if options.up_axis is None:
        point_checks.check_up_axis(subsample, normals)
    notes = []
    levelling = _estimate_levelling(normals)
    tilt = float(levelling.magnitude()) if levelling.magnitude() > _MIN_TILT else 0.0
    if tilt:
        # The pivot is the point of the map nearest to its origin, which in a georeferenced map is kilometres away.
        pivot = np.zeros(3).clip(*np.quantile(subsample, [0.01, 0.99], axis=0))
        points, surface_points = ((each - pivot) @ levelling.as_matrix().T + pivot for each in (points, surface_points))
        normals = levelling.apply(normals)
        notes.append(
            f"The map was tilted by {degrees(tilt):.1f} degrees, and was levelled about {_format_point(pivot)}."
        )
    corner = np.floor(points[:, :2].min(axis=0) - _MAX_FLOOR_GAP)
    width, height = points[:, :2].max(axis=0) + _MAX_FLOOR_GAP - corner
    resolution = _select_resolution(width, height, options.resolution)
    ground = estimate_ground(points[:, :2] - corner, points[:, 2])
    cells = _rasterize_points(
        points[:, :2] - corner, _get_heights(points, corner, ground), (width, height), resolution, spacing
    )
    surface_heights = _get_heights(surface_points, corner, ground)
    if (floor_height := point_checks.find_upper_floor(surface_heights, normals)) is not None:
        z = floor_height + float(np.median(surface_points[:, 2] - surface_heights))
        notes.append(
            f"The map seems to have another storey at z = {z:.1f} m. Only the lowest is used. "
            f"For that one, run `probloc grid` with --z-range {z - 0.15:.2f} {z + 2.5:.2f}."
        )
    return ProjectedMap(OccupancyGrid(cells, resolution, Pose(*corner.tolist())), tilt, notes)


def _select_points(points: Floats, options: GridOptions) -> Floats:
    """Return the valid points with z up, without those far from the rest or outside the requested z range."""
    points = points[:: 1 + len(points) // _MAX_POINTS]
    points = points[np.isfinite(points).all(axis=1) & points.any(axis=1)].astype(np.float64, copy=False)
    if options.up_axis:
        points = points @ np.array(UP_AXES[options.up_axis], np.float64).T
    if options.z_range:
        points = points[(points[:, 2] >= options.z_range[0]) & (points[:, 2] <= options.z_range[1])]
    if len(points) <= _NORMAL_NEIGHBOR_COUNT:
        raise InputError(
            f"has {len(points)} usable points{' in --z-range' * bool(options.z_range)}, too few for a map."
        )
    low, high = np.quantile(points[:: 1 + len(points) // _SAMPLE_SIZE], [0.001, 0.999], axis=0)
    margin = _OUTLIER_MARGIN + (high - low) / 2
    return points[((points > low - margin) & (points < high + margin)).all(axis=1)]  # type: ignore[no-any-return]


def _sample_tiles(points: Floats) -> Floats:
    """Return the points of a pseudo-random subset of tiles, so that each point keeps its neighbours."""
    x, y = (points[:, :2] // _TILE_SIZE).astype(np.int64).T
    buckets = (x * 7919 + y * 104_729) % ceil(len(points) / _SAMPLE_SIZE)
    sample: Floats = points[buckets == buckets[len(buckets) // 2]][: 3 * _SAMPLE_SIZE]
    return sample[_find_unique_rows(sample)]


def _find_unique_rows(rows: Floats) -> Ints:
    """Return the index of each distinct row's first occurrence. `np.unique(axis=0)` is several times slower."""
    order = np.lexsort(rows.T[::-1])
    return order[np.diff(rows[order], axis=0, prepend=np.nan).any(axis=1)]


def _estimate_normals(sample: Floats) -> tuple[Floats, Floats]:
    """Return evenly spaced points on the planar surfaces of `sample`, and their normals."""
    if len(points := sample[_find_unique_rows(np.floor(sample / _NORMAL_VOXEL_SIZE))]) <= _NORMAL_NEIGHBOR_COUNT:
        return np.empty((0, 3)), np.empty((0, 3))
    queries = points[:: 1 + len(points) // 20_000]
    neighbors = points[KDTree(points).query(queries, _NORMAL_NEIGHBOR_COUNT)[1]]
    neighbors -= neighbors.mean(axis=1, keepdims=True)
    eigenvalues, eigenvectors = np.linalg.eigh(neighbors.transpose(0, 2, 1) @ neighbors)
    is_planar = (eigenvalues[:, 0] < 0.05 * eigenvalues[:, 1]) & (eigenvalues[:, 1] > 0.1 * eigenvalues[:, 2])
    return queries[is_planar], eigenvectors[is_planar, :, 0]


def _estimate_levelling(normals: Floats) -> Rotation:
    """Return the smallest rotation that makes the walls vertical. Floors weigh little, since they may slope."""
    up = np.array([0.0, 0.0, 1.0])
    for tolerance in (0.6, 0.3, 0.1, 0.05, 0.05):  # rad
        alignment = (normals @ up) ** 2
        floor_weights = 0.02 * np.exp((alignment - 1) / tolerance**2)
        weights = np.where(alignment > 0.5, floor_weights, -np.exp(-alignment / tolerance**2))
        best = np.linalg.eigh((normals.T * weights) @ normals + np.outer(up, up))[1][:, -1]
        up = best if best[2] > 0 else -best
    return Rotation.align_vectors([[0.0, 0.0, 1.0]], [up])[0]


def _select_resolution(width: float, height: float, requested: float | None) -> float:
    """Return the resolution for a map of `width` x `height` metres; raise InputError if the grid would be too large."""
    multiple = min(ceil(sqrt(width * height / _TARGET_CELL_COUNT) / _FINEST_RESOLUTION), 5)
    resolution = requested or multiple / round(1 / _FINEST_RESOLUTION)
    if width * height > MAX_MAP_CELLS * min(resolution, GROUND_RESOLUTION) ** 2:
        size = f"{width:,.0f} x {height:,.0f} m, which is over {MAX_MAP_CELLS:,} cells of {resolution} m"
        raise InputError(f"spans {size}. Crop it, check that it is in metres, or give a coarser resolution.")
    return resolution


def _get_heights(points: Floats, corner: Floats, ground: Floats) -> Floats:
    """Return each point's height above `ground`, a grid whose origin is `corner`."""
    return points[:, 2] - ground.ravel()[compute_cell_indices(points[:, :2] - corner, GROUND_RESOLUTION, ground.shape)]


def _rasterize_points(
    offsets: Floats, heights: Floats, size: tuple[float, float], resolution: float, spacing: float
) -> NDArray[np.int8]:
    """Return the cells of a grid of `size` metres, from the points' `offsets` from its origin and their `heights`."""
    shape = ceil(size[1] / resolution), ceil(size[0] / resolution)
    indices = compute_cell_indices(offsets, resolution, shape)
    is_in_band = (heights > WALL_BAND[0]) & (heights < WALL_BAND[1])
    walls = _find_walls(indices[is_in_band], heights[is_in_band], shape, spacing / resolution)
    if not walls.any():
        raise InputError(
            f"has no vertical surface within {WALL_BAND[1]:.0f} m of the ground. Check that z is up, in metres."
        )
    observed = np.zeros(shape, np.uint8)
    observed.flat[indices] = 1
    is_free = ndimage.grey_closing(observed, size=ceil(_MAX_FLOOR_GAP / resolution) | 1)
    cells = np.where(is_free, np.int8(FREE), np.int8(UNKNOWN))
    cells[walls] = OCCUPIED
    return cells


def _format_point(point: Floats) -> str:
    return "({:.1f}, {:.1f}, {:.1f})".format(*point + 0.0)


def _find_walls(cells: Ints, heights: Floats, shape: tuple[int, int], spacing: float) -> Bools:
    """Return the mask of cells with a vertical extent. `spacing` is the distance between points, in cells."""
    counts = np.zeros(shape, np.float32)
    low = np.full(shape, np.inf, np.float32)
    high = np.zeros(shape, np.float32)
    np.add.at(counts.ravel(), cells, np.float32(1))
    np.minimum.at(low.ravel(), cells, heights.astype(np.float32))
    np.maximum.at(high.ravel(), cells, heights.astype(np.float32))
    window = max(int(spacing) | 1, 3)
    walls: Bools = ndimage.maximum_filter(high, window) - ndimage.minimum_filter(low, window) > _MIN_WALL_HEIGHT
    if spacing < 2:  # Two stray points are no wall, unless the map is so sparse that walls have no more.
        walls &= window**2 * ndimage.uniform_filter(counts, window) > 2.5
    walls &= counts > _MIN_RELATIVE_DENSITY * ndimage.maximum_filter(counts, window)
    if spacing > 1 and len(wall_cells := np.argwhere(walls)):  # Join the isolated cells of a downsampled map.
        starts, ends = wall_cells[KDTree(wall_cells).query_pairs(1.5 * spacing + 1, output_type="ndarray").T]
        for fraction in np.linspace(0, 1, ceil(2 * spacing) + 2):
            walls[tuple(np.rint(starts + fraction * (ends - starts)).astype(int).T)] = True
    return walls
