import json
import os
import shutil

import numpy as np
import pytest

from probloc_ros.evaluation.batch import run_jobs
from probloc_ros.evaluation.job import Job
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.trajectories import write_tum
from probloc_ros.replay.run import ReplayRequest
from recordings import record_bag, run_probloc, simulate_drive


def write_offset_amcl_pose(bag, step):
    if round(10 * (stamp := step.observation.scan.stamp)) % 5 == 0:
        bag.write_pose("/amcl_pose", stamp, step.truth.compose(Pose(0.2)), 0.05**2 * np.eye(3))


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    topics = ("scan", "tf", "tf_static", "map", "truth")
    return record_bag(tmp_path_factory.mktemp("evaluate") / "drive", topics=topics, extra=write_offset_amcl_pose)


def run_evaluate(directory, *options, jobs=1):
    run = run_probloc("evaluate", *options, "--jobs", jobs, "--json", directory / "scores.json")
    return run, json.loads((directory / "scores.json").read_text())["runs"]


def test_bag_and_recorded_amcl_are_both_scored(bag, tmp_path):
    run, (own, amcl) = run_evaluate(tmp_path, bag, "--start-at-truth", "--max-rmse", 0.05, "--max-lost", 0)
    assert (run.status, run.err, len(run.out.splitlines())) == (0, "", 3)
    assert (own["scores"]["compared"], own["scores"]["rmse"] < 0.03) == (80, True)
    assert [amcl["scores"][name] for name in ("compared", "rmse", "coverage")] == [16, pytest.approx(0.2), 0]


def test_missed_threshold_fails_and_is_named(bag, tmp_path):
    run, _ = run_evaluate(
        tmp_path, bag, "--start-at-truth", "--max-rmse", 1e-6, "--min-coverage", 101, "--max-heading", 9
    )
    assert run.status == 1
    assert [line.rpartition(" --")[2] for line in run.err.splitlines()] == ["max-rmse 1e-06.", "min-coverage 101."]


def test_saved_results_score_the_same_as_the_replay(bag, tmp_path):
    assert run_probloc("replay", bag, "--out", tmp_path / "out", "--no-report").status == 0
    _, rows = run_evaluate(tmp_path, bag, tmp_path / "out", tmp_path / "out/trajectory.tum")
    assert [row["localizer"] for row in rows] == ["probloc", "amcl"] * 3
    assert [row["scores"]["rmse"] for row in rows[2::2]] == pytest.approx([rows[0]["scores"]["rmse"]] * 2, abs=1e-5)


def test_truth_in_another_frame_gets_a_note(bag, tmp_path):
    write_tum(
        tmp_path / "truth.tum",
        simulate_drive().truth.stamps,
        simulate_drive().truth.poses + np.array([[50.0], [0], [0]]),
    )
    options = bag, "--truth", tmp_path / "truth.tum", "--skip", 4
    assert "give --align rigid" in run_evaluate(tmp_path, *options)[0].out
    run, rows = run_evaluate(tmp_path, *options, "--align", "rigid")
    assert ("--align" in run.out, rows[0]["scores"]["lost"]) == (False, 0)


def test_truth_placeholders_select_a_file_per_bag(bag, tmp_path):
    for name, shift in (("near", 0.0), ("far", 0.3)):
        shutil.copytree(bag, tmp_path / name)
        write_tum(
            tmp_path / f"{name}.tum",
            simulate_drive().truth.stamps,
            simulate_drive().truth.poses + np.array([[shift], [0], [0]]),
        )
    _, rows = run_evaluate(tmp_path, tmp_path / "near", tmp_path / "far", "--truth", "{folder}/{name}.tum", "--skip", 4)
    assert [row["scores"]["median"] for row in rows[::2]] == pytest.approx([0.0, 0.3], abs=0.03)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (["--max-rmse", 1], "Give --truth a TUM file, or one of /odom"),
        (["--truth", "gps"], "one of /odom"),
        (["--truth", "a.tum"], "No such"),
    ],
)
def test_missing_truth_error_lists_the_options(tmp_path, truth, message):
    run, _ = run_evaluate(tmp_path, record_bag(tmp_path / "bag", simulate_drive(1.0)), *truth)
    assert (run.status, message in run.err) == (1, True), run.err


