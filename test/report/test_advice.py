import json
import re
from dataclasses import replace
from math import pi

import numpy as np
import pytest

from probloc_ros.calibration.report import LidarCalibration
from probloc_ros.geometry.pose import Pose
from probloc_ros.integrity.estimate import OdometryErrors
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.replay.outputs import replay_bag
from probloc_ros.replay.run import ReplayRequest, open_replay
from probloc_ros.report.advice import ReplayContext, diagnose_replay
from probloc_ros.report.frame_recorder import FrameRecorder
from probloc_ros.report.observation_sampler import ObservationSampler
from probloc_ros.report.suggestion import TrialResult
from probloc_ros.settings import Settings
from recordings import MOUNT, record_bag, simulate_drive

NO_ERRORS = OdometryErrors(1.0, 1.0, 0.0, 0.0, 0.0)


def simulate_long_drive(**settings):
    return simulate_drive(30.0, **settings)


def replay_with_sampler(directory):
    with open_replay(ReplayRequest(record_bag(directory / "bag"), initial_pose=simulate_drive().start)) as replay:
        sampler = ObservationSampler(replay.scan_count)
        return replay.run([sampler.record_scan]), sampler


def get_advice(directory, run, **recording):
    return replay_bag(record_bag(directory / "bag", run, **recording), initial_pose=run.start).advice


@pytest.mark.parametrize("scenario", ["low_noise", "high_noise", "crowd"])
def test_valid_inputs_get_no_advice(tmp_path, scenario):
    assert get_advice(tmp_path, simulate_long_drive(scenario=scenario)) == []


@pytest.mark.parametrize(
    ("turn", "upside_down", "orientation"),
    [(pi, False, "backwards"), (-pi / 2, False, "turned to the left"), (0, True, "upside down")],
)
def test_wrong_mount_is_reported_with_the_correct_one(tmp_path, turn, upside_down, orientation):
    run = simulate_long_drive(upside_down=upside_down)
    title, text = get_advice(tmp_path, run, mount=MOUNT._replace(yaw=MOUNT.yaw + turn))[0]
    assert title == f"The lidar looks mounted {orientation}"
    assert f"--mount 0.200 0.100 0.5000{' --upside-down' * upside_down}" == text.partition("options: ")[2]


@pytest.mark.parametrize("error", [0.15, -0.27, 0.6, -3.0])
def test_clock_offset_is_measured(tmp_path, error):
    advice = get_advice(tmp_path, simulate_long_drive(), alter=lambda scan: scan._replace(stamp=scan.stamp + error))
    (offset,) = re.findall(r"--set scan_time_offset=(-?\d+\.\d+)", " ".join(text for _, text in advice))
    assert float(offset) == pytest.approx(-error, abs=0.025)


@pytest.mark.parametrize(
    ("alter", "title"),
    [
        (lambda scan: scan._replace(angle_min=-180.0, angle_increment=2.0), "angles look wrong"),
        (lambda scan: scan._replace(ranges=1000 * scan.ranges), "almost empty"),
    ],
)
def test_wrong_units_are_noticed(tmp_path, alter, title):
    assert title in get_advice(tmp_path, simulate_drive(), alter=alter)[0].title


def test_a_map_at_the_wrong_scale_is_noticed(tmp_path):
    run = simulate_drive()._replace(map=replace(simulate_drive().map, resolution=simulate_drive().map.resolution / 8))
    assert "do not fit the map" in get_advice(tmp_path, run)[-1].title


def test_odometry_that_is_out_of_scale_or_jumps_is_noticed(tmp_path):
    results, sampler = replay_with_sampler(tmp_path)
    results["odom_x"][40:] += 20
    jump, scale = diagnose_replay(results, sampler, ReplayContext(Settings(), NO_ERRORS._replace(turn_scale=1.25), {}))
    assert ("first after 4.0 s" in jump.text, "turns 1.25 times" in scale.text) == (True, True)


def test_estimated_timing_is_reported_with_settings_that_fix_it(tmp_path):
    run = simulate_long_drive(scenario="stamped_at_end", rays=360)
    bag = record_bag(tmp_path / "bag", run)
    advice = replay_bag(bag, None, run.start, Settings(trusted_stamps="odometry"), out=tmp_path, report=False).advice
    assert [each.title for each in advice] == ['The calibration of "laser"']
    fixes = json.loads((tmp_path / "summary.json").read_text())["lidars"]["laser"]["settings"]
    assert fixes["sweep_duration"] == pytest.approx(-0.1, abs=0.02)
    assert replay_bag(bag, None, run.start, Settings(**fixes)).advice == []


def test_odometry_that_never_moves_is_named_and_the_map_is_not_blamed(tmp_path):
    (advice,) = get_advice(tmp_path, simulate_long_drive(dead_odometry=True))
    assert advice.title == "The odometry never moves"


def test_parked_robot_in_a_crowd_gets_no_advice(tmp_path):
    assert get_advice(tmp_path, simulate_drive(20.0, wait=20.0, people=25)) == []


