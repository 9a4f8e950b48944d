import re
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import trimesh
from pypcd4 import Encoding, PointCloud
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from boxes import ROOM, WALLS, cast_cloud, compute_box_distances, make_ring_directions, make_transform
from probloc_ros.errors import InputError
from probloc_ros.io.maps import load_map
from probloc_ros.io.point_files import read_points
from probloc_ros.maps.from_points import build_grid_from_points
from recordings import run_probloc

CRATE, LAMP = (-2, -2, 0, -1, -1, 0.7), (0, 1, 2.3, 1, 2, 2.7)
SOLID = [*WALLS, CRATE]


@cache
def get_room_points():
    """Return the room's points (n, 3), as 3D SLAM accumulates them."""
    positions = [(x, y, 0.8) for x in (-3, 0.5, 4.5) for y in (-2.5, 1.0)]
    clouds = [
        cast_cloud(make_ring_directions(32, 400, 0.7), make_transform(*position), [*ROOM, CRATE, LAMP], 0.015).T
        + position
        for position in positions
    ]
    return np.concatenate(clouds)


def assert_matches_room(grid, shift=(0.0, 0.0), tolerance=0.06):
    """Only the walls and the crate are occupied. The room is free, and the outside is unknown."""
    walls = grid.to_points(np.argwhere(grid.cells == 100)[:, ::-1].T) - np.reshape(shift, (2, 1))
    assert np.quantile(compute_box_distances(walls, SOLID), 0.99) < tolerance
    expected = [*((x, -3) for x in np.arange(-4, 6, 0.1)), *((-4, y) for y in np.arange(-3, 4, 0.1)), (-1, -1.5)]
    assert np.quantile(KDTree(walls.T).query(expected)[0], 0.97) < tolerance + grid.resolution / 2
    assert KDTree(walls.T).query((-1, -1.5))[0] < 2 * tolerance
    columns, rows = grid.to_cells(np.add([(0.5, 1.5), (2, -1), (-4.6, 0)], shift).T).astype(int)
    assert grid.cells[rows, columns].tolist() == [0, 0, -1]


@pytest.mark.parametrize("shift", [(0, 0, 0), (0, 0, -1.3), (500_000, 4_000_000, 310)])
def test_ground_is_found_at_any_height(shift):
    grid, tilt, _ = build_grid_from_points(get_room_points() + np.array(shift, float))
    assert_matches_room(grid, shift[:2])
    assert (grid.resolution, tilt) == (0.05, 0)


def test_tilted_map_is_levelled():
    grid, tilt, _ = build_grid_from_points(Rotation.from_rotvec([0.2, -0.3, 0]).apply(get_room_points()))
    assert_matches_room(grid)
    assert tilt == pytest.approx(0.36, abs=0.01)


def test_sloping_floor_is_neither_levelled_nor_occupied():
    grid, tilt, _ = build_grid_from_points(get_room_points() + np.outer(get_room_points()[:, 0], [0, 0, 0.1]))
    assert_matches_room(grid)
    assert tilt == 0


def test_outliers_and_reflections_are_ignored():
    rng = np.random.default_rng(0)
    mirrored = rng.uniform((-4, -3, -2.5), (6, 2, -0.5), (600, 3))
    dust = rng.uniform((-4, -3, 0), (6, 2, 3), (100, 3))
    assert_matches_room(
        build_grid_from_points(np.vstack([get_room_points(), mirrored, dust, [(1e6, 0, 0), (np.nan,) * 3]]))[0]
    )


@pytest.mark.parametrize("depth", [3.0, 8.0])
def test_below_ground_points_do_not_remove_walls(depth):
    pit = np.random.default_rng(0).uniform((0, -2.5, -depth), (1.5, -1, 0.02 - depth), (2000, 3))
    assert_matches_room(build_grid_from_points(np.vstack([get_room_points(), pit]))[0])


def test_ceiling_over_unobserved_floor_is_not_ground():
    x, y, z = np.mgrid[6.2:14:0.1, -3:2:0.1, 3:3.6:0.1].reshape(3, -1)
    beams = np.column_stack([x, y, z])[(z > 3.45) | (x % 2 < 0.1)]
    assert_matches_room(build_grid_from_points(np.vstack([get_room_points(), beams]))[0])


