"""Global localization, kidnap recovery and the rejection of perceptual aliases."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from localizer.runs import create_localizer, modify_observations, record_scenario, run_scenario, simulate
from probloc_ros.experiments.trials import run_localizer
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.programs import load_program
from probloc_ros.io.worlds import load_world
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.localizer.parameters import Parameters
from probloc_ros.maps.grid import FREE, UNKNOWN
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.relocalization.parameters import BeliefParameters
from probloc_ros.settings import Settings
from probloc_ros.tutorial.datasets import generate_datasets


@pytest.mark.parametrize("seed", range(3))
def test_wrong_initial_pose_is_rejected_only_after_motion(seed):
    run = run_scenario(world="random", map_kind="surveyed", seed=seed, wait=1.0, duration=25.0, start_error=4.0)
    assert run.errors[:10].min() > 2
    assert run.errors[-1] < 0.03
    assert run.estimates[-1].state == "tracking"


def test_pose_outside_map_is_not_confirmed():
    simulation = simulate(duration=3.0)
    localizer = Localizer(simulation.map)
    localizer.set_pose(Pose(-60.0, -60.0, 0.0))
    assert not run_localizer(localizer, simulation).get_state_mask("tracking").any()


@pytest.mark.parametrize("seed", range(3))
def test_localizes_stationary_robot(seed):
    run = run_scenario(world="random", map_kind="surveyed", seed=seed, wait=9.0, duration=1.0, start_known=False)
    assert run.errors[-1] < 0.03
    assert run.estimates[-1].state == "tracking"


@pytest.mark.parametrize("changes", [{}, {"wait": 99.0}, {"people": 15}], ids=["driving", "at rest", "in a crowd"])
def test_recovers_from_kidnaps(changes):
    scores = run_scenario(
        "kidnap", world="random", seed=7, kidnap_period=5.0, duration=29.0, **changes
    ).compute_scores()
    assert scores.recovery < 2
    assert scores.misled == 0


def test_search_after_kidnap_is_spread_over_less_than_one_second():
    estimates = run_scenario("kidnap", kidnap_period=2.0, duration=3.0).estimates
    searching = estimates[20 : next(index for index, each in enumerate(estimates) if "relocate" in each.remedies) + 1]
    assert estimates[19].remedies == ()
    assert 1 < len(searching) < 10
    assert all("search" in estimate.remedies for estimate in searching)
    assert {estimate.state for estimate in searching[:-1]} == {"lost"}
    assert searching[-1].motion_level == "anywhere"
    assert sum(estimate.effort for estimate in searching) > 20 * estimates[19].effort


def test_kidnap_without_search_is_not_tracking():
    run = run_scenario("kidnap", Settings(remedies=("drift", "grid")), kidnap_period=2.0, duration=3.5)
    assert run.errors[20:].min() > 1
    assert not run.get_state_mask("tracking")[20:].any()


def test_detects_kidnap_while_lost():
    here, elsewhere = simulate(duration=9.0), simulate(world="warehouse", duration=6.0)
    run = list(here)
    foreign = [
        (observation._replace(scan=other.scan._replace(stamp=observation.scan.stamp)), truth)
        for (observation, truth), (other, _) in zip(run[30:90], elsewhere, strict=True)
    ]
    here.kidnap()
    after = [here.step()[:2] for _ in range(20)]
    result = run_localizer(create_localizer(here), run[:30] + foreign + after)
    assert not result.get_state_mask("tracking")[30:90].any()
    assert result.errors[-10:].max() < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_twin_rooms_are_ambiguous_until_exit(seed):
    recording = record_scenario("twin_rooms", seed=seed)
    run, localizer = recording.pairs, Localizer(recording.map)
    parked = run_localizer(localizer, run[:30])
    first, second, *_ = localizer.hypotheses()
    assert parked.get_state_mask("ambiguous").all()
    assert abs(first.pose.x - second.pose.x) == pytest.approx(8, abs=0.05)
    assert second.probability > 0.2
    assert parked.estimates[-1].covariance[0, 0] > 9
    driven = run_localizer(localizer, run[30:])
    assert driven.estimates[-1].state == "tracking"
    assert driven.compute_scores().misled == 0
    assert driven.errors[-1] < 0.03


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("crowd", [{}, {"people": 6}], ids=["empty", "crowded"])
def test_initial_pose_outranks_alias(seed, crowd):
    recording = record_scenario("twin_rooms", seed=seed, **crowd)
    localizer = Localizer(recording.map)
    localizer.set_pose(recording.pairs[0][1])
    run = run_localizer(localizer, recording)
    assert run.errors.max() < 0.1
    assert run.get_state_mask("tracking").mean() > 0.95


@pytest.mark.parametrize("scenario", ["blocked", "wrong_map", "off_map"])
@pytest.mark.parametrize("seed", [2, 4, 6, 9])
def test_no_false_jump_on_occlusion_or_map_error(scenario, seed):
    run = run_scenario(scenario, world="random", map_kind="surveyed", seed=seed)
    assert min(estimate.fitness for estimate in run.estimates) < 0.6
    assert run.false_jumps == 0
    assert run.compute_scores().misled == 0


def test_search_excludes_exterior_saved_as_free():
    simulation = simulate(map_kind="surveyed", start_known=False, duration=2.0)
    grid = simulation.map
    without_unknown = PreparedMap(
        replace(grid, cells=np.pad(np.where(grid.cells == UNKNOWN, FREE, grid.cells), (0, 200)).astype(np.int8))
    )
    assert without_unknown.coarse.free_mask.sum() < 1.1 * PreparedMap(grid).coarse.free_mask.sum()
    assert run_localizer(Localizer(without_unknown), simulation).errors[-1] < 0.03


def test_sliced_search_is_independent_of_thread_count():
    simulation = simulate(start_known=False, wait=9.0, duration=1.5)
    grid, run = simulation.map, list(simulation)
    cells = np.pad(grid.cells, ((0, 500), (0, 500)))
    cells[-1] = cells[:, -1] = 100
    prepared = PreparedMap(replace(grid, cells=cells))
    parameters = Parameters(belief=BeliefParameters(cold_search_work_per_scan=3_000_000))
    one, two = (run_localizer(Localizer(prepared, Settings(threads=count), 0, parameters), run) for count in (1, 2))
    assert one.estimates[0].pose is None
    assert one.estimates[0].remedies == ("search",)
    assert one.errors[-1] < 0.03
    np.testing.assert_array_equal(one.trajectory.poses, two.trajectory.poses)


@pytest.mark.parametrize("name", ["askew", "kidnapped", "cluttered"])
def test_tutorial_challenges(shared, name):
    world = load_world(shared / "data/tutorial/world.json")
    program, prepared, final_errors = load_program(shared / "data/tutorial/robot_program.json"), PreparedMap(world), []
    for seed in range(100):
        data, localizer = generate_datasets(world, program, seed)[name], Localizer(prepared, seed=seed)
        localizer.set_pose(data.model.start)
        final_errors.append(
            run_localizer(localizer, zip(data.to_observations(), map(Pose._make, data.truth.T), strict=True)).errors[-1]
        )
    assert np.count_nonzero(np.array(final_errors) < 0.3) >= 95


def test_localizes_on_antialiased_map():
    simulation = simulate(start_known=False, duration=2.0)
    cells = simulation.map.cells
    antialiased = np.where(ndimage.binary_dilation(cells == 100) & (cells == FREE), np.int8(UNKNOWN), cells)
    run = run_localizer(Localizer(replace(simulation.map, cells=antialiased)), simulation)
    assert run.errors[-1] < 0.02
    assert run.estimates[-1].fitness > 0.95


@pytest.mark.parametrize("seed", range(6))
def test_occluder_does_not_move_parked_robot(seed):
    simulation = simulate(world="random", seed=seed, field_of_view=np.pi, wait=99.0, duration=6.0)
    angles = np.linspace(-np.pi / 2, np.pi / 2, 360)
    board = np.where(np.abs(angles) < 1.1, 0.4 / np.cos(angles), np.inf)

    def replace_scan(index, observation):
        return (
            observation.scan._replace(ranges=np.fmin(observation.scan.ranges, board))
            if index > 20
            else observation.scan
        )

    run = run_localizer(create_localizer(simulation), modify_observations(simulation, scan=replace_scan))
    assert run.errors[10:].max() < 0.1
    assert run.estimates[-1].fitness < 0.9


@pytest.mark.parametrize("seed", range(8))
def test_initial_pose_is_kept_in_crowd(seed):
    run = run_scenario("crowd", world="random", seed=seed, start_error=0.25, start_turn_error=0.1, duration=5.0)
    assert run.errors.max() < 0.4
    assert run.errors[-1] < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_wrong_aisle_is_not_confirmed(seed):
    changes = {"world": "warehouse", "map_kind": "surveyed", "start_known": False, "range_max": 20.0}
    run = run_scenario("kidnap", seed=seed, kidnap_period=10.0, duration=39.0, **changes)
    assert run.compute_scores().misled < 1
    assert np.mean(run.errors < 0.1) > 0.6


@pytest.mark.parametrize("seed", range(4))
def test_map_gap_does_not_eliminate_true_hypothesis(seed):
    simulation = simulate("twin_rooms", seed=seed, wait=0.5)
    grid, run = simulation.map, list(simulation)
    rows, columns = np.indices(grid.cells.shape).reshape(2, -1)
    x, y = grid.to_points(np.array([columns, rows])).reshape(2, *grid.cells.shape)
    behind = (np.abs(x - run[0][1].x) < 1.5) & (y > run[0][1].y + 0.5)
    result = run_localizer(
        Localizer(replace(grid, cells=np.where(behind & (grid.cells != FREE), np.int8(UNKNOWN), grid.cells))), run
    )
    assert result.compute_scores().misled == 0
    assert result.errors[-1] < 0.05


def test_wrong_map_is_rarely_confirmed():
    runs = [
        run_localizer(
            Localizer(simulate(world="random", seed=seed + 50).map),
            simulate(world="random", seed=seed, duration=90.0, field_of_view=np.pi),
        )
        for seed in range(6)
    ]
    assert np.mean([run.get_state_mask("tracking")[200:] for run in runs]) < 0.03
