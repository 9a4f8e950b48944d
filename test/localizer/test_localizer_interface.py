"""The public interface of `Localizer`."""

import gc
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest

from localizer.runs import create_localizer, modify_observations, record_scenario, simulate
from probloc_ros.errors import InputError
from probloc_ros.experiments.trials import run_localizer
from probloc_ros.geometry.pose import Pose
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.localizer.parameters import Parameters
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.models.scan import Mount
from probloc_ros.relocalization.parameters import BeliefParameters
from probloc_ros.settings import Settings
from probloc_ros.smoothing.fixed_point_smoother import MAX_LABEL_AGE


@pytest.fixture(scope="module")
def office():
    simulation = simulate(duration=30.0)
    return simulation, list(simulation)


def compute_distance(pose, other):
    return np.hypot(pose.x - other.x, pose.y - other.y)


def test_result_is_independent_of_thread_count(office):
    simulation, run = office
    one, two = (
        run_localizer(create_localizer(simulation, Settings(particles=4000, threads=n)), run[:20]) for n in (1, 2)
    )
    np.testing.assert_array_equal(one.trajectory.poses, two.trajectory.poses)


def test_memory_is_bounded(office):
    simulation, run = office
    parameters = Parameters(belief=BeliefParameters(window_length=6))  # The first half fills this window.
    localizer = Localizer(simulation.map, parameters=parameters)
    localizer.set_pose(simulation.initial_pose)
    sizes = [len(pickle.dumps(run_localizer(localizer, half).localizer)) for half in (run[:220], run[220:])]
    assert abs(sizes[1] - sizes[0]) < 40_000


@pytest.mark.parametrize("reading", [np.nan, np.inf, -np.inf, 0.0])
def test_dead_reckons_through_empty_scans(office, reading):
    simulation, run = office

    def replace_scan(index, observation):
        return (
            observation.scan._replace(ranges=np.full(360, reading))
            if index < 3 or 50 <= index < 70
            else observation.scan
        )

    result = run_localizer(create_localizer(simulation), modify_observations(run[:90], scan=replace_scan))
    assert result.errors[3:].max() < 0.06
    assert result.get_state_mask("lost")[50:70].all()
    assert result.get_state_mask("tracking")[70:].all()
    assert result.trajectory.covariances[0, 69] > 2 * result.trajectory.covariances[0, 49]


def test_invalid_input_is_rejected_without_side_effects(office):
    simulation, run = office
    localizer = run_localizer(create_localizer(simulation), run[:20]).localizer
    with pytest.raises(InputError, match="non-finite"):
        localizer.observe(run[20][0]._replace(odometry=Pose(np.nan)))
    for pose, covariance in (Pose(np.inf), None), (Pose(), np.eye(2)), (Pose(), -np.eye(3)):
        with pytest.raises(InputError, match="covariance"):
            localizer.set_pose(pose, covariance)
    assert (
        run_localizer(localizer, run[20:30]).estimates[-1].pose
        == run_localizer(create_localizer(simulation), run[:30]).estimates[-1].pose
    )


def test_past_initial_pose_is_advanced_by_odometry(office):
    simulation, run = office
    localizer = Localizer(simulation.map, Settings(remedies=()))
    localizer.set_pose(run[10][1], np.zeros((3, 3)), run[10][0].odometry)
    assert (
        compute_distance(localizer.observe(run[60][0]).pose, run[60][1])
        < 0.02
        < 2
        < compute_distance(run[10][1], run[60][1])
    )


def test_second_lidar_improves_accuracy(office):
    """Two lidars alternate, each with a 45 degree sector on one side of the robot."""
    simulation, run = office

    def select_sector(index, observation):
        first, scan = 90 * (index % 2), observation.scan
        return scan._replace(
            ranges=scan.ranges[first : first + 45],
            angle_min=scan.angle_min + first * scan.angle_increment,
            frame=f"lidar {first}",
        )

    both = list(modify_observations(run, scan=select_sector))
    alone = [run_localizer(create_localizer(simulation), both[first::2]).compute_scores(2).rmse for first in (0, 1)]
    assert run_localizer(create_localizer(simulation), both).compute_scores(2).rmse < min(alone)


def test_set_map_keeps_tracking_and_frees_old_map(office):
    simulation, run = office
    prepared, cells = PreparedMap(simulation.map), simulation.map.cells.copy()
    localizer, old = Localizer(prepared), weakref.ref(prepared.field)
    run_localizer(localizer, run[:50])
    cells[30:40, 30:40] = 100
    gc.disable()
    try:
        localizer.set_map(replace(simulation.map, cells=cells))
        del prepared
        after = run_localizer(localizer, run[50:60])
        assert old() is None
    finally:
        gc.enable()
    assert after.get_state_mask("tracking").all()
    assert after.errors.max() < 0.02


def test_set_map_with_other_floor_starts_search(office):
    simulation, run = office
    localizer, other_floor = (
        run_localizer(create_localizer(simulation), run[:50]).localizer,
        simulate(world="apartment", duration=2.0),
    )
    localizer.set_map(other_floor.map)
    localizer.reset_odometry()
    result = run_localizer(localizer, other_floor)
    assert "search" in result.estimates[0].remedies
    assert result.errors[-1] < 0.03


