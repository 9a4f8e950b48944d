"""The search mask and the dock poses in `probloc replay`, on two identical rooms."""

import numpy as np
import pytest

from probloc_ros import OccupancyGrid, Pose
from probloc_ros.io.map_writer import save_grid
from probloc_ros.io.trajectories import read_tum
from recordings import read_pose_rows, record_bag, run_probloc, simulate_drive

WEST, EAST = (4.5, 5.5, 2.0), (12.5, 5.5, 2.0)
DRIVE_SETTINGS = {"scenario": "twin_rooms", "start": EAST, "wait": 0.4}


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return record_bag(tmp_path_factory.mktemp("twin_rooms") / "bag", simulate_drive(2.0, **DRIVE_SETTINGS))


def test_search_mask_confirms_the_other_room_in_both_passes(bag, tmp_path):
    save_grid(OccupancyGrid(np.full((80, 36), 100, np.int8), 0.5, Pose(-10.0, -20.0)), tmp_path / "west.yaml")
    options = "--set", f"search_mask_file={tmp_path / 'west.yaml'}", "--smooth", "--no-report"
    assert run_probloc("replay", bag, *options, "--out", tmp_path).status == 0
    assert read_pose_rows(tmp_path)[-1]["state"] == "tracking"
    assert simulate_drive(2.0, **DRIVE_SETTINGS).errors(read_tum(tmp_path / "smoothed.tum")).max() < 0.05


@pytest.mark.parametrize("dock", [WEST, EAST])
def test_dock_from_a_parameter_file_leads_without_confirmation(bag, tmp_path, dock):
    (tmp_path / "p.yaml").write_text(f"localizer: {{ros__parameters: {{dock_poses: {list(dock)}}}}}")
    assert run_probloc("replay", bag, "--params", tmp_path / "p.yaml", "--no-report", "--out", tmp_path).status == 0
    rows = read_pose_rows(tmp_path)
    assert "tracking" not in {row["state"] for row in rows}
    assert float(rows[-1]["x"]) == pytest.approx(dock[0], abs=2)


def test_missing_search_mask_is_named(bag, tmp_path):
    result = run_probloc("replay", bag, "--set", "search_mask_file=absent.yaml", "--out", tmp_path)
    assert (result.status, "search_mask_file: absent.yaml" in result.err) == (1, True)
