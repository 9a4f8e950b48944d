import shutil
from dataclasses import replace

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.incident_bag import Channel, Incident, save_incident
from probloc_ros.io.map_writer import save_grid
from probloc_ros.io.maps import load_map
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.replay.recorded_settings import apply_recorded_settings
from probloc_ros.settings import Settings

SCAN = Channel("/scan", "sensor_msgs/msg/LaserScan", "sensor")
SETTINGS = {"global_frame_id": "map", "motion_source": "tf", "scan_topic": "/scan", "imu_topic": "/imu"}
SETTINGS |= {"extra_scan_topics": ["/silent"], "beams": 90, "calibrate": False, "deskew": False}
INCIDENT = Incident("lost", [(1.0, SCAN, bytes(100_000))], [], OccupancyGrid(np.zeros((2, 2), np.int8), 0.05), SETTINGS)


def test_oldest_recordings_are_deleted_beyond_the_disk_limit(tmp_path):
    paths = [save_incident(INCIDENT._replace(reason=f"lost{index}"), tmp_path, 250_000) for index in range(4)]
    assert sorted(tmp_path.iterdir()) == paths[2:]
    newest = save_incident(INCIDENT, tmp_path, 0)
    assert list(tmp_path.iterdir()) == [newest]


def test_only_the_recorders_own_files_are_deleted(tmp_path):
    annotated, renamed = (save_incident(INCIDENT, tmp_path, 1e9) for _ in range(2))
    (annotated / "notes.txt").write_text("aisle 7")
    shutil.copytree(renamed, tmp_path / "copy")
    renamed = renamed.rename(tmp_path / "keep")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/.probloc-recording").write_text("[")
    kept_files = {path for name in ("copy", "keep", "other") for path in (tmp_path / name).iterdir()}
    newest = save_incident(INCIDENT, tmp_path, 0)
    assert set(tmp_path.glob("*/*")) == {annotated / "notes.txt", *kept_files, *newest.iterdir()}


def test_errors_name_their_cause(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Check recording_directory"):
        save_incident(INCIDENT, tmp_path / "file", 0)
    with pytest.raises(InputError, match="no scan has been recorded"):
        save_incident(INCIDENT._replace(messages=[]), tmp_path, 0)


def test_recorded_settings_yield_to_the_users_and_load_no_code(tmp_path):
    incident = INCIDENT._replace(settings=SETTINGS | {"sensor_model": "their_module:Model"})
    with Bag(save_incident(incident, tmp_path, 0)) as bag:
        settings, notes = apply_recorded_settings(bag, Settings(beams=50), {"calibrate"})
    assert settings == replace(Settings(), beams=50, deskew=False, scan_topic="/scan", imu_topic="none")
    assert "their_module:Model" in notes[0]


def test_recording_carries_its_search_mask(tmp_path):
    cells = np.array([[0, 100], [-1, 0]], np.int8)
    save_grid(OccupancyGrid(cells, 0.5), tmp_path / "keepout.yaml")
    incident = INCIDENT._replace(settings=SETTINGS | {"search_mask_file": str(tmp_path / "keepout.yaml")})
    path = save_incident(incident, tmp_path, 0)
    (tmp_path / "keepout.yaml").unlink()
    with Bag(path) as bag:
        settings, notes = apply_recorded_settings(bag, Settings(), ())
    assert (load_map(settings.search_mask_file).cells.tolist(), notes) == ([[0, 100], [0, 0]], [])
    with Bag(save_incident(incident, tmp_path, 0)) as bag:
        settings, notes = apply_recorded_settings(bag, Settings(), ())
    assert (path.exists(), settings.search_mask_file, "is missing" in notes[0]) == (False, "", True)