def test_checks_without_truth_match_between_bag_and_saved_results(tmp_path):
    kidnapped = simulate_drive(16.0, kidnap_period=10.0)

    def corrupt_one_scan(scan):
        return scan._replace(angle_min=np.nan) if scan.stamp == kidnapped.truth.stamps[21] else scan

    bag = record_bag(tmp_path / "bag", kidnapped, alter=corrupt_one_scan, extra=write_offset_amcl_pose)
    start = ("--initial-pose", *kidnapped.start)
    assert run_probloc("replay", bag, *start, "--out", tmp_path / "out", "--no-report").status == 0
    loose = ("--min-tracked", 65, "--max-relocations", 1, "--min-fitness", 0.7, "--max-disagreement", 20)
    run, (live, saved) = run_evaluate(tmp_path, bag, tmp_path / "out", *start, *loose)
    assert (run.status, "rmse" in run.out, live["scores"]) == (0, False, None), run.err
    assert saved["checks"] == pytest.approx(live["checks"], abs=1e-3)
    tight = ("--min-tracked", 100, "--max-relocations", 0, "--min-fitness", 1, "--max-disagreement", 0.1)
    run, _ = run_evaluate(tmp_path, tmp_path / "out", *tight)
    assert [line.split()[-2] for line in run.err.splitlines()] == list(tight[::2])
    _, (end,) = run_evaluate(tmp_path, tmp_path / "out", "--skip", 15)
    assert end["checks"] == pytest.approx(
        {"tracked": 100, "relocations": 0, "fitness": 1, "disagreement": 0.2}, abs=0.03
    )


def test_false_alarms_are_counted_and_can_fail_a_run(tmp_path):
    truth = simulate_drive().truth
    write_tum(tmp_path / "truth.tum", truth.stamps, truth.poses)
    rows = zip(truth.stamps, *truth.poses, ["tracking"] * 40 + ["lost"] * 8 + ["tracking"] * 32, strict=True)
    lines = [f"{stamp},{x + 0.02},{y},{yaw},1,0,1,{state}" for stamp, x, y, yaw, state in rows]
    (tmp_path / "poses.csv").write_text("\n".join(["stamp,x,y,yaw,cov_xx,cov_xy,cov_yy,state", *lines]))
    run, (row,) = run_evaluate(tmp_path, tmp_path, "--truth", tmp_path / "truth.tum", "--max-false-alarm", 5)
    assert (row["scores"]["lost"], row["scores"]["false_alarm"]) == (0, pytest.approx(10))
    assert "false alarm is 10, which misses --max-false-alarm 5" in run.err


def test_workers_and_cluster_give_equal_rows_despite_an_invalid_bag(bag, tmp_path):
    (bad := tmp_path / "bad.mcap").write_text("not a bag")
    options = (bad, bag, "--seeds", 2, "--start-at-truth", "--set", "sensor_model=ray")  # It draws particles.
    run, rows = run_evaluate(tmp_path, *options)
    assert (run.status, [(row["seed"], bool(row["scores"])) for row in rows]) == (
        1,
        [(0, False), (1, False), (0, True), (None, True), (1, True)],
    )
    assert rows[2]["scores"] != rows[4]["scores"]
    assert run_evaluate(tmp_path, *options, jobs=2)[1] == rows
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    with pytest.importorskip("distributed").LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        assert run_evaluate(tmp_path, *options, "--scheduler", cluster.scheduler_address)[1] == rows
        assert cluster.scheduler.transition_counter > 0


class CrashingJob(Job):
    def __reduce__(self):
        return os._exit, (1,)  # The worker that receives it ends at once, as if it had run out of memory.


def test_crashed_worker_fails_only_its_own_run(tmp_path):
    write_tum(poses := tmp_path / "poses.tum", simulate_drive().truth.stamps, simulate_drive().truth.poses)
    rows = run_jobs([CrashingJob("fatal", ReplayRequest(poses)), Job("valid", ReplayRequest(poses), poses)], workers=2)
    assert ("was killed" in rows[0].error, rows[1].scores.rmse) == (True, 0)


def test_stage_recording_matches_its_scaled_truth(shared, tmp_path):
    directory = shared / "data/bags/birmingham_stage_sim"
    options = ("--map", directory / "meeting.yaml", "--align", "scaled", "--skip", 15, "--max-rmse", 0.15)
    run, _ = run_evaluate(tmp_path, directory / "simpath2.bag", *options)
    assert run.status == 0, run.err
