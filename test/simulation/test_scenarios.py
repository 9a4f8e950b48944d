from math import dist, pi

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.io.programs import load_program
from probloc_ros.maps.grid import FREE, UNKNOWN, OccupancyGrid
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.resources import share_path
from probloc_ros.settings.simulator import SCENARIOS, SimulatorSettings
from probloc_ros.simulation.motion import Twist
from probloc_ros.simulation.run import Simulation
from probloc_ros.simulation.site import WORLDS

NOISELESS = {"range_noise": 0.0, "dropouts": 0.0}


def run_simulation(world_map=None, **values):
    simulation = Simulation(SimulatorSettings(**values), world_map)
    return simulation, list(simulation.steps())


def compute_range_errors(simulation, step, world=None):
    """Return the measured ranges minus the ranges cast in `world`, by default the localizer's map."""
    scan = step.observation.scan
    rays = np.array(np.broadcast_arrays(0.1, 0, scan.angle_min + np.arange(len(scan.ranges)) * scan.angle_increment))
    expected = (world or simulation.map).cast_rays(np.array(step.truth)[:, None], rays, scan.range_max)[0]
    return np.minimum(scan.ranges, scan.range_max) - np.minimum(expected, scan.range_max)


def compute_mismatch_fractions(simulation, steps):
    return np.array([np.mean(abs(compute_range_errors(simulation, step)) > 0.25) for step in steps])


def get_cell_values(grid, points):
    column, row = grid.to_cells(points).astype(int)
    return grid.cells[row, column]


def get_true_path(steps):
    return np.array([step.truth for step in steps]).T


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_seed_determines_run(scenario):
    first, again, other = (
        run_simulation(scenario=scenario, seed=seed, duration=4.0, scan_rate=2.5)[1][-1] for seed in (1, 1, 2)
    )
    assert (first.truth, first.observation.odometry) == (again.truth, again.observation.odometry)
    np.testing.assert_array_equal(first.observation.scan.ranges, again.observation.scan.ranges)
    assert not np.array_equal(first.observation.scan.ranges, other.observation.scan.ranges, equal_nan=True)
    assert first.observation.odometry != other.observation.odometry or scenario in ("trailer", "dead_odometry")


@pytest.mark.parametrize("world", [*WORLDS, "random"])
@pytest.mark.parametrize(
    "options", [{"clutter": True}, {"speed": 2.0, "turn_rate": 2.5}, {"omnidirectional": True}], ids=str
)
def test_wandering_avoids_obstacles(world, options):
    simulation, steps = run_simulation(world=world, rays=2, **options)
    rays = np.outer((0, 0, 1), np.linspace(0, 2 * pi, 90))
    assert simulation.site.obstacles.cast_rays(get_true_path(steps), rays).min() > 0.18
    assert np.hypot(*np.diff(get_true_path(steps)[:2])).sum() > 20


def test_deskewed_scan_lies_on_walls_for_arbitrary_mount():
    mount = {"mount_x": -0.1, "mount_y": 0.12, "mount_yaw": 1.0, "upside_down": True}
    odometry = {"distance_scale": 1, "turn_scale": 1, "drift": 0, "distance_noise": 0, "turn_noise": 0}
    simulation, steps = run_simulation(
        sweep=1.0, speed=2.0, turn_rate=2.5, duration=10.0, **mount, **odometry, **NOISELESS
    )
    walls = (1, 1j) @ simulation.world.walls.sample_points(0.01)[0]
    step = max(steps, key=lambda step: step.twist.forward * abs(step.twist.turn))
    points = (1, 1j) @ step.truth.transform_points(compute_endpoints(step.observation))
    assert np.nanmax(abs(points[:, None] - walls).min(axis=1)) < 0.008