@pytest.mark.parametrize("first_blind_index", [0, 45])
def test_scans_with_no_returns_are_named_and_the_map_is_not_blamed(tmp_path, first_blind_index):
    def remove_returns(scan):
        return (
            scan._replace(ranges=np.full(180, np.inf))
            if scan.stamp >= simulate_drive().truth.stamps[first_blind_index]
            else scan
        )

    (advice,) = get_advice(tmp_path, simulate_drive(), alter=remove_returns)
    assert f"{1 - first_blind_index / 80:.0%} of them have no returns" in advice.text


def test_an_initial_pose_is_asked_for_only_if_none_was_given(tmp_path):
    results, sampler = replay_with_sampler(tmp_path)
    results.states[:] = "ambiguous"
    for was_given in (False, True):
        (advice,) = diagnose_replay(
            results, sampler, ReplayContext(Settings(), NO_ERRORS, {}, has_initial_pose=was_given)
        )
        assert ("--initial-pose" in advice.text) != was_given


def test_map_is_not_blamed_before_the_first_search(tmp_path):
    results, sampler = replay_with_sampler(tmp_path)
    results.states[:40], results.remedies[:40] = "lost", ""
    results["x"][:40], results["fitness"][:40] = np.nan, 0.0
    for remedies, title in (("", "too little surface"), ("search", "do not fit the map")):
        results.remedies[0] = remedies
        (advice,) = diagnose_replay(results, sampler, ReplayContext(Settings(), NO_ERRORS, {}))
        assert title in advice.title


def test_lost_with_good_fitness_is_reported_as_a_partial_fit(tmp_path):
    results, sampler = replay_with_sampler(tmp_path)
    results.states[:40] = "lost"
    for fitness, title in ((0.7, "The scans fit the map only in part"), (0.2, "The scans do not fit the map")):
        results["fitness"][:40] = fitness
        (advice,) = diagnose_replay(results, sampler, ReplayContext(Settings(), NO_ERRORS, {}))
        assert (advice.title, "50% of them" in advice.text) == (title, True)


def test_an_initial_pose_beyond_the_map_is_named(tmp_path):
    run = simulate_drive(2.0)
    (advice,) = replay_bag(record_bag(tmp_path / "bag", run), initial_pose=(500, 500, 0)).advice
    assert "The initial pose is not on the map's floor" in advice.text


def test_a_wrong_initial_pose_is_named_with_the_right_one(tmp_path):
    run = simulate_long_drive()
    (advice,) = replay_bag(record_bag(tmp_path / "bag", run), initial_pose=run.steps[-1].truth).advice
    assert advice.title == "The initial pose looks wrong"
    assert [float(word) for word in re.findall(r"-?\d+\.\d+", advice.text)] == pytest.approx(run.start, abs=0.3)


def test_frame_count_of_a_long_replay_is_bounded():
    step = simulate_drive(1.0).steps[0]
    localizer = Localizer(simulate_drive(1.0).map)
    localizer.set_pose(step.truth)
    estimate, recorder = localizer.observe(step.observation), FrameRecorder(localizer, 20_000)
    for index in range(20_000):
        recorder.record_scan(index, step.observation, estimate._replace(state=("lost", "tracking")[index % 2]))
    assert 700 < len(recorder.frames) <= 1201
    assert recorder.frames[-1].time == 19_999


def test_odometry_that_turns_the_wrong_way_is_not_blamed_on_the_mount(tmp_path):
    run = simulate_drive(20.0)
    poses = [Pose(x, -y, -yaw) for x, y, yaw in (step.observation.odometry for step in run.steps)]
    steps = [
        step._replace(observation=step.observation._replace(odometry=pose))
        for step, pose in zip(run.steps, poses, strict=True)
    ]
    advice = get_advice(tmp_path, run._replace(steps=steps))
    assert advice[0].title == "The odometry turns the wrong way"
    assert advice[0].text.endswith("--set motion_source=lidar")
    assert not any("--upside-down" in text for _, text in advice)


@pytest.mark.parametrize(
    ("trial", "is_suggested"),
    [((0.99, ()), True), ((0.5, ()), False), ((0.99, ("stamp",)), False)],
    ids=["confirmed", "worse fit", "fault remains"],
)
def test_setting_is_printed_only_if_its_trial_confirms_it(tmp_path, trial, is_suggested):
    results, sampler = replay_with_sampler(tmp_path)
    lidar = LidarCalibration(-0.1, 0, 0.1, 0, 0, 0, 0, 0, 1, 50, ("stamp",), {"scan_time_offset": -0.1})
    result = TrialResult(trial[0], frozenset(trial[1]))
    context = ReplayContext(Settings(), NO_ERRORS, {"laser": lidar}, run_trial=lambda suggestion: result)
    (advice,) = diagnose_replay(results, sampler, context)
    assert "measured 0.100 s before the stamp" in advice.text
    assert ("scan_time_offset" in advice.text) == is_suggested
