"""The states that `Localizer` reports, for each kind of prior and of sensor fault."""

import gc
import weakref
from math import dist

import numpy as np
import pytest

from localizer.runs import modify_observations, run_scenario
from probloc_ros.experiments.trials import run_localizer
from probloc_ros.geometry.pose import Pose
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.models.measurement import PoseMeasurement
from probloc_ros.settings import Settings
from synthetic_scans import AISLE_SPACING, build_observation, cast_ranges, get_map, simulate_drive

ROOM_POSE, OTHER_ROOM_POSE, AISLE_POSE = Pose(1.5, 2.5, 0.0), Pose(7.0, 3.0, 2.0), Pose(1.5, 7.5, 0.0)
ROOM_DRIVE = simulate_drive("room", ROOM_POSE, Pose(0.1), 50)
AISLE_DRIVE = simulate_drive("aisles", AISLE_POSE, Pose(0.1), 60)
PARKED = simulate_drive("room", ROOM_POSE, Pose(), 10)


def create_localizer(name, pose=None, seed=0, covariance=None, confidence=None, **settings):
    localizer = Localizer(get_map(name), Settings(**settings), seed)
    if pose:
        localizer.set_pose(pose, covariance, confidence=confidence)
    return localizer


def find_wrongly_tracking(result):
    return result.get_state_mask("tracking") & (result.errors > 0.5)


def test_max_position_sigma_delays_rough_initial_pose_until_end_wall_is_in_range():
    run = simulate_drive("corridor", Pose(49.0, 1.0), Pose(0.1), 70)
    strict, default = (
        run_localizer(create_localizer("corridor", Pose(49.2, 1.0), **settings), run)
        for settings in ({"max_position_sigma": 0.1}, {})
    )
    assert default.get_state_mask("tracking").all()
    assert strict.get_state_mask("ambiguous")[:30].all()
    assert "max_position_sigma" in strict.estimates[0].cause
    assert strict.estimates[-1].state == "tracking"
    assert strict.errors[strict.get_state_mask("tracking")].max() < 0.1


def test_default_max_position_sigma_keeps_tracking_in_long_corridor():
    assert run_scenario("corridor").get_state_mask("tracking").all()


def test_perfect_fit_in_many_aisles_is_ambiguous():
    result = run_localizer(create_localizer("aisles"), AISLE_DRIVE)
    assert result.get_state_mask("ambiguous").all()
    assert result.estimates[-1].fitness > 0.95
    assert result.estimates[-1].cause.startswith("5 poses fit")


def test_single_bad_fit_is_lost():
    localizer = create_localizer("room", OTHER_ROOM_POSE, confidence=0.9, remedies=("drift",))
    result = run_localizer(localizer, PARKED)
    assert len(localizer.hypotheses()) == 1
    assert result.get_state_mask("lost").all()


@pytest.mark.parametrize("has_scans", [False, True])
def test_reset_odometry_discards_odometry_of_initial_pose(has_scans):
    localizer = create_localizer("corridor", Pose(20.0, 1.0))
    ranges, old_odometry = cast_ranges("corridor", Pose(30.0, 1.0)), Pose(7.0, 0.0, 0.0)
    if has_scans:
        localizer.observe(build_observation(ranges, old_odometry, 100.0))
    localizer.set_pose(Pose(30.0, 1.0), odometry=old_odometry)
    localizer.reset_odometry()
    assert localizer.observe(build_observation(ranges)).pose == pytest.approx((30, 1, 0), abs=0.02)


@pytest.mark.parametrize("scan_count", [1, 2, 5, 11, 30])
@pytest.mark.parametrize("pose", [ROOM_POSE, None], ids=["given", "searched"])
def test_set_map_keeps_no_reference_to_old_map(pose, scan_count):
    localizer = Localizer(PreparedMap(get_map("room").source))
    references = weakref.ref(localizer.map.field), weakref.ref(localizer.map.coarse)
    if pose:
        localizer.set_pose(pose)
    run_localizer(localizer, ROOM_DRIVE[:scan_count])
    gc.disable()
    try:
        localizer.set_map(get_map("hall"))
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()
    assert localizer.history == ()


def test_set_map_to_unrelated_map_ends_tracking_at_next_scan():
    localizer = create_localizer("room", ROOM_POSE)
    run_localizer(localizer, ROOM_DRIVE[:20])
    localizer.set_map(get_map("corridor"))
    assert not run_localizer(localizer, ROOM_DRIVE[20:]).get_state_mask("tracking").any()


@pytest.mark.parametrize("confidence", [0.5, 0.99, 1.0])
@pytest.mark.parametrize("saved_pose", [ROOM_POSE, OTHER_ROOM_POSE], ids=["correct", "wrong"])
def test_parked_scan_verifies_or_refutes_saved_pose(saved_pose, confidence):
    result = run_localizer(create_localizer("room", saved_pose, confidence=confidence), PARKED)
    assert not find_wrongly_tracking(result).any()
    assert result.errors[-1] < 0.03
    assert result.estimates[-1].state == "tracking"