def test_sensor_and_odometry_errors_match_settings():
    simulation, steps = run_simulation(scenario="high_noise", duration=10.0, range_max=50.0)
    errors = np.concatenate([compute_range_errors(simulation, step, simulation.world) for step in steps])
    assert (np.nanstd(errors), np.isnan(errors).mean()) == pytest.approx((0.05, 0.05), rel=0.1)
    _, steps = run_simulation(scenario="high_noise", duration=200.0, rays=2)
    (forward, _, turn), (reported_speed, _, reported_turn) = np.array(
        [(s.twist, s.odometry_twist) for s in steps]
    ).transpose(1, 2, 0)
    assert forward.sum() / reported_speed.sum() == pytest.approx(0.95, abs=0.015)
    assert np.sqrt(((reported_speed - forward / 0.95) ** 2).sum() * 0.1 / forward.sum()) == pytest.approx(0.05, rel=0.1)
    fit = np.linalg.lstsq(np.column_stack([turn, forward]), reported_turn, rcond=None)[0]
    assert fit == pytest.approx((1 / 1.08, -0.02 / 1.08), abs=0.02)


def test_program_translates_then_rotates():
    path = share_path("maps/office_program.json")
    simulation, steps = run_simulation(program=str(path), clutter=True, rays=2)
    pose, controls = load_program(path)
    for distance, turn in controls:
        pose = pose.compose(Pose(distance, 0, turn))
    assert simulation.pose == pytest.approx(pose)
    assert not any(step.events for step in steps)


def test_clutter_blocks_rays_and_motion():
    def drive_into_obstacle(scenario):
        values = {"start": (7.4, 4.6, pi / 2), "driver": "cmd_vel", "duration": 6.0}
        simulation = Simulation(SimulatorSettings(scenario=scenario, **values, **NOISELESS))
        simulation.driver.twist = Twist(forward=0.5)
        first, *_, last = simulation.steps()
        assert "contact" in last.events
        return first.observation.scan.ranges[180], last.truth.y

    (ahead, end), (ahead_of_box, end_at_box) = drive_into_obstacle("low_noise"), drive_into_obstacle("clutter")
    assert (ahead, ahead_of_box) == pytest.approx((1.3, 0.775), abs=0.01)
    assert (end, end_at_box) == pytest.approx((6 - 0.2, 5.475 - 0.2), abs=0.04)


def test_askew_initial_yaw_error_is_36_degrees():
    simulation = Simulation(SimulatorSettings(scenario="askew"))
    assert abs(wrap(simulation.initial_pose.yaw - simulation.pose.yaw)) == pytest.approx(pi / 5)


def test_kidnap_moves_robot_but_not_odometry():
    _, steps = run_simulation(scenario="kidnap", rays=2)
    kidnaps = [i for i, step in enumerate(steps) if step.events]
    assert kidnaps == [200, 400]
    for before, after in (steps[i - 1 : i + 1] for i in kidnaps):
        assert dist(before.truth[:2], after.truth[:2]) > 4.9
        assert dist(before.observation.odometry[:2], after.observation.odometry[:2]) < 0.1


def test_slip_moves_odometry_but_not_robot():
    _, steps = run_simulation(scenario="slip", rays=2)
    for first, expected in (150, (1.5, 0, 0)), (300, (0, 0, 1)):
        before, after = steps[first], steps[first + 20]
        assert before.truth == pytest.approx(after.truth)
        assert before.observation.odometry.between(after.observation.odometry) == pytest.approx(expected, abs=0.07)


def test_people_shorten_rays_and_glass_lengthens_them():
    for scenario, sign, min_fraction in ("crowd", -1, 0.4), ("glass", 1, 0.1):
        simulation, steps = run_simulation(scenario=scenario, duration=30.0, **NOISELESS)
        errors = sign * np.concatenate([compute_range_errors(simulation, step, simulation.world) for step in steps])
        assert np.mean(errors > 0.1) > min_fraction
        assert errors.min() > -1e-4


def test_cover_occludes_lidar_for_five_seconds():
    _, steps = run_simulation(scenario="blocked", duration=25.0)
    covered = [i for i, step in enumerate(steps) if np.mean(step.observation.scan.ranges < 0.35) > 0.85]
    assert covered == list(range(150, 200))