def test_set_map_preserves_ambiguity():
    simulation = simulate("twin_rooms", duration=2.0)
    run, localizer = list(simulation), Localizer(simulation.map)
    run_localizer(localizer, run[:5])
    localizer.set_map(simulation.map)
    assert run_localizer(localizer, run[5:]).get_state_mask("ambiguous").all()


def test_stationary_update_is_skipped_unless_requested(office):
    simulation, run = office
    localizer = create_localizer(simulation)
    assert run_localizer(localizer, run[:2]).estimates[1].motion_level == ""
    localizer.request_update()
    assert localizer.observe(run[2][0]).motion_level == "1x"


def test_sampling_has_no_side_effects(office):
    simulation, run = office
    sampled, untouched = (run_localizer(create_localizer(simulation), run[:40]).localizer for _ in range(2))
    sampled.sample(1, scans=True)  # The map builds its index for rays once.
    before = pickle.dumps(sampled)
    sampled.sample(50, [Pose(1.0, 0.0, 0.5)], scans=True)
    assert pickle.dumps(sampled) == before
    poses = [run_localizer(localizer, run[40:80]).trajectory.poses for localizer in (sampled, untouched)]
    np.testing.assert_array_equal(*poses)


def test_samples_predict_poses_and_scans():
    simulation = simulate(duration=8.0, mount_yaw=1.0, upside_down=True)
    run = list(simulation)
    result = run_localizer(create_localizer(simulation), run[:60])
    (now, _), (later, truth) = run[59], run[75]
    here = result.localizer.sample(2000, seed=1)
    there = result.localizer.sample(200, [now.odometry.between(later.odometry)], scans=True, seed=1)
    assert here.ranges is None
    assert np.cov(here.poses)[0, 0] == pytest.approx(result.estimates[-1].covariance[0, 0], rel=0.15)
    assert np.median(np.abs([truth.between(pose) for pose in there.poses.T]), axis=0).max() < 0.05
    assert there.poses[0].std() > 1.5 * here.poses[0].std()
    is_valid = np.isfinite(later.scan.ranges)
    assert np.median(np.abs(np.median(there.ranges, axis=0)[is_valid] - later.scan.ranges[is_valid])) < 0.05


def test_label_is_revised_by_later_scans_until_frozen(office):
    simulation, run = office
    result = run_localizer(create_localizer(simulation), run[:43])
    localizer = result.localizer
    localizer.predict("door")
    first = localizer.report("door")
    assert first.pose == localizer.report("door").pose == pytest.approx(result.estimates[-1].pose)
    run_localizer(localizer, run[43:60])
    assert localizer.report("door").pose != first.pose
    run_localizer(localizer, run[60 : 60 + 6 * MAX_LABEL_AGE])
    frozen = localizer.report("door")
    run_localizer(localizer, run[60 + 6 * MAX_LABEL_AGE :])
    assert localizer.report("door").pose == frozen.pose == pytest.approx(run[42][1], abs=0.02)
    localizer.forget("door")
    with pytest.raises(InputError, match="no label 'door'"):
        localizer.report("door")


def test_corridor_end_reduces_label_covariance():
    recording = record_scenario("corridor")
    run = recording.pairs
    full_run = run_localizer(create_localizer(recording), run)
    end = int(np.argmax(full_run.trajectory.covariances[0])) - 30
    localizer = run_localizer(create_localizer(recording), run[:end]).localizer
    localizer.predict("parcel")
    before = localizer.report("parcel")
    run_localizer(localizer, run[end:])
    after = localizer.report("parcel")
    assert after.covariance[0, 0] < before.covariance[0, 0] / 4
    assert compute_distance(after.pose, run[end - 1][1]) < 0.15


def test_label_follows_resolved_alias_and_ignores_kidnap():
    displacements = []
    for seed in range(4):
        simulation = simulate("twin_rooms", seed=seed)
        run, localizer = list(simulation), Localizer(simulation.map)
        run_localizer(localizer, run[:60])
        localizer.predict("cup")
        first_estimate = localizer.report("cup").pose
        run_localizer(localizer, run[60:])
        simulation.kidnap()
        localizer.predict("end")
        run_localizer(localizer, [simulation.step()[:2] for _ in range(20)])
        assert compute_distance(localizer.report("cup").pose, run[59][1]) < 0.1
        assert compute_distance(localizer.report("end").pose, run[-1][1]) < 0.1
        displacements.append(compute_distance(first_estimate, run[59][1]))
    assert max(displacements) > 7


def test_labels_and_samples_require_a_scan(office):
    simulation, run = office
    localizer = Localizer(simulation.map)
    for call in (lambda: localizer.sample(1), lambda: localizer.predict("a")):
        with pytest.raises(InputError, match="yet"):
            call()
    localizer.observe(run[9][0]._replace(scan=run[9][0].scan._replace(ranges=np.empty(0)), mount=Mount()))
    localizer.predict("a")
    assert localizer.report("a").pose is None
    with pytest.raises(InputError, match="in use"):
        localizer.predict("a")
    run_localizer(localizer, run[20:30])
    assert compute_distance(localizer.report("a").pose, run[9][1]) < 0.05