def test_downsampled_map_has_closed_walls():
    _, voxels = np.unique((get_room_points() + 0.07) // 0.2, axis=0, return_inverse=True)
    centroids = np.array([np.bincount(voxels, column) for column in get_room_points().T]) / np.bincount(voxels)
    grid, _, _ = build_grid_from_points(centroids.T)
    assert_matches_room(grid, tolerance=0.11)


@pytest.mark.parametrize("file_name", ["ascii.pcd", "binary.pcd", "binary_compressed.PCD", "ascii.ply", "binary.ply"])
def test_pcd_and_ply_encodings_load(tmp_path, file_name):
    encoding, suffix = file_name.split(".")
    if suffix == "ply":
        trimesh.PointCloud(get_room_points()[::3]).export(tmp_path / file_name, encoding=encoding)
    else:
        PointCloud.from_xyz_points(get_room_points()[::3].astype(np.float32)).save(
            tmp_path / file_name, Encoding(encoding)
        )
    if encoding == "ascii":
        (tmp_path / file_name).write_bytes((tmp_path / file_name).read_bytes().replace(b"\n", b" \r\n"))
    assert_matches_room(load_map(tmp_path / file_name), tolerance=0.08)


def test_mesh_faces_become_walls(tmp_path):
    parts = [trimesh.creation.box(bounds=[(0, 0, 0), corner]) for corner in [(4, 3, 0.01), (4, 0.01, 2)]]
    trimesh.util.concatenate(parts).export(tmp_path / "mesh.ply")
    grid = load_map(tmp_path / "mesh.ply")
    assert 75 <= (grid.cells == 100).any(axis=0).sum() <= 82
    assert (grid.cells == 100).any(axis=1).sum() == 1


def test_grid_command_writes_same_grid_and_never_overwrites(tmp_path):
    PointCloud.from_xyz_points(get_room_points().astype(np.float32)).save(tmp_path / "site.pcd")
    assert run_probloc("grid", tmp_path / "site.pcd", "--out", tmp_path).status == 0
    derived, written = load_map(tmp_path / "site.pcd"), load_map(tmp_path / "map.yaml")
    assert np.array_equal(written.cells, derived.cells)
    assert (written.resolution, written.origin) == (derived.resolution, derived.origin)
    assert "already exists" in run_probloc("grid", tmp_path / "site.pcd", "--out", tmp_path).err


@pytest.mark.parametrize(
    ("name", "get_points", "kept_fraction", "message"),
    [
        ("a.pcd", lambda: get_room_points(), 0.5, "is truncated"),
        ("a.ply", lambda: get_room_points(), 0.5, "is truncated"),
        ("a.pcd", lambda: get_room_points(), 0, "not a PCD file"),
        ("a.ply", lambda: get_room_points(), 0, "not a PLY file"),
        ("a.pcd", lambda: get_room_points()[:3], 1, "too few"),
        ("a.pcd", lambda: get_room_points() * (1, 1, 0), 1, "no vertical surface"),
        ("a.pcd", lambda: get_room_points() * 1000, 1, "in metres"),
    ],
)
def test_invalid_file_error_names_the_cause(tmp_path, name, get_points, kept_fraction, message):
    path = tmp_path / name
    if path.suffix == ".ply":
        trimesh.PointCloud(get_points()).export(path)
    else:
        PointCloud.from_xyz_points(get_points().astype(np.float32)).save(path, Encoding.BINARY)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load_map(path)


@pytest.mark.parametrize("name", ["binary.pcd", "compressed.pcd"])
def test_real_files_load(shared, name):
    cells = load_map(shared / "data/clouds" / name).cells
    assert 300 < (cells == 100).sum() < (cells == 0).sum() / 10


def test_georeferenced_map_is_levelled_without_shifting():
    offset = np.array([500_000.0, 4_000_000.0, 310.0])
    grid, tilt, notes = build_grid_from_points(Rotation.from_rotvec([0.007, 0, 0]).apply(get_room_points()) + offset)
    assert_matches_room(grid, offset[:2])
    assert (tilt, "tilted by 0.4 degrees" in notes[0]) == (pytest.approx(0.007, abs=0.001), True)


PLY_HEADER = "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n"
PCL_PLY_TAIL = "element face 0\nelement camera 1\nproperty float view_px\nproperty float view_py\nend_header\n"


def format_rows(points, separator=" "):
    return "".join(f"{x:.3f}{separator}{y:.3f}{separator}{z:.3f}\n" for x, y, z in points)


@pytest.mark.parametrize(
    ("name", "header", "is_binary"),
    [
        (
            "a.pcd",
            "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA ascii\n",
            False,
        ),
        ("a.pcd", "VERSION .6\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nPOINTS 2\nDATA binary\n", True),
        ("a.pcd", "# .PCD v.5\nCOLUMNS x y z\nPOINTS 2\nDATA ascii\n", False),
        ("a.ply", PLY_HEADER.format("binary_little_endian", 2) + PCL_PLY_TAIL, True),
        ("a.ply", PLY_HEADER.format("ascii", 2) + PCL_PLY_TAIL, False),
    ],
    ids=["no COUNT", "version .6", "version .5", "PCL binary", "PCL ascii"],
)
def test_headers_that_pcl_accepts_are_read(tmp_path, name, header, is_binary):
    points = np.array([[1, 2, 3], [4, 5, 6.5]])
    body = points.astype("<f4").tobytes() if is_binary else format_rows(points, "\t").encode()
    camera = (bytes(8) if is_binary else b"0 0\n") * ("camera" in header)
    (tmp_path / name).write_bytes(header.encode() + body + camera)
    assert np.array_equal(read_points(tmp_path / name), points)


def test_files_written_by_pcl_are_read(shared):
    sizes = {path.name: read_points(path).shape for path in (shared / "data/point-maps").iterdir()}
    assert sizes == {"no_count.pcd": (50, 3), "version_6.pcd": (50, 3), "pcl_default.ply": (100_000, 3)}


def test_truncated_ascii_ply_is_rejected(tmp_path):
    (tmp_path / "a.ply").write_text(
        PLY_HEADER.format("ascii", 1000) + "end_header\n" + format_rows(get_room_points()[:900])
    )
    with pytest.raises(InputError, match="truncated: it has 900 of the 1,000 rows"):
        load_map(tmp_path / "a.ply")


def test_out_of_memory_is_reported_as_such(tmp_path):
    save_pcd(tmp_path / "a.pcd", get_room_points()[:20])
    with patch.object(PointCloud, "from_fileobj", side_effect=MemoryError), pytest.raises(InputError, match="memory"):
        load_map(tmp_path / "a.pcd")


def save_pcd(path, points):
    PointCloud.from_xyz_points(points.astype(np.float32)).save(path, Encoding.BINARY)
    return path


def test_utm_coordinates_are_rejected_in_float32_and_kept_in_text(tmp_path):
    offset = (500_000, 4_000_000, 310)
    points = get_room_points()[::3].astype(float) + offset
    with pytest.raises(InputError, match=r"y coordinates, near 4,000,004, are rounded to steps of 0.25 m"):
        load_map(save_pcd(tmp_path / "a.pcd", points))
    (tmp_path / "a.ply").write_text(PLY_HEADER.format("ascii", len(points)) + "end_header\n" + format_rows(points))
    assert_matches_room(load_map(tmp_path / "a.ply"), offset[:2], tolerance=0.08)


@pytest.mark.parametrize(
    ("matrix", "message", "options"),
    [
        (100 * np.eye(3), "not in metres.*--scale 0.01", ("--scale", 0.01)),
        ([[1, 0, 0], [0, 0, 1], [0, -1, 0]], "seems to have y up.*--up y", ("--up", "y")),
        ([[1, 0, 0], [0, 0, -1], [0, 1, 0]], "seems to have y up.*--up -y", ("--up", "-y")),
    ],
)
def test_wrong_unit_or_up_axis_is_rejected_with_the_option_that_fixes_it(tmp_path, matrix, message, options):
    path = save_pcd(tmp_path / "a.pcd", get_room_points()[::3] @ np.transpose(matrix))
    with pytest.raises(InputError, match=message):
        load_map(path)
    assert run_probloc("grid", path, "--out", tmp_path, *options).status == 0
    assert_matches_room(load_map(tmp_path / "map.yaml"), tolerance=0.08)


def test_upper_storey_is_reported_and_can_be_selected(tmp_path, caplog):
    assert build_grid_from_points(get_room_points()).notes == []
    path = save_pcd(
        tmp_path / "a.pcd", np.vstack([get_room_points()[::3] + offset for offset in [(0, 0, 0), (1, 0, 3.3)]])
    )
    load_map(path)
    z_range = re.search(r"another storey at z = 3\.3 m.*--z-range (\S+) (\S+)\.", caplog.text).groups()
    assert run_probloc("grid", path, "--out", tmp_path, "--z-range", *z_range).status == 0
    assert_matches_room(load_map(tmp_path / "map.yaml"), (1, 0), tolerance=0.08)