def test_changed_scenario_moves_furniture_and_adds_clutter():
    changed, cluttered = (Simulation(SimulatorSettings(scenario=name)) for name in ("changed", "clutter"))
    assert len(changed.site.clutter) > 0
    assert 0.005 < np.mean(changed.map.cells != cluttered.map.cells) < 0.05


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scenario", ["wrong_map", "off_map"])
def test_route_enters_map_fault_and_returns(scenario, seed):
    simulation, steps = run_simulation(scenario=scenario, seed=seed)
    mismatch_fractions = compute_mismatch_fractions(simulation, steps[::10])
    assert mismatch_fractions.max() > 0.6
    assert max(mismatch_fractions[0], mismatch_fractions[-1]) < 0.2
    if scenario == "off_map":
        assert np.mean(get_cell_values(simulation.map, get_true_path(steps)[:2]) == UNKNOWN) > 0.1


def test_corridor_scans_are_translation_invariant():
    _, steps = run_simulation(scenario="corridor", **NOISELESS)
    near, far = (next(step for step in steps if step.truth.x > x).observation.scan.ranges for x in (20, 40))
    np.testing.assert_allclose(near, far, atol=0.02)


def test_twin_rooms_are_aliased_until_robot_leaves():
    simulation, steps = run_simulation(scenario="twin_rooms", **NOISELESS)
    shift = 8 if steps[0].truth.x < 8 else -8
    aliases = [step._replace(truth=step.truth._replace(x=step.truth.x + shift)) for step in steps]
    differs = [np.mean(abs(compute_range_errors(simulation, alias, simulation.world)) > 0.01) for alias in aliases]
    assert simulation.initial_pose is None
    assert max(differs[:60]) == 0
    assert differs[-1] > 0.5


def test_surveyed_map_is_accurate_and_usable_as_world():
    simulation, steps = run_simulation(world="random", map_kind="surveyed", duration=20.0, **NOISELESS)
    errors = np.concatenate([compute_range_errors(simulation, step) for step in steps])
    assert 0.005 < np.median(abs(errors)) < 0.04
    again, steps = run_simulation(simulation.map, duration=20.0)
    assert (get_cell_values(again.map, get_true_path(steps)[:2]) == FREE).all()
    assert compute_mismatch_fractions(again, steps).mean() < 0.05


@pytest.mark.parametrize("seed", range(6))
def test_random_building_is_connected(seed):
    site = Simulation(SimulatorSettings(world="random", seed=seed, clutter=True)).site
    rows, columns = np.nonzero(site.grid.cells == FREE)
    points = site.grid.to_points(np.array([columns, rows]))[:, ::401]
    assert max(map(site.navigator.compute_reachable_distance, points.T)) < 1.0


def test_robot_stays_indoors_if_outdoors_is_free():
    grid = Simulation(SimulatorSettings(world="apartment")).map
    cells = np.pad(grid.cells.clip(0), 200)
    simulation = Simulation(world=OccupancyGrid(cells, 0.05, grid.origin.compose(Pose(-10, -10))))
    assert (get_cell_values(grid, simulation.site.navigator.free_positions) == FREE).all()


@pytest.mark.parametrize(
    ("scenario", "min_short_fraction", "min_long_fraction"),
    [
        ("stale_map", 0.1, 0.03),
        ("plan", 0.1, 0),
        ("restocked", 0.04, 0.04),
        ("moved_racks", 0.05, 0.05),
        ("see_through", 0, 0.3),
    ],
)
def test_outdated_map_partly_disagrees_with_scans(scenario, min_short_fraction, min_long_fraction):
    simulation, steps = run_simulation(scenario=scenario, seed=1, duration=30.0, **NOISELESS)
    errors = np.concatenate([compute_range_errors(simulation, step) for step in steps[::5]])
    assert np.mean(errors < -0.25) >= min_short_fraction
    assert np.mean(errors > 0.25) >= min_long_fraction
    assert np.mean(abs(errors) < 0.15) > 0.3


def test_map_scale_shortens_ranges_and_odometry():
    true, large = (
        run_simulation(map_scale=scale, mount_x=0.0, duration=3.0, distance_noise=0, **NOISELESS)[1][-1]
        for scale in (1, 1.1)
    )
    has_return = np.isfinite(true.observation.scan.ranges)
    np.testing.assert_allclose(
        large.observation.scan.ranges[has_return] * 1.1, true.observation.scan.ranges[has_return], rtol=1e-5
    )
    assert np.multiply(large.observation.odometry[:2], 1.1) == pytest.approx(true.observation.odometry[:2])