@pytest.mark.parametrize("radius", [0.2, 0.5, 0.8])
@pytest.mark.parametrize("speed", [0.03, 0.1], ids=["slow", "fast"])
@pytest.mark.parametrize(("name", "y"), [("hall", 2.5), ("corridor", 1.0)])
def test_covered_lidar_is_never_wrongly_tracking(name, y, speed, radius):
    def cover_scan(index, observation):
        ranges = np.random.default_rng(index).normal(radius, 0.01, 180)
        return observation.scan._replace(ranges=ranges) if 20 <= index < 100 else observation.scan

    run = simulate_drive(name, Pose(3.0, y), Pose(speed), 120)
    result = run_localizer(create_localizer(name, run[0][1]), modify_observations(run, scan=cover_scan))
    assert result.get_state_mask("tracking")[:20].all()
    assert not find_wrongly_tracking(result).any()
    assert not result.get_state_mask("tracking")[40:100].any()


@pytest.mark.parametrize("seed", range(6))
def test_wide_initial_pose_among_identical_aisles_is_not_confirmed(seed):
    x, y, yaw = np.random.default_rng(seed).normal(AISLE_POSE, (5, 5, 3)).tolist()
    localizer = create_localizer("aisles", Pose(x, y, yaw), seed, np.diag([25.0, 25.0, 10.0]))
    result = run_localizer(localizer, AISLE_DRIVE)
    assert not result.get_state_mask("tracking").any()
    assert any(dist(hypothesis.pose, AISLE_DRIVE[-1][1]) < 0.1 for hypothesis in localizer.hypotheses())


def test_wide_initial_pose_orders_identical_aisles():
    localizer = create_localizer("aisles", AISLE_POSE._replace(yaw=2.0), covariance=np.diag([4.0, 4.0, 10.0]))
    run_localizer(localizer, AISLE_DRIVE)
    best, second, *_ = localizer.hypotheses()
    assert (best.pose.y, abs(second.pose.y - best.pose.y)) == pytest.approx((AISLE_POSE.y, AISLE_SPACING), abs=0.05)
    assert best.probability > 2 * second.probability


def test_published_particles_are_weighted_and_collapse_at_corridor_end():
    run = simulate_drive("corridor", Pose(49.0, 1.0), Pose(0.1), 90)
    localizer = create_localizer("corridor", Pose(49.2, 1.0), covariance=np.diag([0.25, 0.01, 0.001]))
    sigmas, counts, weight_ratios = [], [], []
    for observation, _ in run:
        localizer.request_update()  # A settled belief would skip keyframes, and its particles would lag the tracker.
        localizer.observe(observation)
        poses, weights = localizer.particles()
        assert weights.sum() == pytest.approx(1)
        sigmas.append(np.sqrt(np.cov(poses[0], aweights=weights)))
        counts.append(len(weights))
        weight_ratios.append(weights.max() / weights.mean())
    assert sigmas[-1] < 0.07 < 0.3 < sigmas[20]
    assert counts[-1] < counts[20]
    assert np.median(weight_ratios) > 1.2
    assert poses[0] @ weights == pytest.approx(run[-1][1].x, abs=0.05)


EXTREME_SETTINGS = [
    {"particles": 1},
    {"resample_below": 0.0},
    {"resample_below": 1.0, "proposal": "bootstrap"},
    {"rejuvenation": "always", "remedies": ("drift", "grid", "block", "backtrack", "search")},
    {"rejuvenation": "always", "drift_rule": "smcp3", "particles": 1},
    {"beams": 6},
    {"sensor_model": "ray", "beams": 12},
    {"motion_source": "lidar"},
]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(len(EXTREME_SETTINGS)))
def test_belief_stays_valid_under_random_calls_and_extreme_settings(seed):
    rng = np.random.default_rng(seed)
    localizer = create_localizer("aisles", seed=seed, **EXTREME_SETTINGS[seed])
    calls = [
        lambda: localizer.search(),
        lambda: localizer.set_pose(truth),
        lambda: localizer.set_pose(truth, 25 * np.eye(3), confidence=1.0),
        lambda: localizer.set_map(get_map(rng.choice(["aisles", "aisles", "room"]))),
        lambda: localizer.configure(Settings(**rng.choice(EXTREME_SETTINGS))),
        lambda: localizer.add_measurement(PoseMeasurement(observation.scan.stamp, truth, 0.1 * np.eye(3))),
        lambda: localizer.predict(observation.scan.stamp),
        localizer.reset_odometry,
        localizer.request_update,
    ]
    for observation, truth in AISLE_DRIVE[:40]:  # noqa: B007
        ranges = observation.scan.ranges
        if rng.random() < 0.15:  # A scan with 0 to 4 returns, or one from another pose.
            ranges = np.where(np.arange(180) < rng.integers(5), ranges, np.inf) if rng.random() < 0.7 else ranges[::-1]
        estimate = localizer.observe(observation._replace(scan=observation.scan._replace(ranges=ranges)))
        if estimate.pose:
            assert np.isfinite([*estimate.pose, estimate.probability]).all()
            assert np.linalg.eigvalsh(estimate.covariance).min() > 0
        if rng.random() < 0.25:
            rng.choice(calls)()
        (poses, weights), hypotheses = localizer.particles(), localizer.hypotheses()
        assert np.isfinite([*poses, weights]).all()
        assert sum(hypothesis.probability for hypothesis in hypotheses) < 1 + 1e-9
        if hypotheses and localizer.history:
            assert len(set(localizer.history[-1].population.labels)) == len(hypotheses)
