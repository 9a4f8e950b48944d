import numpy as np
import pytest

from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import Scan
from probloc_ros.preprocessing.sector_assembler import SectorAssembler
from probloc_ros.replay.run import ReplayRequest, open_replay
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.recording import record
from probloc_ros.simulation.run import Simulation

DEGREE = np.radians(1)


def create_sector(index, sector_count=4, direction=1):
    """Return the message `index` of a 10 Hz lidar. Each range is 1 plus the ray's angle in degrees."""
    width = 360 // sector_count
    first = direction * index * width % 360
    return Scan(index / sector_count / 10, 1.0 + first + np.arange(width), first * DEGREE, DEGREE, range_max=400.0)


def assemble(readings):
    assembler = SectorAssembler()
    return [revolution for reading in readings for revolution in assembler.add_reading(reading)] + assembler.flush()


def assert_rays_keep_their_angles(scan):
    degrees = np.rint((scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))) / DEGREE) % 360
    is_valid = np.isfinite(scan.ranges)
    np.testing.assert_array_equal(scan.ranges[is_valid], 1 + degrees[is_valid])


@pytest.mark.parametrize(("sector_count", "direction"), [(2, 1), (4, 1), (4, -1), (30, 1)])
def test_sectors_become_revolutions_with_rays_in_time_order(sector_count, direction):
    _, *revolutions = assemble(create_sector(index, sector_count, direction) for index in range(1 + 2 * sector_count))
    assert [len(merged) for _, merged in revolutions] == [sector_count - 1] * 2
    for scan, _ in revolutions:
        assert np.isfinite(scan.ranges).tolist() == [True] * 360
        assert (scan.angle_increment, scan.time_increment) == pytest.approx((direction * DEGREE, 0.1 / 360))
        assert_rays_keep_their_angles(scan)


def test_dropped_sector_leaves_a_gap_and_every_message_is_accounted_for():
    revolutions = assemble(create_sector(index) for index in range(11) if index != 3)
    assert [1 + len(merged) for _, merged in revolutions] == [1, 3, 4, 2]
    assert np.flatnonzero(np.isnan(revolutions[1].reading.ranges)).tolist() == list(range(180, 270))
    assert_rays_keep_their_angles(revolutions[1].reading)


@pytest.mark.parametrize("ray_count", [60, 270, 360])
def test_ordinary_scans_pass_at_once_even_if_their_first_angle_varies(ray_count):
    assembler = SectorAssembler()
    for index in range(5):
        scan = Scan(index / 10, np.ones(ray_count), 0.01 * (index % 3), DEGREE)
        ((reading, merged),) = assembler.add_reading(scan)
        assert (reading is scan, merged) == (True, ())


def test_cloud_sectors_are_merged_with_their_times():
    clouds = []
    for index in range(9):
        azimuths = (index + np.arange(500) / 500) * np.pi / 2
        clouds.append(Cloud(index / 40, np.array([np.cos(azimuths), np.sin(azimuths), 0 * azimuths])))
    _, first, second = assemble(clouds)
    assert (first.reading.stamp, second.reading.stamp, first.reading.points.shape) == (1 / 40, 5 / 40, (3, 2000))
    assert first.reading.get_time_span() == pytest.approx((0.0, 0.075))


@pytest.mark.parametrize("sensor", ["lidar", "rings"])
def test_replay_has_one_row_per_message_and_one_update_per_revolution(tmp_path, sensor):
    simulation = Simulation(SimulatorSettings(sensor=sensor, sectors=4, sweep=1.0, duration=3.0))
    record(simulation, tmp_path)
    stamps = []
    with open_replay(ReplayRequest(tmp_path / "bag", None, simulation.initial_pose)) as replay:
        results = replay.run([lambda time, observation, estimate: stamps.append(estimate.stamp)])
    assert (len(results), len(stamps), replay.notes) == (120, 31, [])
    truth = np.loadtxt(tmp_path / "truth.tum")[10:]
    rows = np.searchsorted(results["stamp"], truth[:, 0] - 0.001)
    assert np.hypot(results["x"][rows] - truth[:, 1], results["y"][rows] - truth[:, 2]).max() < 0.03
    assert set(results.states[rows]) == {"tracking"}