def test_robot_starts_in_mapped_space_and_crosses_gaps():
    simulation, steps = run_simulation(scenario="gaps", rays=2)
    cells = get_cell_values(simulation.map, get_true_path(steps)[:2])
    assert cells[0] == FREE
    assert 0.05 < np.mean(cells == UNKNOWN) < 0.9


def test_trailer_occludes_wall():
    _, steps = run_simulation(scenario="trailer", duration=20.0, **NOISELESS)
    assert [steps[i].observation.scan.ranges[90] for i in (0, -1)] == pytest.approx([3.0, 1.65], abs=0.01)


def test_hall_centre_has_no_returns():
    _, steps = run_simulation(scenario="hall", rays=36)
    assert np.mean([not np.isfinite(step.observation.scan.ranges).any() for step in steps]) > 0.3


@pytest.mark.parametrize(("scenario", "min_fraction"), [("ring", 0.5), ("round_room", 1.0)])
def test_round_worlds_are_rotationally_symmetric(scenario, min_fraction):
    simulation, steps = run_simulation(scenario=scenario, **NOISELESS)
    turned = [step._replace(truth=Pose(yaw=0.3).compose(step.truth)) for step in steps[::10]]
    assert (
        np.mean(
            [np.mean(abs(compute_range_errors(simulation, step, simulation.world)) > 0.05) < 0.02 for step in turned]
        )
        >= min_fraction
    )


def test_frozen_and_dead_odometry_report_no_motion():
    _, steps = run_simulation(scenario="frozen_odometry", rays=2, duration=40.0)
    assert [i for i, step in enumerate(steps) if "frozen" in step.events] == list(range(250, 330))
    assert steps[250].observation.odometry == pytest.approx(steps[330].observation.odometry)
    assert dist(steps[250].truth[:2], steps[330].truth[:2]) > 4
    simulation, steps = run_simulation(scenario="dead_odometry", rays=2, duration=5.0)
    assert {step.observation.odometry for step in steps} == {Pose()}
    assert simulation.pose != steps[0].truth


@pytest.mark.parametrize(
    ("scenario", "first", "last", "yaw"),
    [("clockwise", 0.1, 0, 0), ("stamped_at_end", 0, -0.1, 0), ("uncalibrated", -0.12, -0.12, 0.035)],
)
def test_ray_times_and_angles_match_driver_fault(scenario, first, last, yaw):
    simulation, steps = run_simulation(scenario=scenario, duration=20.0, range_max=50.0, **NOISELESS)
    path, stamps = get_true_path(steps), 0.1 * np.arange(len(steps))
    path[2] = np.unwrap(path[2])
    index = max(range(5, len(steps) - 5), key=lambda i: abs(path[2, i + 1] - path[2, i - 1]))
    poses = np.array([np.interp(stamps[index] + np.linspace(first, last, 360), stamps, row) for row in path])
    rays = np.array(np.broadcast_arrays(0.1, 0, yaw + np.radians(np.arange(-180, 180))))
    expected = simulation.world.cast_rays(poses, rays).diagonal()
    assert np.quantile(abs(steps[index].observation.scan.ranges - expected), 0.9) < 0.005
    assert np.quantile(abs(compute_range_errors(simulation, steps[index], simulation.world)), 0.9) > 0.1


def test_explicit_settings_override_scenario():
    settings = SimulatorSettings(scenario="corridor", range_max=5).with_scenario()
    assert (settings.range_max, settings.distance_scale) == (5, 0.97)
    assert SimulatorSettings(scenario="corridor", world="apartment").with_scenario().start == ()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"world": "ofice"}, "Give office, apartment"),
        ({"start": (50, 50, 0)}, r"start: \(50, 50\) is not in"),
        ({"start": (8.3, 7.9, 0)}, "is not in the world's free space"),
        ({"start": (1, 2)}, "Give x, y and yaw"),
        ({"trailer": (1, 2)}, "trailer: 2 numbers"),
        ({"map_fault": "restocked"}, "needs pallet racks"),
        ({"stops": (50, 50)}, "stop: "),
        ({"goal": "random", "driver": "cmd_vel"}, "Give only one"),
    ],
)
def test_invalid_settings_are_rejected(values, message):
    with pytest.raises(InputError, match=message):
        Simulation(SimulatorSettings(**values))
