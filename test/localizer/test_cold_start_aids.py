"""The search mask, docks, the selection of a hypothesis, and the distance that the operator is told to drive."""

import re
from functools import cache
from math import dist

import numpy as np
import pytest

from localizer.runs import simulate
from probloc_ros import (
    InitialPose,
    InputError,
    Localizer,
    OccupancyGrid,
    Pose,
    PreparedMap,
    Settings,
    select_hypothesis,
)
from probloc_ros.inference.resampling import thin_particles
from probloc_ros.io.map_writer import save_grid

WEST, EAST = Pose(4.5, 5.5, 2.0), Pose(12.5, 5.5, 2.0)  # in two identical rooms
RVIZ_COVARIANCE = np.diag([0.5, 0.5, 0.26]) ** 2


@cache
def simulate_start(start, scenario="twin_rooms", duration=2.5, **settings):
    simulation = simulate(scenario, start=start, wait=0.4, duration=duration, **settings)
    return PreparedMap(simulation.map), list(simulation)


def localize(start, **settings):
    prepared, steps = simulate_start(start)
    localizer = Localizer(prepared, Settings(**settings))
    return localizer, [localizer.observe(observation) for observation, _ in steps], steps[-1][1]


def save_mask(path, max_x):
    """Save a mask that excludes everything west of `max_x`. Its origin and resolution differ from the map's."""
    save_grid(OccupancyGrid(np.full((80, round(2 * (max_x + 10))), 100, np.int8), 0.5, Pose(-10.0, -20.0)), path)
    return str(path)


def test_search_mask_excludes_the_twin_for_this_localizer_only(tmp_path):
    _, estimates, truth = localize(EAST, search_mask_file=save_mask(tmp_path / "mask.yaml", 8.0))
    assert estimates[-1].state == "tracking"
    assert dist(estimates[-1].pose[:2], truth[:2]) < 0.05
    assert localize(EAST)[1][-1].state == "ambiguous"


def test_invalid_mask_and_docks_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"search_mask_file: .* excludes all free space"):
        localize(EAST, search_mask_file=save_mask(tmp_path / "mask.yaml", 40.0))
    with pytest.raises(InputError, match=r"search_mask_file: .*absent\.yaml"):
        localize(EAST, search_mask_file=str(tmp_path / "absent.yaml"))
    with pytest.raises(InputError, match="dock_poses: 2 numbers"):
        Settings(dock_poses=(1.0, 2.0))


@pytest.mark.parametrize("start", [WEST, EAST])
def test_dock_leads_but_is_not_confirmed_against_its_look_alike(start):
    localizer, estimates, truth = localize(start, dock_poses=(*EAST, *EAST))
    assert {estimate.state for estimate in estimates} == {"ambiguous"}
    best, second, *_ = localizer.hypotheses()
    assert best.pose.x > 8
    assert best.probability > 0.7
    assert dist((best if start == EAST else second).pose[:2], truth[:2]) < 0.05


def test_robot_away_from_the_dock_is_found():
    prepared, steps = simulate_start(WEST, duration=30.0)
    localizer = Localizer(prepared, Settings(dock_poses=EAST))
    estimates = [(localizer.observe(observation), truth) for observation, truth in steps]
    errors = [dist(estimate.pose[:2], truth[:2]) for estimate, truth in estimates if estimate.state == "tracking"]
    assert errors
    assert max(errors) < 0.1


@pytest.mark.parametrize("offset", [Pose(0.9, -0.7, 0.9), Pose(-0.2, 1.2, -0.3), Pose(0.1, 0.0, -1.1)])
@pytest.mark.parametrize("start", [WEST, EAST])
def test_rough_click_selects_the_nearest_hypothesis(start, offset):
    localizer, estimates, truth = localize(start)
    click = InitialPose(truth.compose(offset), RVIZ_COVARIANCE)
    localizer.set_pose(*select_hypothesis(localizer, estimates[-1], click))
    observation = simulate_start(start)[1][-1][0]
    estimate = localizer.observe(observation._replace(scan=observation.scan._replace(stamp=estimates[-1].stamp + 0.1)))
    assert estimate.state == "tracking"
    assert dist(estimate.pose[:2], truth[:2]) < 0.05


def test_distant_or_precise_pose_is_not_replaced():
    localizer, estimates, truth = localize(WEST)
    for given in InitialPose(truth.compose(Pose(2.0))), InitialPose(truth.compose(Pose(0.8)), 0.01 * np.eye(3)):
        assert select_hypothesis(localizer, estimates[-1], given) is given


def test_click_at_an_undisplayed_true_pose_is_not_moved_to_an_alias():
    prepared, steps = simulate_start((16.0, 9.2, 0.0), "restocked", 0.5, stops=(30.0, 9.2))
    localizer = Localizer(prepared)
    estimate = [localizer.observe(observation) for observation, _ in steps][-1]
    truth = steps[-1][1]
    assert min(dist(each.pose[:2], truth[:2]) for each in localizer.hypotheses()[:9]) > 0.5
    selected = select_hypothesis(localizer, estimate, InitialPose(truth, RVIZ_COVARIANCE))
    assert dist(selected.pose[:2], truth[:2]) < 0.1


def test_cause_says_how_far_to_drive():
    """The corridor repeats every 4 m, until its end comes into range."""
    prepared, steps = simulate_start((25.0, 1.0, 0.0), "low_noise", 28.0, world="hotel", stops=(49.0, 1.0), rays=120)
    localizer = Localizer(prepared, Settings(dock_poses=steps[0][1]))  # The advice assumes the best hypothesis.
    estimates = [localizer.observe(observation) for observation, _ in steps]
    match = re.fullmatch(r"\d+ poses fit the scans. Drive about (\d+) m forward, or give a pose.", estimates[5].cause)
    confirmed_x = next(estimate.pose.x for estimate in estimates if estimate.state == "tracking")
    assert int(match[1]) == pytest.approx(confirmed_x - 25.0, rel=0.3)


def test_cause_gives_no_distance_if_driving_forward_cannot_help():
    assert localize(WEST)[1][3].cause == "2 poses fit the scans. Drive to another area, or give a pose."


def test_thinned_particles_keep_each_modes_weight():
    poses = np.zeros((3, 5000))
    poses[0, 4990:] = 1.0
    weights = np.where(poses[0], 0.09, 0.1 / 4990)
    thinned, thinned_weights = thin_particles(poses, weights, 100)
    assert len(thinned_weights) <= 100
    assert thinned_weights @ thinned[0] == pytest.approx(0.9, abs=0.011)
