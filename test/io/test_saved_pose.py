from dataclasses import replace

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.saved_pose import SavedPose, compute_map_checksum, load_pose, save_pose
from probloc_ros.maps.grid import OccupancyGrid

POSE = Pose(500_000.25, -2.5, 3.0)


@pytest.mark.parametrize("frame", ["map", "robot_1/map", "floor: #2", "off", "étage"])
def test_saved_pose_reads_back(tmp_path, frame):
    save_pose(tmp_path / "new/pose", SavedPose(POSE, frame, 12.5, "grid-1"))
    assert load_pose(tmp_path / "new/pose", frame, "grid-1").pose == POSE


def test_uncertainty_follows_from_motion_and_exit(tmp_path):
    loaded = []
    for is_moving, is_clean_exit in (False, True), (False, False), (True, True), (True, False):
        saved = SavedPose(POSE, "map", 12.5, "grid-1", is_moving, is_clean_exit)
        save_pose(tmp_path / "pose", saved)
        loaded.append(load_pose(tmp_path / "pose", "map", "grid-1"))
        assert loaded[-1] == saved
    assert (np.diff([saved.covariance.diagonal() for saved in loaded], axis=0) > 0).all()
    assert 0 < loaded[-1].confidence < loaded[0].confidence < 1


def test_newer_version_is_refused(tmp_path):
    (tmp_path / "pose").write_text("{x: 1, y: 2, yaw: 0, version: 3}")
    with pytest.raises(InputError, match=r'"version" is 3.*upgrade'):
        load_pose(tmp_path / "pose", "map", "grid-1")


def test_file_that_names_no_map_is_accepted(tmp_path):
    (tmp_path / "pose").write_text("timestamp: 1.0\nframe_id: map\nx: 500000.25\ny: -2.5\nz: 0.0\nyaw: 3.0\n")
    assert load_pose(tmp_path / "pose", "map", "grid-1").pose == POSE


@pytest.mark.parametrize(
    "text",
    ["", "x: 1\ny: 2", "x: .nan\ny: 2\nyaw: 0", "{x: 1, y: 2, yaw: 0, frame_id: b}", "{x: 1, y: 2, yaw: 0, map: b}"],
)
def test_corrupt_or_foreign_file_is_refused(tmp_path, text):
    (tmp_path / "pose").write_text(text)
    with pytest.raises(InputError, match="pose: "):
        load_pose(tmp_path / "pose", "map", "grid-1")


def test_failed_write_leaves_the_old_pose(tmp_path):
    save_pose(tmp_path / "pose", SavedPose(POSE, "map"))
    with pytest.raises(UnicodeEncodeError):
        save_pose(tmp_path / "pose", SavedPose(Pose(), "map", map_checksum="\ud800"))
    assert load_pose(tmp_path / "pose", "map", "any").pose == POSE
    assert len(list(tmp_path.iterdir())) == 1


def test_checksum_follows_the_cells_and_their_placement():
    grid = OccupancyGrid(np.zeros((2, 3), np.int8), 0.05)
    changes = [{"cells": np.eye(2, 3, dtype=np.int8)}, {"cells": grid.cells.T}, {"resolution": 0.1}, {"origin": POSE}]
    assert len({compute_map_checksum(replace(grid, **change)) for change in [{}, *changes]}) == 5
    assert compute_map_checksum(replace(grid, origin=Pose(-1e-12))) == compute_map_checksum(grid)
