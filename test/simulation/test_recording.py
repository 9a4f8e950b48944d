import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.io.maps import load_map
from probloc_ros.io.trajectories import read_tum
from probloc_ros.replay.run import ReplayRequest, open_replay
from probloc_ros.report.metrics import compute_scores
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.recording import record
from probloc_ros.simulation.run import Simulation

ROTATED_SWEEPING_LIDAR = {
    "sweep": 1.0,
    "speed": 1.5,
    "upside_down": True,
    "mount_yaw": 1.5,
    "mount_y": 0.1,
    "map_kind": "surveyed",
}
RINGS = {"sensor": "rings", "sweep": 1.0, "speed": 1.5, "mount_yaw": 3.0, "mount_pitch": 0.1}
DEPTH = {"sensor": "depth", "mount_pitch": 0.2, "start_error": 0.0, "range_noise": 0.005}


@pytest.mark.parametrize(
    ("storage", "values"), [("mcap", {}), ("sqlite3", ROTATED_SWEEPING_LIDAR), ("mcap", RINGS), ("sqlite3", DEPTH)]
)
def test_replay_of_recording_matches_ground_truth(tmp_path, storage, values):
    simulation = Simulation(SimulatorSettings(duration=10, **values))
    assert record(simulation, tmp_path, storage) == simulation.count_scans() == 100
    grid = load_map(tmp_path / "map.yaml")
    np.testing.assert_array_equal(grid.cells, simulation.map.cells)
    assert grid.origin == pytest.approx(simulation.map.origin)
    with open_replay(ReplayRequest(tmp_path / "bag", None, simulation.initial_pose)) as replay:
        scores = compute_scores(replay.run().to_trajectory(), read_tum(tmp_path / "truth.tum"))
    assert scores.compared == 100
    assert scores.rmse < (0.04 if values is DEPTH else 0.02)  # A camera often sees one wall only.


def test_count_scans_matches_route_length():
    simulation = Simulation(SimulatorSettings(scenario="twin_rooms", seed=4, people=3))
    assert simulation.count_scans() == len(list(simulation))


def test_recording_is_atomic_and_does_not_overwrite(tmp_path):
    (tmp_path / "map.yaml").write_text("mine")
    with pytest.raises(InputError, match=r"map\.yaml exists already"):
        record(Simulation(), tmp_path)
    with pytest.raises(ZeroDivisionError):
        record(Simulation(), tmp_path / "new", on_scan=lambda: 1 / 0)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
